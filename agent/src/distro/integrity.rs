//! Finding out whether a distro does not run because its binary has been damaged on the disk.

use std::fs::File;

use anyhow::Result;
use muster_common::wire::{Pending, Reason};

use super::binary;
use crate::agent::Agent;
use crate::system::fs;

/// Has a damaged binary downloaded again. It reads the whole file, so it is for a distro that is in trouble.
pub async fn check(agent: &Agent) -> Result<()> {
    let Some(installed) = agent.record().installed else { return Ok(()) };
    let found = fs::digest(File::open(agent.root.at(&installed.path))?).await;
    let record = agent.record();
    let is_settled = record.installed.as_ref() == Some(&installed);
    let Some(life) = record.life.filter(|life| is_settled && !life.restart_due) else { return Ok(()) };
    if found.is_ok_and(|found| found == installed.sha256) {
        return Ok(());
    }
    // It is another name of the same file, which the next turn would put in place again.
    fs::remove(&binary::spare(&agent.root, &installed))?;
    let is_assigned = agent.inbox.borrow().delivery.as_ref().is_some_and(|delivery| {
        matches!(delivery.assignment.binary, Pending::Ready(artifact) if artifact.sha256 == installed.sha256)
    });
    let damaged = format!("{} is damaged", installed.path);
    // Any other binary would upgrade a member out of turn.
    if is_assigned && life.trial.is_none() {
        agent.board.alert(&Reason::new(format!("{damaged}, and is downloaded again")));
        agent.remember(|record| record.installed = None)?;
        agent.recheck.notify_one();
    } else {
        let fix = format!("put the file with sha256 {} in its place", installed.sha256);
        agent.board.alert(&Reason::new(damaged).with_fix(fix));
    }
    Ok(())
}
