//! Seeing to it that a device holds the volume's filesystem, and destroying nothing unasked.

use muster_common::wire::{DiskChoice, Filesystem, Volume};

use super::device::Device;
use super::probe::{self, Signature};
use super::verdict::{Findings, Verdict, judge};
use super::{KIND, fstab, wipe};
use crate::halt::Halt;
use crate::host::Job;
use crate::state;
use crate::system::{Command, Root};

const CHECK_THE_SPEC: &str = "check the volume's disk and `format` in the spec";

/// Returns what the device then holds. In a dry run, a new filesystem has no UUID.
pub async fn ensure_filesystem(job: &Job<'_>, volume: &Volume, device: &Device) -> Result<Signature, Halt> {
    let (root, store) = (job.root, job.store);
    let name = if let DiskChoice::Device(name) = &volume.disk { Some(name.as_str()) } else { None };
    let identity = device.identity(root, name);
    let interrupted = identity.is_some() && store.load::<String>(state::FORMATTING)? == identity;
    let findings = probe::examine(root, device, volume.noise_is_blank).await?;
    refuse_if_taken(job, volume, device, &findings.signature)?;
    let (filesystem, wipe) = match judge(&findings, volume.format, interrupted) {
        Verdict::Mount => {
            fstab::changed_for(root, volume, device, &findings.signature)?;
            if interrupted && !job.dry_run {
                store.remove(state::FORMATTING)?;
            }
            return Ok(findings.signature);
        }
        Verdict::Format(filesystem) => (filesystem, None),
        Verdict::Refuse(why) => {
            let (filesystem, request) = leave_to_wipe(job, volume, device, &identity, findings, &why).await?;
            (filesystem, Some((request, why)))
        }
    };

    // A line that is in the way, or a missing program, must show before anything is written.
    let planned = Signature { kind: Some(filesystem.to_string()), ..Signature::default() };
    fstab::changed_for(root, volume, device, &planned)?;
    let mkfs = match mkfs(root, filesystem, volume, interrupted) {
        mkfs if !job.dry_run => Some(mkfs?),
        Err(missing) if job.host.packages.is_empty() => return Err(missing),
        _ => None,
    };
    if let Some((request, why)) = wipe {
        if !job.dry_run {
            wipe::wipe(job, device, &request).await?;
        }
        job.changed(KIND, &volume.mount, format!("wiped {device}, which {why}"));
    }
    let made = format!("formatted {device} as {filesystem}");
    let Some(mkfs) = mkfs else {
        job.changed(KIND, &volume.mount, made);
        return Ok(planned);
    };
    identity.iter().try_for_each(|identity| store.save(state::FORMATTING, identity))?;
    let outcome = mkfs.arg(&device.path).without_time_limit().run().await;
    outcome
        .map_err(|error| Halt::from_error(&error, "see its output; the disk may be too small or faulty"))?;
    // Cleared before the first mount, so that it never covers a device with data on it.
    if identity.is_some() {
        store.remove(state::FORMATTING)?;
    }
    job.changed(KIND, &volume.mount, made);
    identify(root, volume, device).await
}

/// Kernel names move, so a path may have come to mean the disk of a volume that was made earlier.
fn refuse_if_taken(job: &Job<'_>, volume: &Volume, device: &Device, found: &Signature) -> Result<(), Halt> {
    let table = fstab::read(job.root)?;
    for other in job.host.volumes.iter().filter(|other| other.mount != volume.mount) {
        let Some(line) = fstab::own_line(&table, &other.mount) else { continue };
        let shared = found.filesystem() == "btrfs"
            && volume.format.is_none_or(|format| format == Filesystem::Btrfs)
            && volume.options.iter().chain(&other.options).any(|option| option.starts_with("subvol"));
        if found.uuid == Some(line.uuid) && !shared {
            let fix = "give it a disk of its own; kernel names move, so prefer /dev/disk/by-id";
            return Err(refusal(volume, device, &format!("holds the filesystem of {}", other.mount), fix));
        }
    }
    Ok(())
}

/// The refusal, unless the volume's `wipe` names what the device holds.
async fn leave_to_wipe(
    job: &Job<'_>,
    volume: &Volume,
    device: &Device,
    identity: &Option<String>,
    findings: Findings,
    why: &str,
) -> Result<(Filesystem, String), Halt> {
    let Some(filesystem) = volume.format else { return Err(refusal(volume, device, why, CHECK_THE_SPEC)) };
    if findings.in_use {
        let fix = format!("{CHECK_THE_SPEC}; the disk is mounted or built upon, so it cannot be wiped");
        return Err(refusal(volume, device, why, &fix));
    }
    let fingerprint = match findings.half_wiped {
        Some(request) => request,
        None => wipe::fingerprint(job, device, identity.as_deref()).await?,
    };
    let stale = match &volume.wipe {
        Some(request) if *request == fingerprint => return Ok((filesystem, fingerprint)),
        Some(_) => ", whose present `wipe` is spent or for other content",
        None => "",
    };
    let fix =
        format!("{CHECK_THE_SPEC}; to destroy what it holds, set `wipe: {fingerprint}` on the volume{stale}");
    Err(refusal(volume, device, why, &fix))
}

fn mkfs(root: &Root, filesystem: Filesystem, volume: &Volume, again: bool) -> Result<Command, Halt> {
    let (package, force) = match filesystem {
        Filesystem::Ext4 => ("e2fsprogs", "-F"),
        Filesystem::Xfs => ("xfsprogs", "-f"),
        Filesystem::Btrfs => ("btrfs-progs (on SUSE, btrfsprogs)", "-f"),
    };
    let mkfs = Command::find(root, &format!("mkfs.{filesystem}")).map_err(|error| {
        Halt::from_error(&error, &format!("add {package} to `host.packages` or to the image"))
    })?;
    Ok(mkfs.arg("-q").args(again.then_some(force)).args(volume.label.iter().flat_map(|label| ["-L", label])))
}

/// The filesystem on a device that must have one.
pub async fn identify(root: &Root, volume: &Volume, device: &Device) -> Result<Signature, Halt> {
    let found = probe::signature(root, device).await?;
    let why = match (&found.kind, volume.format) {
        (Some(kind), Some(wanted)) if kind != wanted.as_str() => format!("holds {kind}, not {wanted}"),
        (Some(_), _) if found.uuid.is_some() => return Ok(found),
        _ => "shows no filesystem with a UUID".to_owned(),
    };
    Err(refusal(volume, device, &why, CHECK_THE_SPEC))
}

fn refusal(volume: &Volume, device: &Device, why: &str, fix: &str) -> Halt {
    Halt::failed(format!("{} for {} {why}, and is left as it is", device.describe(), volume.mount), fix)
}
