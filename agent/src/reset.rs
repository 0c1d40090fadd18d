//! `muster-agent reset`.
