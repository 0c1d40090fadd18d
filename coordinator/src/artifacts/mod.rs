//! The binaries and files that nodes download: where they come from, and where they are kept.

mod checks;
mod http;
mod shelf;
mod upstream;

pub use http::{FetchError, download_file, shown};
pub use shelf::{Damaged, Incoming, Original, Shelf, built_for};
pub use upstream::Upstream;
