//! `muster import`.
