//! The spec's volumes: chosen, formatted if blank, mounted, and only then put in fstab.

mod choice;
mod device;
mod format;
mod fstab;
mod mounting;
mod probe;
mod system_disks;
mod verdict;
mod wipe;

use std::time::Duration;

use muster_common::wire::{Reason, Timeouts, Volume};

use super::Job;
use crate::halt::Halt;
use crate::system::{Root, programs};
use choice::Choice;
use device::Device;
use fstab::Line;
use mounting::{is_mounted, mount, refuse_to_hide, top_mount};
use probe::Signature;

const KIND: &str = "volume";
/// Each look for a UUID or a label probes every disk.
const NEXT_SEARCH: Duration = Duration::from_secs(1);

pub async fn apply(job: &Job<'_>) -> Result<(), Halt> {
    for volume in &job.host.volumes {
        match fstab::own_line(&fstab::read(job.root)?, &volume.mount) {
            Some(line) => keep(job, volume, line).await?,
            None => adopt(job, volume).await?,
        }
    }
    Ok(())
}

/// Mounts what boot should have mounted, from fstab alone.
pub async fn restore(root: &Root, points: &[String]) -> Result<(), Halt> {
    for point in points {
        if top_mount(root, point)?.is_none() {
            let line = fstab::own_line(&fstab::read(root)?, point).ok_or_else(|| {
                Halt::waiting(NEXT_SEARCH, format!("nothing is mounted at {point}"), "mount its volume")
            })?;
            let Some(device) = probe::holder_of(root, &line.uuid, Vec::new()).await? else {
                return Err(Halt::Waiting { reason: lost(point, &line), recheck: Some(NEXT_SEARCH) });
            };
            mounting::mount_beside_boot(root, point, &device, &line).await?;
        }
    }
    Ok(())
}

/// A volume's first mount, and the only time that `device` or `match` decides anything.
async fn adopt(job: &Job<'_>, volume: &Volume) -> Result<(), Halt> {
    let (root, point) = (job.root, &volume.mount);
    let device = match choice::choose(job, volume).await? {
        Choice::Found(device) => device,
        Choice::Missing { reason, recheck } => return await_disk(job, volume, recheck, reason),
    };
    let signature = if is_mounted(root, point, &device)? {
        format::identify(root, volume, &device).await?
    } else {
        refuse_to_hide(root, point)?;
        let signature = format::ensure_filesystem(job, volume, &device).await?;
        if !job.dry_run {
            mount(root, point, &device, signature.filesystem(), &volume.options).await?;
        }
        job.changed(KIND, point, format!("mounted from {device}"));
        signature
    };
    if let Some(text) = fstab::changed_for(root, volume, &device, &signature)? {
        if !job.dry_run {
            // SELinux keeps confined services out of a new filesystem, whose top has no label. One that
            // is read-only or takes no labels is no worse for the failure.
            if refuse_to_hide(root, point).is_ok() {
                let _ = programs::relabel(root, &root.at(point)).await;
            }
            fstab::write(root, &text)?;
        }
        job.changed(KIND, point, format!("added to {}", fstab::PATH));
    }
    Ok(())
}

/// A volume that has been mounted before. Kernel names move, so only its UUID counts.
async fn keep(job: &Job<'_>, volume: &Volume, line: Line) -> Result<(), Halt> {
    let (root, point) = (job.root, &volume.mount);
    if let Some(wanted) = volume.format.filter(|wanted| wanted.as_str() != line.filesystem) {
        return Err(Halt::failed(
            format!("the volume at {point} holds {}, not {wanted}, and is left as it is", line.filesystem),
            format!("correct `format` in the spec; {}", how_to_swap(point)),
        ));
    }
    let mounted = top_mount(root, point)?.and_then(|top| Device::mounted_as(root, &top));
    let linked = Device::find(root, &format!("/dev/disk/by-uuid/{}", line.uuid));
    let device = match mounted {
        Some(device) if Some(&device) == linked.as_ref() => Some(device),
        mounted => {
            let likely = mounted.into_iter().chain(choice::named(root, &volume.disk)?).collect();
            probe::holder_of(root, &line.uuid, likely).await?
        }
    };
    let Some(device) = device else { return await_disk(job, volume, NEXT_SEARCH, lost(point, &line)) };
    if !is_mounted(root, point, &device)? {
        if !job.dry_run {
            mounting::mount_beside_boot(root, point, &device, &line).await?;
        }
        job.changed(KIND, point, format!("mounted from {device}"));
    }
    let signature = Signature { kind: Some(line.filesystem), uuid: Some(line.uuid), ..Signature::default() };
    if let Some(text) = fstab::changed_for(root, volume, &device, &signature)? {
        if !job.dry_run {
            // Options that do not work must not reach fstab, where they would fail the next boot.
            let options = [&["remount".to_owned()], &volume.options[..]].concat();
            mount(root, point, &device, signature.filesystem(), &options).await?;
            fstab::write(root, &text)?;
        }
        job.changed(KIND, point, format!("options set to {}", mounting::option_list(&volume.options)));
    }
    Ok(())
}

fn await_disk(job: &Job<'_>, volume: &Volume, recheck: Duration, reason: Reason) -> Result<(), Halt> {
    if job.dry_run {
        // A hook may yet make it.
        job.changed(KIND, &volume.mount, format!("awaited, since {}", reason.cause));
        return Ok(());
    }
    let limit = job.host.timeouts.device.unwrap_or(Timeouts::USUAL);
    Err(job.wait(&format!("volume {}", volume.mount), limit, recheck, reason))
}

fn lost(point: &str, line: &Line) -> Reason {
    Reason::new(format!("the filesystem {} for {point} has not appeared", line.uuid))
        .with_fix(format!("attach its disk; {}", how_to_swap(point)))
}

fn how_to_swap(point: &str) -> String {
    format!("to swap in another, delete the line for {point} from {} and reboot", fstab::PATH)
}

#[cfg(test)]
mod tests;
