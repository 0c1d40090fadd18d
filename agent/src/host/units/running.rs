//! Starting and stopping systemd's units, without ever blocking on one.

use std::time::Duration;

use anyhow::Result;
use muster_common::wire::{Reason, Unit};

use super::status::Status;
use super::{KIND, Mark, SETTLING, wait};
use crate::halt::Halt;
use crate::host::Job;
use crate::system::{Command, last_lines};

/// Only a `systemctl` that waits learns how a job ended. After this long it is left, and the job goes on.
const PATIENCE: Duration = Duration::from_secs(2);
/// Short, so that a job seldom ends unobserved.
const RECHECK: Duration = Duration::from_millis(10);

/// In the spec's order. Each comes with whether its files have changed since it was started.
pub async fn apply(job: &Job<'_>, units: &[(&Unit, Status, bool)]) -> Result<(), Halt> {
    let (mut started, mut outcome) = (Vec::new(), Ok(()));
    for (unit, status, outdated) in units.iter().filter(|(unit, ..)| !unit.is_musters()) {
        match converge(job, unit, status, *outdated).await {
            Ok(true) => started.push(*unit),
            Ok(false) => {}
            Err(halt) => {
                outcome = Err(halt);
                break;
            }
        }
    }
    if !started.is_empty() {
        tokio::time::sleep(SETTLING).await;
    }
    for (unit, status) in started.iter().zip(Status::of(job.root, &started).await?) {
        if status.has_crashed() {
            // So that the next try starts it anew, and does not take a moment between two crashes for health.
            Mark::Outdated.set(job, unit, true)?;
            return Err(failure(job, unit, status.id(), "ended right after its start", "").await);
        }
        Mark::Finished.set(job, unit, status.is_stopped())?;
    }
    outcome
}

/// Says whether the unit has just been started.
async fn converge(job: &Job<'_>, unit: &Unit, status: &Status, outdated: bool) -> Result<bool, Halt> {
    let stopped = status.is_stopped();
    let finished = !status.is_failing() && (status.has_finished() || Mark::Finished.is_on(job, unit));
    let (verb, done) = match unit.should_run() {
        Some(false) if !stopped || status.has_job() => ("stop", "stopped"),
        Some(true) | None if !stopped && outdated => ("restart", "restarted"),
        // It may be the last change that brought it down.
        None if outdated && status.is_failing() => ("restart", "restarted"),
        Some(true) if status.has_job() => ("start", "started"),
        Some(true) if stopped && (outdated || !finished) => ("start", "started"),
        Some(true) if status.is_failing() => ("restart", "restarted"),
        _ => return Ok(Mark::Outdated.set(job, unit, false).map(|()| false)?),
    };
    if verb == "start" && is_held_by_boot(job, status).await? {
        return Ok(false);
    }
    // A job that is under way is only joined.
    let is_news = !status.has_job() || verb == "restart";
    if job.dry_run {
        if is_news {
            job.changed(KIND, &unit.name, done);
        }
        return Ok(false);
    }
    let systemctl = |verb| anyhow::Ok(Command::find(job.root, "systemctl")?.args([verb, status.id()]));
    if verb != "stop" && status.has_crashed() {
        // Or its start limit would still count the failures before the spec was corrected.
        systemctl("reset-failed")?.output().await?;
    }
    let ended = tokio::time::timeout(PATIENCE, systemctl(verb)?.output()).await.ok().transpose()?;
    if let Some(refusal) = ended.as_ref().filter(|ended| !ended.status.success()) {
        return Err(failure(job, unit, status.id(), &format!("failed to {verb}"), &refusal.stderr).await);
    }
    if ended.is_some() {
        Mark::Outdated.set(job, unit, false)?;
        if is_news {
            job.changed(KIND, &unit.name, done);
        }
        return Ok(verb != "stop");
    }

    let now = Status::of(job.root, &[unit]).await?.remove(0);
    // On a machine that is very busy, the request may not even have arrived.
    let arrived = now.has_job();
    let held = verb != "stop" && is_held_by_boot(job, &now).await?;
    if arrived {
        Mark::Outdated.set(job, unit, false)?;
    }
    if arrived && is_news {
        job.changed(KIND, &unit.name, if held { "to start later in this boot" } else { done });
    }
    if held {
        Ok(false)
    } else {
        Err(wait(job, unit, if verb == "stop" { "stopping" } else { "starting" }, RECHECK))
    }
}

/// Whether its start is queued behind a part of the boot. That may be cloud-init, which may be waiting for us.
async fn is_held_by_boot(job: &Job<'_>, status: &Status) -> Result<bool> {
    if !(status.has_job() && status.is_stopped()) {
        return Ok(false);
    }
    let system = Command::find(job.root, "systemctl")?.arg("is-system-running").output().await?;
    Ok(matches!(system.stdout.trim(), "initializing" | "starting"))
}

pub async fn failure(job: &Job<'_>, unit: &Unit, id: &str, what: &str, refusal: &str) -> Halt {
    let mut log = refusal.lines().next().unwrap_or_default().to_owned() + "\n";
    // The unit's last words may still be on their way to the journal.
    tokio::time::sleep(SETTLING).await;
    if let Ok(journal) = Command::find(job.root, "journalctl") {
        let options = ["--unit", id, "--boot", "--lines=11", "--output=cat", "--no-pager", "--quiet"];
        log += &journal.args(options).run().await.unwrap_or_default();
    }
    let fix = format!("correct the unit or what it runs; `journalctl -u {id}` has its whole log");
    Halt::Failed { reason: Reason::new(format!("{} {what}", unit.name)).with_fix(fix), log: last_lines(&log) }
}
