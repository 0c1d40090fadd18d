//! Checking that a shelved file still has its digest, and how often.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use muster_common::digest::{Hasher, Sha256};
use nix::errno::Errno;

/// A failing disk changes bytes and no date, so a file is trusted only for a while.
const SHORTEST_TRUST: Duration = Duration::from_secs(60);
/// However often a large file is asked for, checking it takes no more than this part of the time.
const ONE_PART_IN: u32 = 50;

/// Changes with every write to a file.
type Stamp = (u64, i64, i64);

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

/// Until when each file is trusted, if it keeps its stamp.
#[derive(Default)]
pub struct Checks(Mutex<HashMap<Sha256, (Stamp, Instant)>>);

impl Checks {
    /// The file was whole, which `took` this long to find.
    pub fn note(&self, digest: Sha256, path: &Path, took: Duration) {
        let until = Instant::now() + SHORTEST_TRUST.max(took * ONE_PART_IN);
        self.0.lock().expect("no holder panics").extend(stamp(path).map(|stamp| (digest, (stamp, until))));
    }

    /// Says whether the caller is to check the file. Others are then spared it.
    pub fn claim(&self, digest: Sha256, path: &Path) -> bool {
        let Some(stamp) = stamp(path) else { return false };
        let (mut trusted, now) = (self.0.lock().expect("no holder panics"), Instant::now());
        let is_due = trusted.get(&digest).is_none_or(|(known, until)| *known != stamp || *until <= now);
        if is_due {
            trusted.insert(digest, (stamp, now + SHORTEST_TRUST));
        }
        is_due
    }
}

/// Says whether it has removed the file.
pub fn remove_if_damaged(path: &Path, digest: Sha256) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 256 << 10]);
    let is_whole = loop {
        match file.read(&mut buffer) {
            Ok(0) => break hasher.finish() == digest,
            Ok(length) => hasher.update(&buffer[..length]),
            Err(error) if error.raw_os_error() == Some(Errno::EIO as i32) => break false,
            Err(error) => return Err(error),
        }
    };
    // A new copy may have taken its name meanwhile.
    if is_whole || path.metadata()?.ino() != file.metadata()?.ino() {
        return Ok(false);
    }
    std::fs::remove_file(path).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_nothing_wrote_to_is_checked_again_once_its_trust_ends() {
        let (file, checks) = (tempfile::NamedTempFile::new().unwrap(), Checks::default());
        let claim = || checks.claim(Sha256::of(""), file.path());
        assert_eq!([claim(), claim()], [true, false]);
        checks.0.lock().unwrap().values_mut().for_each(|(_, until)| *until = Instant::now());
        assert_eq!([claim(), claim()], [true, false]);
    }
}
