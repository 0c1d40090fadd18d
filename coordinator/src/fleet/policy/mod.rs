//! Whether a newcomer meets its pool's `enrollment`.
