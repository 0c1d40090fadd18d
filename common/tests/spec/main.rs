//! Specs as people write them, and what a node gets from them.

mod network;
mod reading;
mod support;
mod system;
mod volumes;
