//! `muster bake`.
