//! Seeing what a device holds, without changing it.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use nix::fcntl::OFlag;

use super::device::Device;
use super::verdict::Findings;
use super::wipe;
use crate::halt::Halt;
use crate::system::{Command, Root, fs};

const MIB: u64 = 1 << 20;
/// Partition tables and the headers of filesystems, LVM, RAID, LUKS and ZFS all lie this near an end.
const END: u64 = 8 * MIB;
/// But for the spare superblocks of btrfs and ext4.
const SPARES: [u64; 3] = [64 * MIB, 128 * MIB, 256 * 1024 * MIB];
const SAMPLES: u64 = 64;
pub const BLOCK: u64 = 64 << 10;
pub const SECTOR: usize = 512;

/// What `blkid` recognizes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signature {
    pub kind: Option<String>,
    pub uuid: Option<String>,
    pub label: Option<String>,
    pub partition_table: bool,
}

impl Signature {
    pub fn filesystem(&self) -> &str {
        self.kind.as_deref().unwrap_or_default()
    }
}

pub fn require_blkid(root: &Root) -> Result<Command, Halt> {
    let fix = "add util-linux (on Alpine, blkid) to `host.packages` or to the image";
    Command::find(root, "blkid").map_err(|error| Halt::from_error(&error, fix))
}

pub async fn signature(root: &Root, device: &Device) -> Result<Signature, Halt> {
    // Busybox's blkid takes `-p` for a device that it cannot open, and goes on.
    let output = require_blkid(root)?.arg("-p").arg(&device.path).output().await?;
    const NOTHING_FOUND: i32 = 2;
    const AMBIVALENT: i32 = 8;
    match output.status.code() {
        Some(0) => Ok(parse_blkid(&output.stdout)),
        Some(NOTHING_FOUND) if output.stderr.trim().is_empty() => Ok(Signature::default()),
        Some(AMBIVALENT) => Ok(Signature { kind: Some("several signatures".into()), ..Signature::default() }),
        _ => Err(unreadable(&anyhow!(
            "blkid cannot tell what {device} holds ({}) {}",
            output.status,
            output.stderr.trim()
        ))),
    }
}

fn unreadable(error: &anyhow::Error) -> Halt {
    Halt::from_error(error, "check the disk; nothing is written to one that cannot be read")
}

fn parse_blkid(output: &str) -> Signature {
    // util-linux escapes the quotes inside a label. Busybox does not, but prints the label first.
    let field =
        |name: &str| Some(output.rsplit_once(&format!(" {name}=\""))?.1.split('"').next()?.to_owned());
    Signature {
        kind: field("TYPE"),
        uuid: field("UUID").filter(|uuid| uuid.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')),
        label: field("LABEL"),
        partition_table: field("PTTYPE").is_some(),
    }
}

/// The device that holds a filesystem. A clone has the same UUID, so `likely` ones come first.
pub async fn holder_of(root: &Root, uuid: &str, likely: Vec<Device>) -> Result<Option<Device>, Halt> {
    // Its absence must not pass for that of the disk.
    require_blkid(root)?;
    // Without udev there are no links by UUID.
    let linked = Device::find(root, &format!("/dev/disk/by-uuid/{uuid}"));
    for device in likely.into_iter().chain(linked).chain(Device::all(root)?) {
        if !device.is_held()
            && signature(root, &device).await.is_ok_and(|it| it.uuid.as_deref() == Some(uuid))
        {
            return Ok(Some(device));
        }
    }
    Ok(None)
}

pub async fn examine(root: &Root, device: &Device, noise_is_blank: bool) -> Result<Findings, Halt> {
    let signature = signature(root, device).await?;
    let in_use = device.is_held() || exclusively(OpenOptions::new().read(true), &device.path).is_err();
    let partitioned = !device.partitions(root)?.is_empty();
    let findings = Findings { signature, in_use, partitioned, ..Findings::default() };
    let (path, failure) = (device.path.clone(), format!("cannot read {device}"));
    fs::unblocked(move || read_through(&path, findings, noise_is_blank).context(failure))
        .await
        .map_err(|error| unreadable(&error))
}

/// Fails while the device or a partition of it is mounted or built upon, and keeps both from happening.
pub fn exclusively(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.custom_flags(OFlag::O_EXCL.bits()).open(path)
}

pub fn size_of(mut file: &File) -> io::Result<u64> {
    file.seek(SeekFrom::End(0))
}

fn read_through(path: &Path, mut findings: Findings, noise_is_blank: bool) -> Result<Findings> {
    let file = File::open(path)?;
    let size = size_of(&file)?;
    ensure!(size >= MIB, "it holds only {size} bytes");
    let mut sector = [0; SECTOR];
    file.read_exact_at(&mut sector, 0)?;
    findings.half_made = sector.starts_with(b"XFSB") && sector[126] != 0;
    findings.half_wiped = wipe::marked_in(&sector);
    if let Some(kind) = container(&file, size)? {
        findings.signature.kind = Some(kind.to_owned());
    }
    // Busybox's blkid knows no partition tables, and sees a filesystem that one was written over.
    findings.partitioned |= sector.ends_with(&[0x55, 0xaa])
        && match findings.signature.filesystem() {
            "" => true,
            "ext4" | "btrfs" => sector[446..510].iter().any(|byte| *byte != 0),
            _ => false,
        };
    if findings.signature.kind.is_none() {
        findings.data_at = first_data(&file, size, noise_is_blank)?;
    }
    Ok(findings)
}

/// What busybox's blkid overlooks. Half of a mirror whose superblock is at the end passes for the
/// filesystem inside it.
fn container(file: &File, size: u64) -> io::Result<Option<&'static str>> {
    const RAID: &[u8] = &[0xfc, 0x4e, 0x2b, 0xa9];
    for (offset, magic, kind) in [
        (size / BLOCK * BLOCK - BLOCK, RAID, "linux_raid_member"),
        ((size - 8192) / 4096 * 4096, RAID, "linux_raid_member"),
        (0, RAID, "linux_raid_member"),
        (4096, RAID, "linux_raid_member"),
        (0, b"LUKS\xba\xbe", "crypto_LUKS"),
        (512, b"LABELONE", "LVM2_member"),
    ] {
        let mut found = [0; 8];
        file.read_exact_at(&mut found, offset)?;
        if found.starts_with(magic) {
            return Ok(Some(kind));
        }
    }
    Ok(None)
}

/// The offset and length of each block that must be zero on a blank device.
pub fn telling_blocks(size: u64) -> Vec<(u64, usize)> {
    let blocks = |from: u64, to: u64| (from..to).step_by(BLOCK as usize);
    let samples = (1..SAMPLES).map(|index| size / SAMPLES * index);
    let offsets = blocks(0, END).chain(blocks(size.saturating_sub(END), size)).chain(SPARES).chain(samples);
    offsets
        .filter(|offset| *offset < size)
        .map(|offset| (offset, BLOCK.min(size - offset) as usize))
        .collect()
}

fn first_data(file: &File, size: u64, noise_is_blank: bool) -> io::Result<Option<u64>> {
    let (mut buffer, zeros) = (vec![0; BLOCK as usize], [0; SECTOR]);
    for (offset, length) in telling_blocks(size) {
        let block = &mut buffer[..length];
        file.read_exact_at(block, offset)?;
        for (start, sector) in (offset..).step_by(SECTOR).zip(block.chunks(SECTOR)) {
            if *sector != zeros[..sector.len()] && !(noise_is_blank && is_noise(sector)) {
                return Ok(sector.iter().position(|byte| *byte != 0).map(|index| start + index as u64));
            }
        }
    }
    Ok(None)
}

/// A random sector holds about 221 of the 256 byte values, give or take 5. Metadata holds far fewer.
fn is_noise(sector: &[u8]) -> bool {
    let mut seen = [false; 256];
    sector.iter().for_each(|byte| seen[usize::from(*byte)] = true);
    seen.iter().filter(|seen| **seen).count() >= 180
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
            assert_eq!([false, true].map(|noise| first_data(&file, size, noise).unwrap()), [at, at]);
        }
    }

    #[test]
    fn reads_both_kinds_of_blkid() {
        let ext4 = |label: &str| Signature {
            kind: Some("ext4".into()),
            uuid: Some("a-1".into()),
            label: Some(label.into()),
            partition_table: false,
        };
        for (output, signature) in [
            (
                r#"/dev/b: LABEL="x\" TYPE=\"xfs" UUID="a-1" SEC_TYPE="ext2" TYPE="ext4" USAGE="filesystem""#,
                ext4("x\\"),
            ),
            (r#"/dev/b: LABEL="x" TYPE="xfs" UUID="a-1" TYPE="ext4""#, ext4("x")),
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
