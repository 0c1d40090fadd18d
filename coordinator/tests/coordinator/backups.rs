//! Backups of clusters, and restores.
