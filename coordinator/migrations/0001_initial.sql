-- One dialect for SQLite and PostgreSQL. Columns hold what is searched or constrained, `document`
-- the rest as JSON, and `sealed_*` JSON under the master key. Times count from 1970.

CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE operator_tokens (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL
);

CREATE TABLE clusters (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL,
    document TEXT NOT NULL,
    sealed_definition TEXT NOT NULL
);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    cluster_id TEXT NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    sealed_document TEXT NOT NULL,
    sealed_user_data TEXT NOT NULL
);
CREATE INDEX tokens_by_cluster ON tokens (cluster_id);

CREATE TABLE nodes (
    id TEXT PRIMARY KEY,
    cluster_id TEXT NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    pool TEXT NOT NULL,
    name TEXT NOT NULL,
    key_digest TEXT NOT NULL UNIQUE,
    admission TEXT NOT NULL,
    sealed_document TEXT NOT NULL
);
CREATE UNIQUE INDEX nodes_by_name ON nodes (name, cluster_id) WHERE admission <> 'removed';
CREATE INDEX nodes_by_pool ON nodes (cluster_id, admission, pool);

CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    cluster_id TEXT NOT NULL REFERENCES clusters (id) ON DELETE CASCADE,
    node_name TEXT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX tasks_by_node ON tasks (cluster_id, node_name);

CREATE TABLE artifacts (
    version TEXT NOT NULL,
    arch TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (version, arch)
);

-- By cluster name, so that events outlive their cluster.
CREATE TABLE events (
    at_micros BIGINT NOT NULL,
    cluster TEXT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (at_micros);
CREATE INDEX events_by_cluster ON events (cluster, at_micros);
