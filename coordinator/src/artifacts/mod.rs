//! The binaries that nodes download: where they come from, and where they are kept.

mod shelf;
mod upstream;

pub use shelf::{Incoming, Shelf};
pub use upstream::{FetchError, Upstream};
