//! Noticing that the machine no longer is as its assignment says.

use crate::agent::Agent;
use crate::link::Link;

pub async fn watch(_agent: &Agent, _link: &Link) {}

#[derive(Default)]
pub struct Watch;

/// A pass has ended, having done all that it could if `finished`.
pub fn end_of_pass(_agent: &Agent, _finished: bool) {}

/// The distro's own files were written anew, from the basis that they had been written from before.
pub fn rewrote(_agent: &Agent, _paths: Vec<String>) {}
