//! The coordinator's own backup and restore.
