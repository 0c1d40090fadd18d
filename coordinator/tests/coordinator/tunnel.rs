//! kubectl through the coordinator.
