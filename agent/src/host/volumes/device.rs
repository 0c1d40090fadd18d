//! A block device, and what the kernel says of it. Nothing here needs udev.

use std::fmt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_common::text::printable;
use nix::sys::stat::{major, minor};

use crate::system::mounts::Mount;
use crate::system::{Root, fs};

const ALL: &str = "/sys/class/block";
/// How their names begin. `mtdblock` is a board's firmware, and the last four are mostly pods' volumes.
const NO_DISKS: [&str; 11] = ["dm-", "md", "zram", "ram", "sr", "fd", "mtdblock", "rbd", "nbd", "drbd", "zd"];

#[derive(Clone)]
pub struct Device {
    /// With links resolved, so that every look is at the same device.
    pub path: PathBuf,
    pub sysfs: PathBuf,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.sysfs == other.sysfs
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/dev/{}", self.name())
    }
}

impl Device {
    pub fn find(root: &Root, name: &str) -> Option<Self> {
        let path = root.at(name).canonicalize().ok()?;
        let node = path.metadata().ok()?;
        let sysfs = if node.file_type().is_block_device() {
            root.at(format!("/sys/dev/block/{}:{}", major(node.rdev()), minor(node.rdev())))
        } else if cfg!(test) {
            root.at(ALL).join(path.file_name()?)
        } else {
            return None;
        };
        Some(Self { sysfs: sysfs.canonicalize().ok()?, path })
    }

    /// From any of its entries in sysfs. It need not have a node in `/dev`.
    pub fn of_entry(root: &Root, entry: &Path) -> Option<Self> {
        let sysfs = entry.canonicalize().ok()?;
        Some(Self { path: root.at("/dev").join(sysfs.file_name()?.to_str()?.replace('!', "/")), sysfs })
    }

    pub fn mounted_as(root: &Root, mount: &Mount) -> Option<Self> {
        let entry = root.at("/sys/dev/block").join(&mount.device_number);
        let source = || Self::find(root, mount.source.to_str().filter(|source| source.starts_with("/dev/"))?);
        // btrfs shows a device number of its own.
        match Self::of_entry(root, &entry) {
            Some(device) if !device.path.exists() => source().or(Some(device)),
            device => device.or_else(source),
        }
    }

    /// All that have a node and a medium.
    pub fn all(root: &Root) -> Result<Vec<Self>> {
        let entries = fs::list(&root.at(ALL))?;
        let devices = entries.iter().filter_map(|entry| Self::of_entry(root, entry));
        Ok(devices.filter(|device| device.size() > 0 && device.path.exists()).collect())
    }

    pub fn name(&self) -> String {
        self.sysfs.file_name().unwrap_or_default().display().to_string().replace('!', "/")
    }

    fn read(&self, file: &str) -> Option<String> {
        let bytes = std::fs::read(self.sysfs.join(file)).ok()?;
        // A page of SCSI's vital product data has a header.
        let text = String::from_utf8_lossy(bytes.get(if file.ends_with("vpd_pg80") { 4 } else { 0 }..)?);
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub fn size(&self) -> u64 {
        self.read("size").and_then(|sectors| sectors.parse::<u64>().ok()).unwrap_or_default() * 512
    }

    pub fn is_partition(&self) -> bool {
        self.sysfs.join("partition").exists()
    }

    /// Not a partition, a layer over other devices, memory, or a drive that cannot be written.
    pub fn is_disk(&self) -> bool {
        let name = self.name();
        !self.is_partition()
            && !NO_DISKS.iter().any(|kind| name.starts_with(kind))
            && self.read("ro").as_deref() != Some("1")
    }

    /// The disk of a partition, and any other device itself.
    pub fn whole(&self, root: &Root) -> Self {
        let disk = self.is_partition().then(|| Self::of_entry(root, fs::parent(&self.sysfs)));
        disk.flatten().unwrap_or_else(|| self.clone())
    }

    pub fn partitions(&self, root: &Root) -> Result<Vec<Self>> {
        let entries = fs::list(&self.sysfs)?;
        let partitions = entries.iter().filter(|entry| entry.join("partition").exists());
        Ok(partitions.filter_map(|entry| Self::of_entry(root, entry)).collect())
    }

    /// Whether LVM, RAID, encryption or multipath is built on it.
    pub fn is_held(&self) -> bool {
        std::fs::read_dir(self.sysfs.join("holders")).is_ok_and(|mut holders| holders.next().is_some())
    }

    /// Where virtio, NVMe and SCSI each keep it.
    pub fn serial(&self) -> Option<String> {
        ["serial", "device/serial", "device/vpd_pg80"].iter().find_map(|file| self.read(file))
    }

    pub fn world_wide_name(&self) -> Option<String> {
        self.read("wwid").or_else(|| self.read("device/wwid"))
    }

    pub fn model(&self) -> Option<String> {
        self.read("device/model").or_else(|| self.read("device/name"))
    }

    pub fn is_rotational(&self) -> bool {
        self.read("queue/rotational").as_deref() == Some("1")
    }

    /// What tells this device from all others after a reboot, when kernel names may have moved.
    /// `name` is the spec's for it.
    pub fn identity(&self, root: &Root, name: Option<&str>) -> Option<String> {
        let disk = self.whole(root);
        let made = || ["dm/uuid", "md/uuid", "loop/backing_file"].iter().find_map(|file| disk.read(file));
        let link = || name.filter(|name| name.starts_with("/dev/disk/by-id/")).map(str::to_owned);
        let serial = disk.world_wide_name().or_else(|| disk.serial()).or_else(made).or_else(link)?;
        Some(format!("{serial} {} {}", self.read("start").unwrap_or_default(), self.size()))
    }

    /// Counts up with each medium that the kernel sees, so that a name used again is told apart.
    pub fn sequence_number(&self) -> String {
        self.read("diskseq").unwrap_or_default()
    }

    /// With all that a person needs to choose it.
    pub fn describe(&self) -> String {
        let (unit, shift) = if self.size() < 10 << 30 { ("MiB", 20) } else { ("GiB", 30) };
        let tenths = (self.size() / 1024 * 10) >> (shift - 10);
        let fraction = if tenths.is_multiple_of(10) { String::new() } else { format!(".{}", tenths % 10) };
        let mut text = format!("{self} ({}{fraction}{unit}", tenths / 10);
        for (name, value) in [("model", self.model()), ("serial", self.serial())] {
            text.extend(value.map(|value| format!(", {name} {}", printable(&value, 40))));
        }
        text + ")"
    }
}
