//! Specs of Talos clusters.
