//! Services under OpenRC.

use std::path::PathBuf;

use anyhow::Result;
use muster_common::wire::{Reason, Unit};

use super::{KIND, Mark, SETTLING, absent, wait, wrong_init};
use crate::halt::{Halt, SOON};
use crate::host::Job;
use crate::init::Init;
use crate::system::{Command, fs, last_lines, tail};

/// The exit codes of `rc-service NAME status`. Any other means that the daemon is gone.
const STARTED: i32 = 0;
const STOPPED: i32 = 3;
const STOPPING: i32 = 4;
const STARTING: i32 = 8;
/// Started, and waiting for such as a cable.
const INACTIVE: i32 = 16;

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let units = || job.host.units.iter().filter(|unit| !unit.is_musters());
    // All of them first, since one may need another.
    let mut rewritten = Vec::new();
    for unit in units() {
        if write(job, unit).await? {
            rewritten.push(&unit.name);
        }
    }
    if units().any(|unit| Mark::Unread.is_on(job, unit)) && !job.dry_run {
        // OpenRC goes by timestamps, which a clock that is set back defeats.
        Command::find(job.root, "rc-update")?.arg("--update").run().await?;
        units().try_for_each(|unit| Mark::Unread.set(job, unit, false))?;
    }
    for unit in units() {
        if !job.root.at(script(unit.short_name())).exists() {
            absent(job, unit)?;
            continue;
        }
        if let Some(enabled) = unit.should_run() {
            set_boot(job, unit.short_name(), &unit.name, enabled.then_some("default"))?;
        }
        converge(job, unit, rewritten.contains(&&unit.name) || Mark::Outdated.is_on(job, unit)).await?;
    }
    Ok(())
}

/// Under OpenRC a setting lasts only if the service that applies it runs at boot.
pub fn keep_in_openrc_boot(job: &Job<'_>, service: &str) -> Result<()> {
    if Init::detect(job.root) == Some(Init::OpenRc) && job.root.at(script(service)).exists() {
        set_boot(job, service, service, Some("boot"))?;
    }
    Ok(())
}

pub(super) fn script(service: &str) -> String {
    format!("/etc/init.d/{service}")
}

async fn write(job: &Job<'_>, unit: &Unit) -> Result<bool, Halt> {
    let path = script(unit.short_name());
    match &unit.init_script {
        Some(text) if !job.holds(&path, text.expose(), 0o755) => {
            Mark::Unread.set(job, unit, true)?;
            Mark::Outdated.set(job, unit, true)?;
            job.keep(KIND, &path, text.expose(), 0o755).await?;
            Ok(true)
        }
        None if unit.content.is_some() => {
            wrong_init(unit, "OpenRC", "give it an `initScript`").map(|()| false)
        }
        _ => Ok(false),
    }
}

/// Adds it to `runlevel` unless it is in one of the boot's already; with `None`, takes it out of them all.
fn set_boot(job: &Job<'_>, service: &str, shown: &str, runlevel: Option<&str>) -> Result<()> {
    let link = |runlevel: &str| job.root.at(format!("/etc/runlevels/{runlevel}/{service}"));
    let links: Vec<PathBuf> =
        ["sysinit", "boot", "default"].into_iter().map(link).filter(|link| link.is_symlink()).collect();
    if runlevel.is_some() != links.is_empty() {
        return Ok(());
    }
    match runlevel {
        _ if job.dry_run => {}
        Some(runlevel) => fs::ensure_link(&link(runlevel), &script(service))?,
        None => links.iter().try_for_each(|link| fs::remove(link))?,
    }
    job.changed(KIND, shown, if runlevel.is_some() { "enabled" } else { "disabled" });
    Ok(())
}

fn rc_service(job: &Job<'_>, unit: &Unit) -> Result<Command> {
    Ok(Command::find(job.root, "rc-service")?.arg(unit.short_name()))
}

async fn state(job: &Job<'_>, unit: &Unit) -> Result<(i32, String)> {
    let status = rc_service(job, unit)?.arg("status").output().await?;
    Ok((status.status.code().unwrap_or(-1), status.stdout + &status.stderr))
}

async fn converge(job: &Job<'_>, unit: &Unit, outdated: bool) -> Result<(), Halt> {
    if unit.should_run().is_none() && !outdated {
        return Ok(());
    }
    let (verb, done) = match (unit.should_run(), state(job, unit).await?.0) {
        (_, STARTING | STOPPING) if job.dry_run || is_held_by_boot(job, unit).await? => return Ok(()),
        (_, STARTING) => return Err(wait(job, unit, "starting", SOON)),
        (_, STOPPING) => return Err(wait(job, unit, "stopping", SOON)),
        (Some(true), STOPPED) => ("start", "started"),
        (_, STOPPED) => return Ok(Mark::Outdated.set(job, unit, false)?),
        (Some(false), _) => ("stop", "stopped"),
        (_, STARTED | INACTIVE) if !outdated => return Ok(()),
        _ => ("restart", "restarted"),
    };
    if job.dry_run {
        job.changed(KIND, &unit.name, done);
        return Ok(());
    }
    if verb != "stop" && is_held_by_boot(job, unit).await? {
        let detached = ["-c", "rc-service \"$0\" \"$1\" >/dev/null 2>&1 &", unit.short_name(), verb];
        Command::find(job.root, "sh")?.args(detached).run().await?;
        Mark::Outdated.set(job, unit, false)?;
        job.changed(KIND, &unit.name, "to start later in this boot");
        return Ok(());
    }
    let ended = rc_service(job, unit)?.arg(verb).output().await?;
    let output = ended.stdout + &ended.stderr;
    if verb != "stop" {
        tokio::time::sleep(SETTLING).await;
    }
    match (verb, state(job, unit).await?) {
        ("stop", (STOPPED, _)) => {}
        ("start" | "restart", (STARTED, _)) if ended.status.success() => {}
        ("start" | "restart", (INACTIVE, _)) => {}
        (_, (_, status)) => return Err(failure(job, unit, verb, &(output + &status))),
    }
    Mark::Outdated.set(job, unit, false)?;
    job.changed(KIND, &unit.name, done);
    Ok(())
}

/// Whether it comes after a service that is starting. That may be cloud-init, which may be waiting for us.
async fn is_held_by_boot(job: &Job<'_>, unit: &Unit) -> Result<bool> {
    let starting = job.root.at("/run/openrc/starting");
    if fs::list(&starting)?.is_empty() {
        return Ok(false);
    }
    let earlier = rc_service(job, unit)?.args(["ineed", "iwant", "iuse", "iafter"]).output().await?.stdout;
    Ok(earlier.split_whitespace().any(|name| name != unit.short_name() && starting.join(name).is_symlink()))
}

fn failure(job: &Job<'_>, unit: &Unit, verb: &str, output: &str) -> Halt {
    let name = unit.short_name();
    let own_log = std::fs::File::open(job.root.at(format!("/var/log/{name}.log"))).map(|file| tail(&file));
    let fix = format!("correct the service or what it runs; try `rc-service {name} {verb}` on the node");
    Halt::Failed {
        reason: Reason::new(format!("{} failed to {verb}", unit.name)).with_fix(fix),
        log: last_lines(&format!("{}\n{output}", own_log.unwrap_or_default())),
    }
}
