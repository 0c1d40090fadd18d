//! The spec's volumes: formatted if blank, mounted, and then put in fstab.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use muster_common::wire::{Filesystem, Volume};

use super::device::Device;
use super::fstab;
use super::verdict::{Signature, Verdict, judge};
use crate::halt::{Halt, SOON};
use crate::init::Init;
use crate::state::{self, Store};
use crate::system::{Command, Root, fs, mounts};

pub async fn apply(root: &Root, store: &Store, volumes: &[Volume]) -> Result<(), Halt> {
    for volume in volumes {
        let device = Device::find(root, &volume.device).ok_or_else(|| {
            let cause = format!("the device {} for {} has not appeared", volume.device, volume.mount);
            Halt::waiting(SOON, cause, "attach it, or correct `device` in the spec")
        })?;
        let point = root.at(&volume.mount);
        let (filesystem, uuid) = if is_mounted(root, volume, &device)? {
            identify(root, volume, &device).await?
        } else {
            refuse_to_hide(&point, volume)?;
            let found = ensure_filesystem(root, store, volume, &device).await?;
            // A line that is in the way must show before the mount does.
            fstab_with(root, volume, &found)?;
            mount(root, volume, &device, &found.0).await?;
            found
        };
        let path = root.at("/etc/fstab");
        let mode = path.metadata().map_or(0o644, |metadata| metadata.mode() & 0o777);
        fs::ensure(&path, fstab_with(root, volume, &(filesystem, uuid))?.as_bytes(), mode)?;
    }
    Ok(())
}

fn is_mounted(root: &Root, volume: &Volume, device: &Device) -> Result<bool, Halt> {
    let Ok(point) = root.at(&volume.mount).canonicalize() else { return Ok(false) };
    let Some(top) = mounts::read(root)?.into_iter().rfind(|mount| root.at(&mount.point) == point) else {
        return Ok(false);
    };
    // btrfs shows a device number of its own.
    if top.device_number == device.number
        || root.at(&top.source).canonicalize().is_ok_and(|path| path == device.path)
    {
        return Ok(true);
    }
    let cause =
        format!("{} is mounted at {}, where {} belongs", top.source.display(), volume.mount, volume.device);
    Err(Halt::failed(cause, "unmount it, or correct the volume in the spec"))
}

fn refuse_to_hide(point: &Path, volume: &Volume) -> Result<(), Halt> {
    let Some(file) = fs::first_file(point, &|_| false)? else { return Ok(()) };
    let cause = format!("mounting {} would hide {}", volume.device, file.display());
    Err(Halt::failed(cause, format!("move what {} holds elsewhere", volume.mount)))
}

/// Returns the filesystem's type and UUID.
async fn ensure_filesystem(
    root: &Root,
    store: &Store,
    volume: &Volume,
    device: &Device,
) -> Result<(String, String), Halt> {
    let identity = device.identity(&volume.device);
    let interrupted = identity.is_some() && store.load::<String>(state::FORMATTING)? == identity;
    let verdict = judge(&device.examine(root).await?, volume.format, interrupted);
    match verdict {
        Verdict::Refuse(why) => return Err(refusal(volume, &why)),
        Verdict::Mount { .. } => {}
        Verdict::Format(filesystem) | Verdict::FormatAgain(filesystem) => {
            let mut mkfs = Command::find(root, &format!("mkfs.{filesystem}"))?.arg("-q");
            if interrupted {
                mkfs = mkfs.arg(if filesystem == Filesystem::Ext4 { "-F" } else { "-f" });
            }
            identity.iter().try_for_each(|identity| store.save(state::FORMATTING, identity))?;
            mkfs.arg(&device.path).without_time_limit().run().await?;
        }
    }
    // Cleared before the first mount, so that it never covers a device with data on it.
    if identity.is_some() && store.load::<String>(state::FORMATTING)? == identity {
        store.remove(state::FORMATTING)?;
    }
    match verdict {
        Verdict::Mount { filesystem, uuid } => Ok((filesystem, uuid)),
        _ => identify(root, volume, device).await,
    }
}

async fn identify(root: &Root, volume: &Volume, device: &Device) -> Result<(String, String), Halt> {
    match (device.signature(root).await?, volume.format) {
        (Signature { kind: Some(kind), .. }, Some(wanted)) if kind != wanted.as_str() => {
            Err(refusal(volume, &format!("holds {kind}, not {wanted}")))
        }
        (Signature { kind: Some(kind), uuid: Some(uuid), .. }, _) => Ok((kind, uuid)),
        _ => Err(refusal(volume, "shows no filesystem with a UUID")),
    }
}

fn refusal(volume: &Volume, why: &str) -> Halt {
    Halt::failed(
        format!("{} {why}, and is left as it is", volume.device),
        "check `device` and `format` in the spec; if the data is of no use, make the filesystem by hand",
    )
}

async fn mount(root: &Root, volume: &Volume, device: &Device, filesystem: &str) -> Result<()> {
    let point = root.at(&volume.mount);
    fs::create_folders(&point, 0o755)?;
    // `nofail` would make a missing device look like success.
    let options: Vec<&str> =
        volume.options.iter().map(String::as_str).filter(|option| *option != "nofail").collect();
    let options = if options.is_empty() { "defaults".to_owned() } else { options.join(",") };
    let mount = Command::find(root, "mount")?.args(["-t", filesystem, "-o", &options]);
    mount.arg(&device.path).arg(&point).without_time_limit().run().await.map(drop)
}

fn fstab_with(root: &Root, volume: &Volume, (filesystem, uuid): &(String, String)) -> Result<String, Halt> {
    let present = fs::read(&root.at("/etc/fstab"))?.unwrap_or_default();
    let present = String::from_utf8(present).context("/etc/fstab is not UTF-8")?;
    fstab::with_volume(&present, volume, uuid, filesystem, Init::detect(root) == Some(Init::Systemd)).map_err(
        |line| {
            let source = line.split_whitespace().next().unwrap_or_default();
            Halt::failed(format!("/etc/fstab mounts {source} at {}", volume.mount), "remove that line")
        },
    )
}

#[cfg(test)]
mod tests;
