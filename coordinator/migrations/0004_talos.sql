-- Talos clusters have no agents, so none of the other tables is about them. A name is in this table or in `clusters`.
CREATE TABLE talos_clusters (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    sealed_document TEXT NOT NULL
);
