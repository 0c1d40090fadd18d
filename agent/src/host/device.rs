//! Looking at a block device without changing it.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::OFlag;
use nix::sys::stat::{major, minor};

use super::verdict::{Findings, Signature};
use crate::system::{Command, Root, fs};

const MIB: u64 = 1 << 20;
/// Partition tables and the headers of filesystems, LVM, RAID, LUKS and ZFS all lie this near an end.
const END: u64 = 8 * MIB;
/// But for the spare superblocks of btrfs and ext4.
const SPARES: [u64; 3] = [64 * MIB, 128 * MIB, 256 * 1024 * MIB];
const SAMPLES: u64 = 64;
const BLOCK: u64 = 64 << 10;

pub struct Device {
    /// With links resolved, so that every look is at the same device.
    pub path: PathBuf,
    /// `major:minor`.
    pub number: String,
    sysfs: PathBuf,
}

impl Device {
    pub fn find(root: &Root, name: &str) -> Option<Self> {
        let path = root.at(name).canonicalize().ok()?;
        let number = path.metadata().ok()?.rdev();
        let number = format!("{}:{}", major(number), minor(number));
        Some(Self { sysfs: root.at(format!("/sys/dev/block/{number}")), path, number })
    }

    /// The device that holds a filesystem. A clone has the same UUID, so `likely` names come first.
    pub async fn holding(root: &Root, uuid: &str, likely: Vec<String>) -> Result<Option<Self>> {
        // Without udev there are no links by UUID.
        let all = fs::list(&root.at("/sys/class/block"))?;
        let all = all.iter().filter_map(|entry| Some(format!("/dev/{}", entry.file_name()?.to_str()?)));
        // Its absence must not pass for that of the disk.
        Command::find(root, "blkid")?;
        for name in likely.into_iter().chain([format!("/dev/disk/by-uuid/{uuid}")]).chain(all) {
            if let Some(device) = Self::find(root, &name)
                && device.signature(root).await.is_ok_and(|found| found.uuid.as_deref() == Some(uuid))
            {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }

    /// What tells this device from all others after a reboot, when kernel names may have moved.
    pub fn identity(&self, name: &str) -> Option<String> {
        let read = |file: &str| {
            let text = std::fs::read_to_string(self.sysfs.join(file)).ok()?;
            Some(text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let start = read("start");
        let disk = if start.is_some() { "../" } else { "" };
        let files =
            ["wwid", "device/wwid", "serial", "device/serial", "dm/uuid", "md/uuid", "loop/backing_file"];
        let serial = files.iter().find_map(|file| read(&format!("{disk}{file}")));
        let serial = serial.or_else(|| name.starts_with("/dev/disk/by-id/").then(|| name.to_owned()))?;
        Some(format!("{serial} {} {}", start.unwrap_or_default(), read("size").unwrap_or_default()))
    }

    pub async fn examine(&self, root: &Root) -> Result<Findings> {
        let signature = self.signature(root).await?;
        let exclusive = OpenOptions::new().read(true).custom_flags(OFlag::O_EXCL.bits()).open(&self.path);
        let in_use = exclusive.is_err() || !fs::list(&self.sysfs.join("holders"))?.is_empty();
        drop(exclusive);
        let partitioned = fs::list(&self.sysfs)?.iter().any(|entry| entry.join("partition").exists());
        let path = self.path.clone();
        fs::unblocked(move || {
            let findings = Findings { signature, in_use, partitioned, ..Findings::default() };
            read_through(&path, findings).with_context(|| format!("cannot read {}", path.display()))
        })
        .await
    }

    pub async fn signature(&self, root: &Root) -> Result<Signature> {
        // Busybox's blkid takes `-p` for a device that it cannot open, and goes on.
        let output = Command::find(root, "blkid")?.arg("-p").arg(&self.path).output().await?;
        const NOTHING_FOUND: i32 = 2;
        match output.status.code() {
            Some(0) => Ok(parse_blkid(&output.stdout)),
            Some(NOTHING_FOUND) if output.stderr.trim().is_empty() => Ok(Signature::default()),
            _ => bail!(
                "blkid cannot tell what {} holds ({}) {}",
                self.path.display(),
                output.status,
                output.stderr.trim()
            ),
        }
    }
}

fn parse_blkid(output: &str) -> Signature {
    // Quotes inside a label are escaped, so no label can pass for a field.
    let field =
        |name: &str| Some(output.rsplit_once(&format!(" {name}=\""))?.1.split('"').next()?.to_owned());
    Signature {
        kind: field("TYPE"),
        uuid: field("UUID").filter(|uuid| uuid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')),
        partition_table: field("PTTYPE").is_some(),
    }
}

fn read_through(path: &Path, mut findings: Findings) -> Result<Findings> {
    let mut file = File::open(path)?;
    let size = file.seek(SeekFrom::End(0))?;
    ensure!(size >= MIB, "it holds only {size} bytes");
    let mut sector = [0; 512];
    file.read_exact_at(&mut sector, 0)?;
    findings.half_made = sector.starts_with(b"XFSB") && sector[126] != 0;
    if findings.signature.kind.is_none() {
        // Busybox's blkid knows no partition tables.
        findings.partitioned |= sector.ends_with(&[0x55, 0xaa]);
        findings.data_at = first_data(&file, size)?;
    }
    Ok(findings)
}

fn first_data(file: &File, size: u64) -> io::Result<Option<u64>> {
    let blocks = |from: u64, to: u64| (from..to).step_by(BLOCK as usize);
    let samples = (1..SAMPLES).map(|index| size / SAMPLES * index);
    let offsets = blocks(0, END).chain(blocks(size.saturating_sub(END), size)).chain(SPARES).chain(samples);
    let mut buffer = vec![0; BLOCK as usize];
    for offset in offsets.filter(|offset| *offset < size) {
        let block = &mut buffer[..BLOCK.min(size - offset) as usize];
        file.read_exact_at(block, offset)?;
        if let Some(index) = block.iter().position(|byte| *byte != 0) {
            return Ok(Some(offset + index as u64));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_one_byte_at_either_end_or_in_a_spare_superblock() {
        let size = 200 * MIB + 512;
        for at in [None, Some(0), Some(END - 1), Some(size - END), Some(size - 1), Some(64 * MIB + 64)] {
            let file = tempfile::tempfile().unwrap();
            file.set_len(size).unwrap();
            at.inspect(|at| file.write_all_at(&[1], *at).unwrap());
            assert_eq!(first_data(&file, size).unwrap(), at);
        }
    }

    #[test]
    fn reads_both_kinds_of_blkid() {
        let ext4 = Signature { kind: Some("ext4".into()), uuid: Some("a-1".into()), partition_table: false };
        for (output, signature) in [
            (
                r#"/dev/b: LABEL="x\" TYPE=\"xfs" UUID="a-1" SEC_TYPE="ext2" TYPE="ext4" USAGE="filesystem""#,
                ext4,
            ),
            (
                r#"/dev/b: PTUUID="1" PTTYPE="gpt""#,
                Signature { partition_table: true, ..Signature::default() },
            ),
            (r#"/dev/b1: PART_ENTRY_TYPE="0x83" PART_ENTRY_UUID="1""#, Signature::default()),
            ("", Signature::default()),
        ] {
            assert_eq!(parse_blkid(output), signature);
        }
    }
}
