//! The distro's own certificates on this machine.

use crate::agent::Agent;

pub async fn watch(_agent: &Agent) {}
