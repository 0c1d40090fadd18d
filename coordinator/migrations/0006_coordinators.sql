-- The coordinators that run on this database; empty in SQLite. `backend` is the process of the server
-- that holds one's connection, and the times are by the server's clock.
CREATE TABLE coordinators (
    id TEXT PRIMARY KEY,
    backend BIGINT NOT NULL,
    joined_at_millis BIGINT NOT NULL,
    seen_at_millis BIGINT NOT NULL,
    document TEXT NOT NULL
);

-- Backups under way, which are few among the tasks.
CREATE INDEX backup_tasks ON tasks (cluster_id) WHERE document LIKE '%"do":"backup"%';
