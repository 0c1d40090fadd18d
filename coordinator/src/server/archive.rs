//! The coordinator's own backup, as one file.
