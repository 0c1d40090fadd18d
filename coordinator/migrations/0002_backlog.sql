-- The nodes that need a turn of a rollout, so that planning reads a few rows and not the fleet.
CREATE TABLE backlog (
    node_id TEXT PRIMARY KEY REFERENCES nodes (id) ON DELETE CASCADE,
    cluster_id TEXT NOT NULL,
    place BIGINT NOT NULL,
    name TEXT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX backlog_in_order ON backlog (cluster_id, place, name);

-- The spec from before the latest rollout, or nothing.
ALTER TABLE clusters ADD COLUMN sealed_earlier TEXT NOT NULL DEFAULT '';
