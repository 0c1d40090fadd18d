//! Rules for sudo and doas.

use std::path::Path;

use nix::unistd::UnlinkatFlags;

use super::table::{joined, lines};
use super::{Grant, Ledger};
use crate::halt::Halt;
use crate::host::Job;
use crate::host::files::batch::Batch;
use crate::host::files::tree::{Access, Tree};
use crate::system::fs::{self, Owner};
use crate::system::programs;

const SUDOERS: &str = "/etc/sudoers.d/90-muster";
/// Alpine's doas reads this folder, and others only their one file.
const DOAS_DROP_IN: &str = "/etc/doas.d/90-muster.conf";
const DOAS: &str = "/etc/doas.conf";
/// Ends each line that is muster's.
const MARK: &str = " # muster";

/// A file of rules as it should be.
pub struct Rules {
    path: &'static Path,
    bytes: Vec<u8>,
    access: Access,
}

pub fn plan(job: &Job<'_>, tree: &mut Tree<'_>, ledger: &mut Ledger<'_>) -> Result<Vec<Rules>, Halt> {
    let root = job.root;
    let users: Vec<&str> = job.host.users.iter().filter(|user| user.sudo).map(|user| &*user.name).collect();
    if !users.is_empty() {
        ledger.grant(Grant::Sudo, true);
    } else if !ledger.earlier.contains(&Grant::Sudo) {
        return Ok(Vec::new());
    }
    let [has_sudo, has_doas] = ["sudo", "doas"].map(|name| programs::find(root, name).is_some());
    let has_drop_ins = root.at("/etc/doas.d").is_dir();
    // Alpine has a `sudo` that only calls doas. With neither, the rule is there for a sudo that comes later.
    let for_sudo =
        !has_doas || (has_sudo && ["/etc/sudoers", "/usr/etc/sudoers"].iter().any(|it| root.at(it).exists()));
    if for_sudo && !users.is_empty() {
        check_include(job)?;
    }
    let granted = if has_sudo || has_doas { "granted" } else { "granted, but sudo is not installed" };
    let mut edits = Vec::new();
    for (program, path, applies) in [
        ("sudo", SUDOERS, for_sudo),
        ("doas", DOAS_DROP_IN, has_doas && has_drop_ins),
        ("doas", DOAS, has_doas && !has_drop_ins),
    ] {
        let (path, users) = (Path::new(path), if applies { &users[..] } else { &[] });
        let mut lines = lines(&fs::read(&root.at(path))?.unwrap_or_default());
        let changes = ledger.changes.len();
        lines.retain(|line| {
            let Some(user) = user_of(line).filter(|user| !users.contains(user)) else { return true };
            ledger.note(program, user, "taken back");
            false
        });
        for user in users {
            let rule = match program {
                "sudo" => format!("{user} ALL=(ALL:ALL) NOPASSWD: ALL{MARK}"),
                // In quotes, a name is never one of doas's keywords.
                _ => format!("permit nopass \"{user}\"{MARK}"),
            };
            if !lines.iter().any(|line| line == rule.as_bytes()) {
                lines.push(rule.into_bytes());
                ledger.note(program, user, granted);
            }
        }
        if ledger.changes.len() > changes {
            tree.check_writable(fs::parent(path), path)?;
            let access = Access { owner: Owner { user: 0, group: 0 }, mode: 0o440 };
            edits.push(Rules { path, bytes: joined(&lines), access });
        }
    }
    Ok(edits)
}

/// Whom one of muster's lines is for.
fn user_of(line: &[u8]) -> Option<&str> {
    let rule = str::from_utf8(line).ok()?.strip_suffix(MARK)?;
    rule.split('"').nth(1).or(rule.split(' ').next())
}

/// A mistake in /etc/sudoers locks everyone out, so that file is never edited.
fn check_include(job: &Job<'_>) -> Result<(), Halt> {
    let sudoers = job.root.text("/etc/sudoers");
    let includes = |line: &str| {
        let folder = line.trim().strip_prefix(['@', '#']).and_then(|line| line.strip_prefix("includedir"));
        folder.is_some_and(|folder| folder.contains("sudoers.d"))
    };
    if sudoers.is_empty() || sudoers.lines().any(includes) {
        return Ok(());
    }
    let fix = "add the line `@includedir /etc/sudoers.d` with visudo";
    Err(Halt::failed("/etc/sudoers does not read /etc/sudoers.d, so `sudo: true` would have no effect", fix))
}

impl Rules {
    pub fn write(&self, batch: &mut Batch<'_>) -> Result<(), Halt> {
        if self.bytes.is_empty() {
            return batch.remove(self.path, UnlinkatFlags::NoRemoveDir);
        }
        batch.folders(fs::parent(self.path), 0o750, None)?;
        batch.write(self.path, &self.bytes, self.access)
    }
}
