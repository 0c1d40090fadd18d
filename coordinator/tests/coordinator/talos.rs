//! Talos clusters.
