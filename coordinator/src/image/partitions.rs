//! The partitions of a raw disk, and the kind of file system on each.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};

const SECTOR: u64 = 512;
const MOST_PARTITIONS: u32 = 256;
const EXTENDED: [u8; 3] = [0x05, 0x0f, 0x85];

/// Where each kind has which bytes.
const SIGNATURES: [(&str, u64, &[u8]); 11] = [
    ("XFS", 0, b"XFSB"),
    ("LUKS", 0, b"LUKS\xba\xbe"),
    ("squashfs", 0, b"hsqs"),
    ("FAT", 54, b"FAT1"),
    ("FAT", 82, b"FAT32"),
    ("LVM", 512, b"LABELONE"),
    ("EROFS", 1024, b"\xe2\xe1\xf5\xe0"),
    ("F2FS", 1024, b"\x10\x20\xf5\xf2"),
    (EXT4, 1080, b"\x53\xef"),
    ("swap", 4086, b"SWAPSPACE2"),
    ("Btrfs", 65600, b"_BHRfS_M"),
];

/// Or ext2 or ext3.
pub const EXT4: &str = "ext4";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition {
    /// As Linux counts them; absent for a disk with no table.
    pub number: Option<u32>,
    pub offset: u64,
    pub length: u64,
    pub kind: Option<&'static str>,
}

pub fn read(disk: &File) -> Result<Vec<Partition>> {
    let size = disk.metadata()?.len();
    let mut extents = gpt(disk);
    if extents.is_empty() && kind_at(disk, 0).is_none() {
        extents = mbr(disk);
    }
    if extents.is_empty() {
        return Ok(vec![Partition { number: None, offset: 0, length: size, kind: kind_at(disk, 0) }]);
    }
    let partition = |(number, offset, length): (u32, u64, u64)| {
        ensure!(
            offset.saturating_add(length) <= size,
            "it ends before its partition {number} does; is it cut short?"
        );
        Ok(Partition { number: Some(number), offset, length, kind: kind_at(disk, offset) })
    };
    extents.into_iter().map(partition).collect()
}

fn kind_at(disk: &File, offset: u64) -> Option<&'static str> {
    SIGNATURES.iter().find(|(_, at, magic)| has_at(disk, offset + at, magic)).map(|(kind, ..)| *kind)
}

pub fn has_at(disk: &File, offset: u64, magic: &[u8]) -> bool {
    let mut found = vec![0; magic.len()];
    disk.read_exact_at(&mut found, offset).is_ok() && found == magic
}

/// A little-endian number of `width` bytes; 0 beyond the end.
pub fn number_at(disk: &File, offset: u64, width: usize) -> u64 {
    let mut bytes = [0; 8];
    disk.read_exact_at(&mut bytes[..width], offset).map_or(0, |()| u64::from_le_bytes(bytes))
}

/// Each partition's number, offset and length.
fn gpt(disk: &File) -> Vec<(u32, u64, u64)> {
    let Some(sector) = [SECTOR, 4096].into_iter().find(|sector| has_at(disk, *sector, b"EFI PART")) else {
        return Vec::new();
    };
    let table = number_at(disk, sector + 72, 4) * sector;
    let (count, entry_size) = (number_at(disk, sector + 80, 4), number_at(disk, sector + 84, 4));
    let entries = (1..=MOST_PARTITIONS)
        .take(count as usize)
        .map(|number| (number, table + u64::from(number - 1) * entry_size));
    let extent = |(number, entry)| {
        let (first, last) = (number_at(disk, entry + 32, 8), number_at(disk, entry + 40, 8));
        (
            number,
            first.saturating_mul(sector),
            last.saturating_sub(first).saturating_add(1).saturating_mul(sector),
        )
    };
    entries.filter(|(_, entry)| number_at(disk, *entry, 8) != 0).map(extent).collect()
}

fn mbr(disk: &File) -> Vec<(u32, u64, u64)> {
    // Whether it leads to another table, and its start and length.
    let slot = |table: u64, index: u32| {
        let entry = table + 446 + 16 * u64::from(index);
        let (kind, start, length) =
            (number_at(disk, entry + 4, 1), number_at(disk, entry + 8, 4), number_at(disk, entry + 12, 4));
        let used = has_at(disk, table + 510, &[0x55, 0xaa]) && kind != 0 && length != 0;
        used.then(|| (EXTENDED.contains(&(kind as u8)), start * SECTOR, length * SECTOR))
    };
    let mut extents = Vec::new();
    for (index, (extended, start, length)) in (0..4).filter_map(|index| Some((index, slot(0, index)?))) {
        if !extended {
            extents.push((index + 1, start, length));
            continue;
        }
        let tables =
            std::iter::successors(Some(start), |table| slot(*table, 1).map(|(_, next, _)| start + next));
        for (number, table) in (5..=MOST_PARTITIONS).zip(tables) {
            extents.extend(slot(table, 0).map(|(_, offset, length)| (number, table + offset, length)));
        }
    }
    extents
}
