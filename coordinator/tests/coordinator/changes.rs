//! Changing a spec.
