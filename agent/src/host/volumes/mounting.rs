//! Mounting a device, and seeing what is mounted.

use anyhow::Result;

use super::device::Device;
use super::fstab::Line;
use crate::halt::Halt;
use crate::init::Init;
use crate::system::mounts::{self, Mount};
use crate::system::{Command, Root, fs};

pub fn top_mount(root: &Root, point: &str) -> Result<Option<Mount>> {
    let Ok(point) = root.at(point).canonicalize() else { return Ok(None) };
    Ok(mounts::read(root)?.into_iter().rfind(|mount| root.at(&mount.point) == point))
}

/// Anything else that is mounted there is an error.
pub fn is_mounted(root: &Root, point: &str, device: &Device) -> Result<bool, Halt> {
    let Some(top) = top_mount(root, point)? else { return Ok(false) };
    if Device::mounted_as(root, &top).as_ref() == Some(device) {
        return Ok(true);
    }
    let cause = format!("{} is mounted at {point}, where {device} belongs", top.source.display());
    Err(Halt::failed(cause, "unmount it, or correct the volume in the spec"))
}

pub fn refuse_to_hide(root: &Root, point: &str) -> Result<(), Halt> {
    let Some(file) = fs::first_file(&root.at(point), &|_| false)? else { return Ok(()) };
    let cause = format!("mounting {point} would hide {}", file.display());
    Err(Halt::failed(cause, format!("move what {point} holds elsewhere")))
}

/// Mounts a line of fstab, which the init system may be mounting at the same time.
pub async fn mount_beside_boot(root: &Root, point: &str, device: &Device, line: &Line) -> Result<(), Halt> {
    let attempt = async {
        refuse_to_hide(root, point)?;
        if Init::detect(root) == Some(Init::Systemd) {
            // Joins the job that boot may have under way. It fails if systemd has not read the line yet.
            let _ = Command::find(root, "systemctl")?.args(["start", point]).run().await;
        }
        if top_mount(root, point)?.is_none() {
            mount(root, point, device, &line.filesystem, &line.options).await?;
        }
        Ok(())
    };
    let outcome = attempt.await;
    // Boot's own mount may have come between any two of those steps.
    if is_mounted(root, point, device)? { Ok(()) } else { outcome }
}

pub async fn mount(
    root: &Root,
    point: &str,
    device: &Device,
    filesystem: &str,
    options: &[String],
) -> Result<(), Halt> {
    let point = root.at(point);
    fs::create_folders(&point, 0o755)?;
    let mount = Command::find(root, "mount")?.args(["-t", filesystem, "-o", &option_list(options)]);
    let outcome = mount.arg(&device.path).arg(&point).without_time_limit().run().await;
    let fix = "check `options` in the spec, and the filesystem itself; `dmesg` has the kernel's reason";
    outcome.map(drop).map_err(|error| Halt::from_error(&error, fix))
}

pub fn option_list(options: &[String]) -> String {
    // `nofail` would make a missing device look like success.
    let options: Vec<&str> =
        options.iter().map(String::as_str).filter(|option| *option != "nofail").collect();
    if options.is_empty() { "defaults".to_owned() } else { options.join(",") }
}
