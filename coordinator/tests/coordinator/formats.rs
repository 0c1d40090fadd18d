//! User-data in each format.
