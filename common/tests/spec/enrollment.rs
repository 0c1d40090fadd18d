//! A pool's `enrollment`.
