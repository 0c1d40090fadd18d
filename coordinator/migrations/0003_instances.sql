-- EC2 instances that have enrolled. A row outlives its node and its cluster, so that an instance enrolls only once.
CREATE TABLE aws_instances (
    id TEXT PRIMARY KEY,
    node_id TEXT NOT NULL,
    enrolled_as TEXT NOT NULL
);
