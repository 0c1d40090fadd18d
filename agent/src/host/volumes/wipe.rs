//! Making a device blank, on a request that names what it holds.
//!
//! The first write replaces the first sector with a mark that holds the request, and the last clears it.
//! So after a power cut the disk itself tells that it is half wiped, whatever its name has become.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use muster_common::digest::{Hasher, Sha256};
use muster_common::wire::WIPE_DIGITS;

use super::device::Device;
use super::probe::{BLOCK, SECTOR, exclusively, size_of, telling_blocks};
use crate::host::Job;
use crate::system::{Command, fs};

/// The requests that have been carried out.
const SPENT: &str = crate::state::WIPED;
const MARK: &[u8] = b"muster is wiping this disk: ";

/// The request of a wipe that was begun.
pub fn marked_in(sector: &[u8]) -> Option<String> {
    let request = sector.strip_prefix(MARK)?.get(..WIPE_DIGITS)?;
    request.iter().all(u8::is_ascii_hexdigit).then(|| String::from_utf8_lossy(request).into_owned())
}

/// Names this device with this content. A request that is spent is never given again, so that a backup
/// restored to the same disk is safe from it.
pub async fn fingerprint(job: &Job<'_>, device: &Device, identity: Option<&str>) -> Result<String> {
    // A device with no serial number is only known to be the same until it is detached.
    let boot = job.root.text("/proc/sys/kernel/random/boot_id");
    let identity =
        identity.map_or_else(|| format!("{boot} {device} {}", device.sequence_number()), str::to_owned);
    let path = device.path.clone();
    let hashed = fs::unblocked(move || {
        let (file, mut hasher, mut buffer) = (File::open(path)?, Hasher::default(), vec![0; BLOCK as usize]);
        hasher.update(identity.as_bytes());
        for (offset, length) in telling_blocks(size_of(&file)?) {
            file.read_exact_at(&mut buffer[..length], offset)?;
            hasher.update(&buffer[..length]);
        }
        Ok(hasher.finish())
    });
    let short = |digest: Sha256| digest.to_string()[..WIPE_DIGITS].to_owned();
    let mut fingerprint = short(hashed.await.with_context(|| format!("cannot read {device}"))?);
    let spent: Vec<String> = job.store.load(SPENT)?.unwrap_or_default();
    while spent.contains(&fingerprint) {
        fingerprint = short(Sha256::of(fingerprint));
    }
    Ok(fingerprint)
}

pub async fn wipe(job: &Job<'_>, device: &Device, request: &str) -> Result<()> {
    let mark = [MARK, request.as_bytes()].concat();
    write(device, mark.clone(), false).await?;
    let mut spent: Vec<String> = job.store.load(SPENT)?.unwrap_or_default();
    if !spent.iter().any(|earlier| earlier == request) {
        spent.push(request.to_owned());
        job.store.save(SPENT, &spent)?;
    }
    write(device, mark, true).await?;
    if !device.partitions(job.root)?.is_empty() {
        let outcome = Command::find(job.root, "blockdev")?.arg("--rereadpt").arg(&device.path).run().await;
        // It may fail because udev is doing the same.
        if !device.partitions(job.root)?.is_empty() {
            outcome?;
        }
        ensure!(device.partitions(job.root)?.is_empty(), "the kernel still has the partitions of {device}");
    }
    write(device, Vec::new(), false).await
}

/// Sets the first sector and, with `clear_the_rest`, zeroes all else that a blank device has zero.
async fn write(device: &Device, mut first_sector: Vec<u8>, clear_the_rest: bool) -> Result<()> {
    first_sector.resize(SECTOR, 0);
    let path = device.path.clone();
    let written = fs::unblocked(move || {
        let file = exclusively(OpenOptions::new().write(true), &path)?;
        file.write_all_at(&first_sector, 0)?;
        if clear_the_rest {
            let zeros = vec![0; BLOCK as usize];
            for (offset, length) in telling_blocks(size_of(&file)?) {
                let kept = (SECTOR as u64).saturating_sub(offset);
                file.write_all_at(&zeros[kept as usize..length], offset + kept)?;
            }
        }
        Ok(file.sync_all()?)
    });
    written.await.with_context(|| format!("cannot wipe {device}"))
}
