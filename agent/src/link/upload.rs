//! Snapshots, to the coordinator and from it.
