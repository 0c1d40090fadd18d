//! Replacing the agent with the coordinator's.

use crate::agent::Agent;
use crate::link::Link;

pub async fn keep_current(_agent: &Agent, _link: &Link) {}
