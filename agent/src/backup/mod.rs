//! Taking a snapshot of the cluster's datastore, and starting from one.

use anyhow::{Result, bail};
use muster_common::wire::{Assignment, BackupTask, Restore};

use crate::agent::Agent;
use crate::halt::Halt;
use crate::link::Link;
use crate::state::Basis;

pub async fn take(_agent: &Agent, _link: &Link, _assignment: &Assignment, _task: &BackupTask) -> Result<()> {
    bail!("this agent takes no backups")
}

/// Runs once the founder is configured and before its first start. Safe to repeat until that start.
pub async fn restore(
    _agent: &Agent,
    _link: &Link,
    _assignment: &Assignment,
    _basis: &Basis,
    _restore: &Restore,
) -> Result<(), Halt> {
    Err(Halt::failed("this agent restores no backups", "update it"))
}
