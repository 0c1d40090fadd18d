//! The coordinator and its command line.
//!
//! Requests enter through [`api`], are carried out by [`fleet`], decided by [`planner`] and remembered
//! by [`store`]. These modules serve the binary and its tests, and are no stable interface.

pub mod access;
pub mod api;
pub mod artifacts;
pub mod backups;
pub mod capacity;
pub mod cli;
pub mod dashboard;
pub mod data_dir;
pub mod error;
mod files;
pub mod fleet;
pub mod image;
pub mod import;
pub mod limits;
pub mod monitoring;
pub mod peers;
pub mod pki;
pub mod planner;
pub mod server;
pub mod store;
pub mod talos;
pub mod tunnel;
mod units;
pub mod user_data;
