//! The spec's `units`.

mod definition;
mod leaving;
mod openrc;
mod running;
mod status;
mod systemd;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
pub(super) use leaving::{files_of, is_listed, read_files_again, retire};
use muster_common::wire::{Reason, Timeouts, Unit};
pub(super) use openrc::keep_in_openrc_boot;

use super::Job;
use crate::halt::Halt;
use crate::init::Init;
use crate::system::fs;

const KIND: &str = "unit";
/// A daemon with a bad setting has mostly ended by then, though its start was a success.
const SETTLING: Duration = Duration::from_millis(300);

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    if job.host.units.is_empty() {
        return Ok(());
    }
    match Init::detect(job.root) {
        Some(Init::Systemd) => systemd::apply(job).await,
        Some(Init::OpenRc) => openrc::apply(job).await,
        None => {
            Err(Halt::failed("this machine runs neither systemd nor OpenRC", "take `units` out of its spec"))
        }
    }
}

/// What is known of a unit until the next boot, which starts everything afresh. It outlives the agent.
#[derive(Clone, Copy)]
enum Mark {
    /// Its files have changed since systemd read them.
    Unread,
    /// Its files have changed since it was started.
    Outdated,
    /// It was started, and ended well.
    Finished,
}

impl Mark {
    fn file(self, job: &Job<'_>, unit: &Unit) -> PathBuf {
        let ending = ["unread", "outdated", "finished"][self as usize];
        job.root.at(format!("/run/muster/units/{}.{ending}", unit.name))
    }

    fn is_on(self, job: &Job<'_>, unit: &Unit) -> bool {
        self.file(job, unit).exists()
    }

    fn set(self, job: &Job<'_>, unit: &Unit, on: bool) -> Result<()> {
        match on {
            _ if job.dry_run => Ok(()),
            true => fs::ensure(&self.file(job, unit), b"", 0o600).map(drop),
            false => fs::remove(&self.file(job, unit)),
        }
    }
}

/// For a unit that the machine does not have.
fn absent(job: &Job<'_>, unit: &Unit) -> Result<(), Halt> {
    let host = job.host;
    let mut sources = host.units.iter().filter(|source| definition::is_made_from(unit, source));
    let has_text = sources.any(|source| source.content.is_some() || source.init_script.is_some());
    let may_yet_appear =
        has_text || !(host.packages.is_empty() && host.files.is_empty() && host.links.is_empty());
    match unit.enabled {
        Some(true) if job.dry_run && may_yet_appear && (has_text || !unit.optional) => {
            job.changed(KIND, &unit.name, "enabled");
            job.changed(KIND, &unit.name, "started");
            Ok(())
        }
        Some(true) if !unit.optional => Err(Halt::failed(
            format!("this machine has no unit {}", unit.name),
            "add its package to `packages`, give it `content`, or mark it `optional: true`",
        )),
        _ => Ok(()),
    }
}

fn wrong_init(unit: &Unit, init: &str, fix: &str) -> Result<(), Halt> {
    if unit.optional {
        return Ok(());
    }
    let cause = format!("{} is not written for {init}, which this machine runs", unit.name);
    Err(Halt::failed(cause, format!("{fix}, or mark it `optional: true`")))
}

fn wait(job: &Job<'_>, unit: &Unit, doing: &str, recheck: Duration) -> Halt {
    let reason = Reason::new(format!("{} is {doing}", unit.name));
    match job.wait(&unit.name, Timeouts::USUAL, recheck, reason) {
        Halt::Failed { reason, log } => {
            Halt::Failed { reason: reason.with_fix("see in its log what it waits for"), log }
        }
        waiting => waiting,
    }
}
