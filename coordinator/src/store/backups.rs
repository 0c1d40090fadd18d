//! Backups that have been asked for.
