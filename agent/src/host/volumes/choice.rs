//! Which device a volume means. Where that is in doubt, none.

use std::time::Duration;

use anyhow::Result;
use muster_common::span::Span;
use muster_common::wire::{DiskChoice, DiskMatch, Reason, Volume};

use super::device::Device;
use super::mounting::top_mount;
use super::system_disks::SystemDisks;
use super::{NEXT_SEARCH, fstab, probe};
use crate::halt::{Halt, SOON};
use crate::host::Job;
use crate::system::{Root, mounts};

/// How long a disk must be the only one of its kind. Disks that are attached together arrive within this.
const SETTLING: Duration = Duration::from_secs(5);
const MOST_LISTED: usize = 8;
const BE_EXACT: &str = "say which one is meant, with `volumeId`, `serial` or `device`";

pub enum Choice {
    Found(Device),
    Missing { reason: Reason, recheck: Duration },
}

pub async fn choose(job: &Job<'_>, volume: &Volume) -> Result<Choice, Halt> {
    let (root, point) = (job.root, &volume.mount);
    // Someone else's line in fstab, or a run that ended between the mount and its line.
    if let Some(mounted) = top_mount(root, point)?.and_then(|top| Device::mounted_as(root, &top))
        && is_meant(root, &volume.disk, &mounted).await?
        && SystemDisks::find(root)?.purpose(root, &mounted)?.is_none()
    {
        return Ok(Choice::Found(mounted));
    }
    let name = match &volume.disk {
        DiskChoice::Match(wanted) => return by_properties(job, volume, wanted).await,
        DiskChoice::Device(name) => name,
    };
    let Some(device) = Device::find(root, name) else {
        if root.at(name).exists() {
            return Err(Halt::failed(format!("{name} is no block device"), "correct `device` in the spec"));
        }
        let reason = Reason::new(format!("the device {name} for {point} has not appeared"))
            .with_fix("attach it, or correct `device` in the spec");
        return Ok(Choice::Missing { reason, recheck: SOON });
    };
    match SystemDisks::find(root)?.purpose(root, &device)? {
        Some(purpose) => Err(Halt::failed(
            format!("{name} is on the disk that holds {purpose}, and is left as it is"),
            format!("give {point} a disk of its own; kernel names move, so prefer /dev/disk/by-id"),
        )),
        None => Ok(Choice::Found(device)),
    }
}

/// The devices that the spec may mean, as far as that shows without reading them.
pub fn named(root: &Root, disk: &DiskChoice) -> Result<Vec<Device>> {
    Ok(match disk {
        DiskChoice::Device(name) => Device::find(root, name).into_iter().collect(),
        DiskChoice::Match(wanted) => {
            Device::all(root)?.into_iter().filter(|device| looks_like(root, wanted, device)).collect()
        }
    })
}

async fn by_properties(job: &Job<'_>, volume: &Volume, wanted: &DiskMatch) -> Result<Choice, Halt> {
    let (root, point) = (job.root, &volume.mount);
    let system = SystemDisks::find(root)?;
    let (mut candidates, mut others) = (Vec::new(), Vec::new());
    for device in Device::all(root)? {
        if !is_meant(root, &volume.disk, &device).await? {
            others.extend(device.is_disk().then(|| device.describe()));
        } else if let Some(why) = objection(job, volume, &system, &device).await? {
            others.insert(0, format!("{} {why}", device.describe()));
        } else {
            candidates.push(device);
        }
    }
    match &candidates[..] {
        [] => {
            let cause = format!("no disk for {point} matches {wanted}; the machine has {}", listing(&others));
            let reason = Reason::new(cause).with_fix("attach it, or correct `match` in the spec");
            Ok(Choice::Missing { reason, recheck: if wanted.label.is_some() { NEXT_SEARCH } else { SOON } })
        }
        [device] => {
            if !volume.disk.is_a_name() {
                refuse_if_contested(job, volume, device).await?;
                settle(job, volume, device)?;
            }
            Ok(Choice::Found(device.clone()))
        }
        several => {
            let several = listing(&several.iter().map(Device::describe).collect::<Vec<_>>());
            Err(Halt::failed(format!("more than one disk for {point} matches {wanted}: {several}"), BE_EXACT))
        }
    }
}

/// Why a device that matches is not to be had.
async fn objection(
    job: &Job<'_>,
    volume: &Volume,
    system: &SystemDisks,
    device: &Device,
) -> Result<Option<String>, Halt> {
    let root = job.root;
    if let Some(purpose) = system.purpose(root, device)? {
        return Ok(Some(format!("with {purpose} on its disk")));
    }
    if volume.disk.is_a_name() {
        return Ok(None);
    }
    let mut parts = device.partitions(root)?;
    parts.push(device.clone());
    let is_part = |mount| Device::mounted_as(root, mount).is_some_and(|mounted| parts.contains(&mounted));
    if parts.iter().any(Device::is_held) || mounts::read(root)?.iter().any(is_part) {
        return Ok(Some("in use".to_owned()));
    }
    let table = fstab::read(root)?;
    for other in job.host.volumes.iter().filter(|other| other.mount != volume.mount) {
        for part in &parts {
            let taken = match fstab::own_line(&table, &other.mount) {
                Some(line) => probe::signature(root, part).await?.uuid == Some(line.uuid),
                None => other.disk.is_a_name() && is_meant(root, &other.disk, part).await?,
            };
            if taken {
                return Ok(Some(format!("for {}", other.mount)));
            }
        }
    }
    Ok(None)
}

/// The disk may be that of another volume, and this one's be late.
async fn refuse_if_contested(job: &Job<'_>, volume: &Volume, device: &Device) -> Result<(), Halt> {
    let table = fstab::read(job.root)?;
    for other in job.host.volumes.iter().filter(|other| other.mount != volume.mount) {
        let served =
            fstab::own_line(&table, &other.mount).is_some() || top_mount(job.root, &other.mount)?.is_some();
        if !served && is_meant(job.root, &other.disk, device).await? {
            let cause = format!("{} matches both {} and {}", device.describe(), volume.mount, other.mount);
            return Err(Halt::failed(cause, BE_EXACT));
        }
    }
    Ok(())
}

fn settle(job: &Job<'_>, volume: &Volume, device: &Device) -> Result<(), Halt> {
    let length = job.host.timeouts.device.map_or(SETTLING, |limit| limit.0.min(SETTLING));
    let reason = Reason::new(format!("making sure that {device} stays the only match for {}", volume.mount));
    match job.wait(&format!("{device} {}", device.sequence_number()), Span(length), SOON, reason) {
        waiting @ Halt::Waiting { .. } if !job.dry_run => Err(waiting),
        _ => Ok(()),
    }
}

async fn is_meant(root: &Root, disk: &DiskChoice, device: &Device) -> Result<bool, Halt> {
    let wanted = match disk {
        DiskChoice::Device(name) => return Ok(Device::find(root, name).as_ref() == Some(device)),
        DiskChoice::Match(wanted) => wanted,
    };
    if !looks_like(root, wanted, device) {
        return Ok(false);
    }
    if wanted.label.is_none() {
        return Ok(true);
    }
    probe::require_blkid(root)?;
    // A mirror's half or one of several paths shows the label of what is built on it.
    Ok(!device.is_held()
        && probe::signature(root, device).await.is_ok_and(|found| found.label == wanted.label))
}

/// All but the label. What carries a label need not be a disk; the rest is then asked of its disk.
fn looks_like(root: &Root, wanted: &DiskMatch, device: &Device) -> bool {
    let DiskMatch { label, volume_id, serial, model, size, min_size, max_size, rotational } = wanted;
    let disk = device.whole(root);
    let bytes = disk.size();
    let is =
        |found: Option<String>, wanted: &str| found.is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    (label.is_some() || device.is_disk())
        && size.as_ref().is_none_or(|size| size.meanings().iter().any(|range| range.contains(&bytes)))
        && min_size.as_ref().is_none_or(|size| bytes >= size.least())
        && max_size.as_ref().is_none_or(|size| bytes <= size.most())
        && rotational.is_none_or(|spins| spins == disk.is_rotational())
        && model.as_ref().is_none_or(|model| is(disk.model(), model))
        && serial.as_ref().is_none_or(|serial| is(disk.serial(), serial))
        && volume_id.as_ref().is_none_or(|id| is_cloud_volume(root, id, &disk))
}

fn is_cloud_volume(root: &Root, id: &str, disk: &Device) -> bool {
    // AWS drops the dash, and virtio has room for only 20 characters of OpenStack's UUID.
    let bare = id.replace('-', "");
    let short = if id.len() == 36 { id.get(..20).unwrap_or(id) } else { id };
    let links = [
        format!("nvme-Amazon_Elastic_Block_Store_{bare}"),
        format!("scsi-0HC_Volume_{id}"),
        format!("scsi-0QEMU_QEMU_HARDDISK_{id}"),
        format!("scsi-0QEMU_QEMU_HARDDISK_{short}"),
    ];
    disk.serial().is_some_and(|serial| [id, &bare, short].contains(&&*serial.to_ascii_lowercase()))
        || disk.world_wide_name() == Some(format!("naa.{bare}"))
        || links
            .iter()
            .any(|link| Device::find(root, &format!("/dev/disk/by-id/{link}")).as_ref() == Some(disk))
}

fn listing(items: &[String]) -> String {
    match items.len() {
        0 => "no disks".to_owned(),
        count @ ..=MOST_LISTED => items[..count].join(", "),
        count => format!("{} and {} more", items[..MOST_LISTED].join(", "), count - MOST_LISTED),
    }
}
