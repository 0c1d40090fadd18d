//! The node agent: it enrolls with a coordinator and makes this machine what its assignment says.
//!
//! [`agent::run`] lists the loops that make up a running agent. They share one thread.

pub mod agent;
pub mod cli;
pub mod install;
pub mod system;

mod backoff;
mod backup;
mod certificates;
mod cloud;
mod diagnosis;
mod distro;
mod drift;
mod halt;
mod host;
mod image;
mod init;
mod kube;
mod link;
mod local;
mod logs;
mod net;
mod node;
mod preflight;
mod progress;
mod reset;
mod state;
mod tunnel;
mod update;

#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
