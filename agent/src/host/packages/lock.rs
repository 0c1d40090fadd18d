//! Waiting for another program to be done with the packages. Its lock is only ever looked at.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use muster_common::text::printable;
use muster_common::wire::{Reason, Timeouts};

use super::Manager;
use crate::halt::{Halt, RARELY};
use crate::host::Job;
use crate::system::processes::Process;
use crate::system::{Root, fs};

const RPM_LOCKS: [&str; 2] = ["/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock"];
const RPM_IS_BUSY: &str = ".rpm.lock (Resource temporarily unavailable)";

/// How one manager keeps others out.
struct Locks {
    /// Locked through the kernel.
    files: &'static [&'static str],
    /// Each holds the id of a process.
    pid_files: &'static [&'static str],
    /// What it says when it finds itself locked out.
    phrases: &'static [&'static str],
}

fn locks(manager: Manager) -> Locks {
    match manager {
        Manager::Apt => Locks {
            files: &[
                "/var/lib/dpkg/lock-frontend",
                "/var/lib/dpkg/lock",
                "/var/lib/apt/lists/lock",
                "/var/cache/apt/archives/lock",
            ],
            pid_files: &[],
            phrases: &["Could not get lock", "locked by another process"],
        },
        Manager::Dnf => Locks {
            files: &RPM_LOCKS,
            pid_files: &[
                "/var/lib/dnf/rpmdb_lock.pid",
                "/var/cache/dnf/metadata_lock.pid",
                "/var/cache/dnf/download_lock.pid",
            ],
            phrases: &["already locked by", "Failed to obtain rpm transaction lock", RPM_IS_BUSY],
        },
        Manager::Yum => Locks {
            files: &RPM_LOCKS,
            pid_files: &["/var/run/yum.pid"],
            phrases: &["holding the yum lock", RPM_IS_BUSY],
        },
        Manager::Zypper => Locks {
            files: &RPM_LOCKS,
            pid_files: &["/run/zypp.pid"],
            phrases: &["System management is locked", RPM_IS_BUSY],
        },
        Manager::Apk => Locks {
            files: &["/lib/apk/db/lock", "/usr/lib/apk/db/lock"],
            pid_files: &[],
            phrases: &["lock database: temporary error", "lock database: Resource temporarily unavailable"],
        },
        Manager::RpmOstree => Locks {
            files: &[],
            pid_files: &[],
            phrases: &["Transaction in progress", "System transaction in progress"],
        },
    }
}

/// Costs no process, and can name the holder.
pub fn check_free(job: &Job<'_>, manager: Manager) -> Result<(), Halt> {
    let (root, Locks { files, pid_files, .. }) = (job.root, locks(manager));
    let by_kernel = files.iter().find_map(|file| Some((file, holder_of(root, file)?)));
    let by_id = |file| Some(Process::find(root, root.text(file).trim().parse().ok()?)?.id);
    let Some((file, id)) = by_kernel.or_else(|| pid_files.iter().find_map(|file| Some((file, by_id(file)?))))
    else {
        return Ok(());
    };
    // Its name alone: its arguments may hold a secret.
    let name = printable(root.text(format!("/proc/{id}/comm")).trim(), 32);
    Err(wait(job, format!("{name} (process {id}) holds the package lock {file}"), Duration::from_secs(1)))
}

/// For a lock that was taken after [`check_free`], or that it cannot see.
pub fn check_output(job: &Job<'_>, manager: Manager, output: &str) -> Result<(), Halt> {
    let phrases = locks(manager).phrases;
    match output.lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase))) {
        Some(line) => Err(busy(job, line)),
        None => Ok(()),
    }
}

pub fn busy(job: &Job<'_>, evidence: &str) -> Halt {
    wait(job, format!("another program holds the package lock ({})", printable(evidence.trim(), 200)), RARELY)
}

fn wait(job: &Job<'_>, cause: String, recheck: Duration) -> Halt {
    let limit = job.host.timeouts.package_lock.unwrap_or(Timeouts::USUAL);
    match job.wait("the package lock", limit, recheck, Reason::new(cause)) {
        // Only now is it for a person to look at.
        Halt::Failed { reason, log } => {
            let fix = "let it finish, or end it if it hangs; `timeouts.packageLock` allows it longer";
            Halt::Failed { reason: reason.with_fix(fix), log }
        }
        waiting => waiting,
    }
}

fn holder_of(root: &Root, file: &str) -> Option<u32> {
    let lock = root.at(file).metadata().ok()?;
    let inode = format!(":{}", lock.ino());
    let is_lock = |open: Metadata| (open.dev(), open.ino()) == (lock.dev(), lock.ino());
    // Such as `1: POSIX ADVISORY WRITE 812 fe:00:5326 0 EOF`. On btrfs and overlays that device is not the
    // one that `stat` gives, so the process must also be seen to have the file open.
    root.text("/proc/locks").lines().find_map(|line| {
        let mut fields = line.split_whitespace().skip(4);
        let id: u32 = fields.next()?.parse().ok()?;
        fields.next().filter(|place| place.ends_with(&inode))?;
        let open = fs::list(&root.at(format!("/proc/{id}/fd"))).ok()?;
        open.iter().any(|link| link.metadata().is_ok_and(is_lock)).then_some(id)
    })
}
