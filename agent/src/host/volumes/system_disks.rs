//! The disks that the system itself runs from, on which no volume may lie.

use std::path::Path;

use anyhow::Result;

use super::device::Device;
use crate::system::mounts::{self, unescape};
use crate::system::{Root, fs};

/// With ostree, `/` is an overlay and the disk is at `/sysroot`.
const POINTS: [&str; 5] = ["/", "/usr", "/var", "/sysroot", "/efi"];

/// Each disk, with what it holds.
pub struct SystemDisks(Vec<(Device, String)>);

impl SystemDisks {
    pub fn find(root: &Root) -> Result<Self> {
        let mut users = Vec::new();
        for mount in mounts::read(root)? {
            if (mount.point.starts_with("/boot")
                || POINTS.iter().any(|point| mount.point == Path::new(point)))
                && let Some(device) = Device::mounted_as(root, &mount)
            {
                let members = btrfs_members(root, &device)?.into_iter().chain([device]);
                users.extend(members.map(|device| (device, mount.point.display().to_string())));
            }
        }
        for line in root.text("/proc/swaps").lines().filter(|line| line.starts_with("/dev/")) {
            let name = unescape(line.split_whitespace().next().unwrap_or_default());
            users.extend(Device::find(root, &name).map(|device| (device, "swap".to_owned())));
        }
        let mut disks = Vec::new();
        for (device, purpose) in users {
            disks.extend(disks_under(root, &device)?.into_iter().map(|disk| (disk, purpose.clone())));
        }
        Ok(Self(disks))
    }

    /// What the system keeps on a disk that `device` is, or lies on.
    pub fn purpose(&self, root: &Root, device: &Device) -> Result<Option<&str>> {
        let disks = disks_under(root, device)?;
        Ok(self.0.iter().find(|(disk, _)| disks.contains(disk)).map(|(_, purpose)| purpose.as_str()))
    }
}

/// Through partitions, LVM, RAID and encryption, however they are stacked.
fn disks_under(root: &Root, device: &Device) -> Result<Vec<Device>> {
    let whole = device.whole(root);
    let mut disks = Vec::new();
    for lower in listed(root, &whole.sysfs.join("slaves"))? {
        disks.extend(disks_under(root, &lower)?);
    }
    Ok(if disks.is_empty() { vec![whole] } else { disks })
}

/// The mount table names only one device of a filesystem that spans several.
fn btrfs_members(root: &Root, device: &Device) -> Result<Vec<Device>> {
    for filesystem in fs::list(&root.at("/sys/fs/btrfs"))? {
        let members = listed(root, &filesystem.join("devices")).unwrap_or_default();
        if members.contains(device) {
            return Ok(members);
        }
    }
    Ok(Vec::new())
}

fn listed(root: &Root, folder: &Path) -> Result<Vec<Device>> {
    Ok(fs::list(folder)?.iter().filter_map(|entry| Device::of_entry(root, entry)).collect())
}
