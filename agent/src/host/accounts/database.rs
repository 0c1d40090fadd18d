//! The account files together, and the lock that other programs take to change them.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Result;
use muster_common::wire::{Reason, Timeouts};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::table::Table;
use crate::halt::{Halt, SOON};
use crate::host::Job;
use crate::host::files::batch::Batch;
use crate::host::files::tree::cannot;
use crate::system::{Command, Root, fs};

/// What `lckpwdf` locks, for the shadow tools, PAM and systemd.
const LOCK: &str = "/etc/.pwd.lock";

#[derive(Clone)]
pub struct Database {
    pub passwd: Table,
    pub shadow: Table,
    pub group: Table,
    pub gshadow: Table,
    pub subuid: Table,
    pub subgid: Table,
}

impl Database {
    pub fn read(root: &Root) -> Result<Self> {
        Ok(Self {
            passwd: Table::read(root, "/etc/passwd")?,
            shadow: Table::read(root, "/etc/shadow")?,
            group: Table::read(root, "/etc/group")?,
            gshadow: Table::read(root, "/etc/gshadow")?,
            subuid: Table::read(root, "/etc/subuid")?,
            subgid: Table::read(root, "/etc/subgid")?,
        })
    }

    /// In the order of writing: a user that is in /etc/passwd has all the rest.
    pub fn edited(&self) -> Vec<&Table> {
        let all = [&self.gshadow, &self.group, &self.subgid, &self.subuid, &self.shadow, &self.passwd];
        all.into_iter().filter(|table| table.edited).collect()
    }

    /// Keeps other programs from giving out the numbers that were planned with.
    pub fn hold(&self, job: &Job<'_>) -> Result<Option<Lock>, Halt> {
        let lock = (!self.edited().is_empty()).then(|| lock(job)).transpose()?;
        self.check_unchanged(job).map(|()| lock)
    }

    fn check_unchanged(&self, job: &Job<'_>) -> Result<(), Halt> {
        for table in self.edited() {
            if fs::read(&job.root.at(table.path))? != table.original {
                return Err(busy(job));
            }
        }
        Ok(())
    }

    /// Commits the batch with the edited files as its last, under [`Self::hold`].
    pub async fn commit(&self, job: &Job<'_>, mut batch: Batch<'_>) -> Result<(), Halt> {
        let (root, edited) = (job.root, self.edited());
        if edited.is_empty() {
            return batch.commit().await;
        }
        for table in &edited {
            batch.write(table.path, &table.bytes(), table.access(root))?;
            batch.keep_label(table.path).await;
        }
        batch.flush().await?;
        // Again at the last moment, since busybox takes no lock.
        self.check_unchanged(job)?;
        batch.commit().await?;
        // Both would answer "no such user" for a while yet. Neither need be running.
        for (cache, arguments) in
            [("nscd", &["-i", "passwd"][..]), ("nscd", &["-i", "group"]), ("sss_cache", &["-UG"])]
        {
            if let Ok(command) = Command::find(root, cache) {
                let _ = command.args(arguments).run().await;
            }
        }
        Ok(())
    }
}

/// Unlocks when it is dropped, since a child that is being started shares the open file.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = set_lock(&self.0, libc::F_UNLCK);
    }
}

fn set_lock(file: &File, kind: libc::c_int) -> nix::Result<()> {
    let whole = libc::flock { l_type: kind as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(file, FcntlArg::F_OFD_SETLK(&whole)).map(drop)
}

fn lock(job: &Job<'_>) -> Result<Lock, Halt> {
    let failed = cannot("lock", Path::new(LOCK));
    let file =
        OpenOptions::new().append(true).create(true).mode(0o600).open(job.root.at(LOCK)).map_err(&failed)?;
    match set_lock(&file, libc::F_WRLCK) {
        Ok(()) => Ok(Lock(file)),
        Err(Errno::EAGAIN | Errno::EACCES) => Err(busy(job)),
        Err(errno) => Err(failed(errno.into())),
    }
}

fn busy(job: &Job<'_>) -> Halt {
    let reason = Reason::new("another program is changing users or groups");
    job.wait("accounts", Timeouts::USUAL, SOON, reason.with_fix(format!("let it finish; it holds {LOCK}")))
}
