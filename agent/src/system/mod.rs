//! The machine: its files, programs, accounts, mounts, processes and addresses.

pub(crate) mod accounts;
pub(crate) mod facts;
pub(crate) mod fs;
pub(crate) mod hardware;
pub(crate) mod mounts;
pub(crate) mod network;
pub(crate) mod processes;
pub(crate) mod programs;
pub(crate) mod selinux;
pub(crate) mod usage;

pub mod clock;
mod command;
mod root;

pub(crate) use command::{Command, CommandFailed, last_lines, spawn, tail};
pub use root::Root;
