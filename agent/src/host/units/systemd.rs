//! Units under systemd: their files, then masks, then the boot, and last what runs.

use anyhow::Result;
use muster_common::wire::Unit;

use super::definition::{self, FOLDER, has_mask, is_made_from, masked};
use super::status::Status;
use super::{KIND, Mark, absent, running};
use crate::halt::Halt;
use crate::host::Job;
use crate::system::{Command, fs};

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    let mut rewritten = Vec::new();
    for unit in &job.host.units {
        if definition::write(job, unit).await? {
            rewritten.push(unit);
        }
    }
    let units: Vec<&Unit> = job.host.units.iter().filter(|unit| !unit.is_template()).collect();
    let mut statuses = Status::of(job.root, &units).await?;

    let mut changed =
        !rewritten.is_empty() || job.host.units.iter().any(|unit| Mark::Unread.is_on(job, unit));
    for unit in job.host.units.iter().filter(|unit| unit.is_template()) {
        changed |= set_mask(job, unit, &unit.name, has_mask(job, &unit.name)).await?;
    }
    for (unit, status) in units.iter().zip(&statuses) {
        changed |= set_mask(job, unit, status.id(), status.is_masked()).await?;
    }
    if !changed && statuses.iter().any(|status| is_stale(job, status)) {
        job.changed(KIND, "files", "read again by systemd");
        changed = true;
    }
    if changed && !job.dry_run {
        reload(job).await?;
        statuses = Status::of(job.root, &units).await?;
    }

    let mut present = Vec::new();
    let (mut linked, mut outcome) = (false, Ok(()));
    for (unit, status) in units.into_iter().zip(statuses) {
        let step = if status.is_missing() && status.is_stopped() {
            absent(job, unit)
        } else {
            set_boot(job, unit, &status).await.map(|changed| {
                linked |= changed;
                let outdated = rewritten.iter().any(|source| is_made_from(unit, source));
                present.push((unit, status, outdated || Mark::Outdated.is_on(job, unit)));
            })
        };
        outcome = outcome.and(step);
    }
    if linked && !job.dry_run {
        reload(job).await?;
    }
    outcome?;
    running::apply(job, &present).await
}

/// Whether a file has changed behind systemd's back, as one from `files` does.
fn is_stale(job: &Job<'_>, status: &Status) -> bool {
    // systemd watches only the files that it has read, and not for one that takes their place.
    let read = status.get("FragmentPath");
    let overridden = (read.is_empty() || read.starts_with("/usr/") || read.starts_with("/lib/"))
        && job.root.at(FOLDER).join(status.id()).symlink_metadata().is_ok_and(|found| found.is_file());
    overridden || status.get("NeedDaemonReload") == "yes"
}

async fn reload(job: &Job<'_>) -> Result<()> {
    // systemctl does not wait for its links to reach the disk.
    let folder = job.root.at(FOLDER);
    for folder in fs::list(&folder)?.iter().chain([&folder]).filter(|path| path.is_dir()) {
        fs::sync_folder(folder)?;
    }
    Command::find(job.root, "systemctl")?.arg("daemon-reload").run().await?;
    job.host.units.iter().try_for_each(|unit| Mark::Unread.set(job, unit, false))
}

async fn change_links(job: &Job<'_>, unit: &Unit, verb: &str, name: &str, done: &str) -> Result<()> {
    if !job.dry_run {
        Mark::Unread.set(job, unit, true)?;
        Command::find(job.root, "systemctl")?.args([verb, "--no-reload", name]).run().await?;
    }
    job.changed(KIND, &unit.name, done);
    Ok(())
}

async fn set_mask(job: &Job<'_>, unit: &Unit, name: &str, is_masked: bool) -> Result<bool, Halt> {
    match unit.masked {
        Some(true) if !is_masked => {
            change_links(job, unit, "mask", name, "masked").await.map_err(|error| {
                Halt::from_error(
                    &error,
                    &format!("move its own file out of {FOLDER}, or use `enabled: false`"),
                )
            })?
        }
        Some(false) if is_masked => change_links(job, unit, "unmask", name, "unmasked").await?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// Says whether a link changed.
async fn set_boot(job: &Job<'_>, unit: &Unit, status: &Status) -> Result<bool, Halt> {
    if unit.content.is_some() && !job.dry_run && matches!(status.get("LoadState"), "bad-setting" | "error") {
        return Err(running::failure(job, unit, status.id(), "is not a unit that systemd accepts", "").await);
    }
    let link = job.root.at(format!("{FOLDER}/multi-user.target.wants/{}", status.id()));
    let has_link = link.symlink_metadata().is_ok();
    match (unit.enabled, status.get("UnitFileState")) {
        (Some(true), _) if status.is_masked() && !(job.dry_run && unit.masked == Some(false)) => {
            return Err(masked(unit));
        }
        (Some(true), "enabled") => return Ok(false),
        // With no target in an `[Install]` section, `systemctl enable` has nothing to link it to.
        (Some(true), "static" | "indirect" | "generated") if has_link => return Ok(false),
        (Some(true), "static" | "indirect" | "generated") => {
            if !job.dry_run {
                fs::ensure_link(&link, status.get("FragmentPath"))?;
            }
            job.changed(KIND, &unit.name, "enabled");
        }
        (Some(true), _) => change_links(job, unit, "enable", status.id(), "enabled").await?,
        (Some(false), "enabled") => change_links(job, unit, "disable", status.id(), "disabled").await?,
        (Some(false), _) if has_link => {
            if !job.dry_run {
                fs::remove(&link)?;
            }
            job.changed(KIND, &unit.name, "disabled");
        }
        _ => return Ok(false),
    }
    Ok(true)
}
