//! The `host:` section: one module for each kind of resource, applied in the order of [`Stage`].

pub mod hostname;
pub mod network;
pub mod scripts;
pub mod volumes;

mod accounts;
mod environment;
mod files;
mod job;
mod links;
mod modules;
mod packages;
mod reboot;
mod setting_file;
mod stage;
mod sysctl;
mod units;

pub use environment::write_environment;
pub use job::{Change, Job, Later, Surroundings, Waits};
pub use stage::Stage;
// What is stored of the host, for the test of earlier releases' state.
#[cfg(test)]
pub use {accounts::Grant, scripts::hooks::Progress, stage::made::Made};
