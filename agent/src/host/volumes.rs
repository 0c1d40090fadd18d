//! The spec's volumes: formatted if blank, mounted, and then put in fstab.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result};
use muster_common::wire::{Filesystem, Volume};

use super::device::Device;
use super::fstab::{self, Line};
use super::verdict::{Signature, Verdict, judge};
use crate::halt::{Halt, SOON};
use crate::init::Init;
use crate::state::{self, Store};
use crate::system::mounts::{self, Mount};
use crate::system::{Command, Root, fs};

const FSTAB: &str = "/etc/fstab";
/// Each look for a UUID probes every disk.
const NEXT_SEARCH: Duration = Duration::from_secs(1);

pub async fn apply_all(job: &super::Job<'_>) -> Result<(), Halt> {
    if job.dry_run && !job.host.volumes.is_empty() {
        return Err(Halt::failed("this agent cannot try `volumes` out", "leave them out of a dry run"));
    }
    apply(job.root, job.store, &job.host.volumes).await
}

pub async fn apply(root: &Root, store: &Store, volumes: &[Volume]) -> Result<(), Halt> {
    for volume in volumes {
        let found = match fstab::own_line(&read_fstab(root)?, &volume.mount) {
            Some(line) => keep(root, volume, line).await?,
            None => adopt(root, store, volume).await?,
        };
        let path = root.at(FSTAB);
        let mode = path.metadata().map_or(0o644, |metadata| metadata.mode() & 0o777);
        fs::ensure(&path, fstab_with(root, volume, &found)?.as_bytes(), mode)?;
    }
    Ok(())
}

/// Mounts what boot should have mounted, from fstab alone.
pub async fn restore(root: &Root, points: &[String]) -> Result<(), Halt> {
    for point in points {
        if top_mount(root, point)?.is_none() {
            let line = fstab::own_line(&read_fstab(root)?, point).ok_or_else(|| {
                Halt::waiting(NEXT_SEARCH, format!("nothing is mounted at {point}"), "mount its volume")
            })?;
            mount_by_uuid(root, point, &line, None).await?;
        }
    }
    Ok(())
}

/// A volume's first mount, and the only time that its device's name decides anything.
async fn adopt(root: &Root, store: &Store, volume: &Volume) -> Result<(String, String), Halt> {
    let device = Device::find(root, &volume.device).ok_or_else(|| {
        let cause = format!("the device {} for {} has not appeared", volume.device, volume.mount);
        Halt::waiting(SOON, cause, "attach it, or correct `device` in the spec")
    })?;
    if is_mounted(root, &volume.mount, &device)? {
        return identify(root, volume, &device).await;
    }
    refuse_to_hide(root, &volume.mount)?;
    // A line that is in the way must show before anything is formatted or mounted.
    let uuid = device.signature(root).await?.uuid.unwrap_or_default();
    fstab_with(root, volume, &(String::new(), uuid))?;
    let found = ensure_filesystem(root, store, volume, &device).await?;
    mount(root, &volume.mount, &device, &found.0, &volume.options).await?;
    Ok(found)
}

/// A volume that has been mounted before. Kernel names move, so only its UUID counts.
async fn keep(root: &Root, volume: &Volume, line: Line) -> Result<(String, String), Halt> {
    let device = mount_by_uuid(root, &volume.mount, &line, Some(&volume.device)).await?;
    let found = identify(root, volume, &device).await?;
    let wanted = fstab::own_line(&fstab_with(root, volume, &found)?, &volume.mount);
    if wanted.is_some_and(|wanted| wanted.options != line.options) {
        // Options that do not work must not reach fstab, where they would fail the next boot.
        let options = [&["remount".to_owned()], &volume.options[..]].concat();
        mount(root, &volume.mount, &device, &found.0, &options).await?;
    }
    Ok(found)
}

async fn mount_by_uuid(root: &Root, point: &str, line: &Line, name: Option<&str>) -> Result<Device, Halt> {
    let mounted = top_mount(root, point)?.map(|top| top.source.display().to_string());
    let likely = mounted.into_iter().chain(name.map(str::to_owned)).collect();
    let device = Device::holding(root, &line.uuid, likely).await?.ok_or_else(|| {
        Halt::waiting(
            NEXT_SEARCH,
            format!("the filesystem {} for {point} has not appeared", line.uuid),
            format!(
                "attach its disk; to swap in another, delete the line for {point} from {FSTAB} and reboot"
            ),
        )
    })?;
    if is_mounted(root, point, &device)? {
        return Ok(device);
    }
    let attempt = async {
        refuse_to_hide(root, point)?;
        if Init::detect(root) == Some(Init::Systemd) {
            // Joins the job that boot may have under way. It fails if systemd has not read the line yet.
            let _ = Command::find(root, "systemctl")?.args(["start", point]).run().await;
        }
        if top_mount(root, point)?.is_none() {
            mount(root, point, &device, &line.filesystem, &line.options).await?;
        }
        Ok::<_, Halt>(())
    };
    let outcome = attempt.await;
    // Boot's own mount may have come between any two of those steps.
    if !is_mounted(root, point, &device)? {
        outcome?;
    }
    Ok(device)
}

fn top_mount(root: &Root, point: &str) -> Result<Option<Mount>> {
    let Ok(point) = root.at(point).canonicalize() else { return Ok(None) };
    Ok(mounts::read(root)?.into_iter().rfind(|mount| root.at(&mount.point) == point))
}

fn is_mounted(root: &Root, point: &str, device: &Device) -> Result<bool, Halt> {
    let Some(top) = top_mount(root, point)? else { return Ok(false) };
    // btrfs shows a device number of its own.
    if top.device_number == device.number
        || root.at(&top.source).canonicalize().is_ok_and(|path| path == device.path)
    {
        return Ok(true);
    }
    let cause =
        format!("{} is mounted at {point}, where {} belongs", top.source.display(), device.path.display());
    Err(Halt::failed(cause, "unmount it, or correct the volume in the spec"))
}

fn refuse_to_hide(root: &Root, point: &str) -> Result<(), Halt> {
    let Some(file) = fs::first_file(&root.at(point), &|_| false)? else { return Ok(()) };
    let cause = format!("mounting {point} would hide {}", file.display());
    Err(Halt::failed(cause, format!("move what {point} holds elsewhere")))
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

async fn mount(
    root: &Root,
    point: &str,
    device: &Device,
    filesystem: &str,
    options: &[String],
) -> Result<()> {
    let point = root.at(point);
    fs::create_folders(&point, 0o755)?;
    // `nofail` would make a missing device look like success.
    let options: Vec<&str> =
        options.iter().map(String::as_str).filter(|option| *option != "nofail").collect();
    let options = if options.is_empty() { "defaults".to_owned() } else { options.join(",") };
    let mount = Command::find(root, "mount")?.args(["-t", filesystem, "-o", &options]);
    mount.arg(&device.path).arg(&point).without_time_limit().run().await.map(drop)
}

fn read_fstab(root: &Root) -> Result<String> {
    String::from_utf8(fs::read(&root.at(FSTAB))?.unwrap_or_default()).context("/etc/fstab is not UTF-8")
}

fn fstab_with(root: &Root, volume: &Volume, (filesystem, uuid): &(String, String)) -> Result<String, Halt> {
    let present = read_fstab(root)?;
    fstab::with_volume(&present, volume, uuid, filesystem, Init::detect(root) == Some(Init::Systemd)).map_err(
        |line| {
            let source = line.split_whitespace().next().unwrap_or_default();
            Halt::failed(format!("/etc/fstab mounts {source} at {}", volume.mount), "remove that line")
        },
    )
}

#[cfg(test)]
mod tests;
