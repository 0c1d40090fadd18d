//! Home folders, and the SSH keys in them.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::plan::Account;
use super::policy::Policy;
use super::{Grant, Ledger, table};
use crate::halt::Halt;
use crate::host::files::batch::Batch;
use crate::host::files::tree::{Access, Kind, Tree, cannot, in_the_way, name_of, untrusted_link};
use crate::system::Root;
use crate::system::fs::{self, Owner};

const KEY_FILE: &str = ".ssh/authorized_keys";
/// The file is its user's, who must not be able to fill the agent's memory.
const LARGEST_KEY_FILE: u64 = 4 << 20;

/// A home to create, or to finish after a power cut.
pub struct Home {
    path: PathBuf,
    access: Access,
    skeleton: Option<PathBuf>,
}

impl Home {
    pub fn plan(
        tree: &mut Tree<'_>,
        policy: &Policy<'_>,
        account: &Account<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Result<Option<Self>, Halt> {
        let Account { user, owner, home, is_new } = account;
        let needed = (*is_new && !user.system) || user.home.is_some() || !user.ssh_authorized_keys.is_empty();
        if !needed {
            return Ok(None);
        }
        if !home.starts_with('/') {
            return Err(Halt::failed(format!("the user {} has no home folder", user.name), "set its `home`"));
        }
        let path = Path::new(home);
        let (folder, missing) = tree.reach(path)?;
        let path = match missing {
            Some(_) => {
                tree.check_writable(path, path)?;
                ledger.note("folder", home, format!("created for {}", user.name));
                path.to_owned()
            }
            None if *is_new && folder.owner == owner.user => folder.path.clone(),
            None => return Ok(None),
        };
        let skeleton = (!user.system).then(|| policy.skeleton().into());
        Ok(Some(Self { path, access: Access { owner: *owner, mode: policy.home_mode() }, skeleton }))
    }

    pub fn write(&self, root: &Root, batch: &mut Batch<'_>) -> Result<(), Halt> {
        if batch.tree.reach(&self.path)?.1.is_some() {
            batch.folder(&self.path, self.access)?;
        }
        let Some(skeleton) = &self.skeleton else { return Ok(()) };
        copy_missing(batch, &root.at(skeleton), &self.path, self.access.owner)
    }
}

fn copy_missing(batch: &mut Batch<'_>, from: &Path, to: &Path, owner: Owner) -> Result<(), Halt> {
    for source in fs::list(from)? {
        let (target, unreadable) = (to.join(name_of(&source)), cannot("read", &source));
        let found = source.symlink_metadata().map_err(&unreadable)?;
        let access = Access { owner, mode: found.mode() & 0o777 };
        match batch.tree.find(&target)?.map(|present| present.kind) {
            None if found.is_dir() => {
                batch.folder(&target, access)?;
                copy_missing(batch, &source, &target, owner)?;
            }
            Some(Kind::Folder) if found.is_dir() => copy_missing(batch, &source, &target, owner)?,
            // Who may log in is for the spec to say.
            None if target.ends_with(KEY_FILE) => {}
            None if found.is_symlink() => {
                batch.link(&target, &source.read_link().map_err(&unreadable)?, Some(owner))?
            }
            None if found.is_file() => {
                batch.write(&target, &fs::read(&source)?.unwrap_or_default(), access)?
            }
            _ => {}
        }
    }
    Ok(())
}

/// An `authorized_keys` file as it should be.
pub struct Keys {
    path: PathBuf,
    bytes: Vec<u8>,
    access: Access,
}

impl Keys {
    /// For the file in `home`: adds the keys of the `accounts` that live there, and drops those that
    /// muster put there and that none of them has any more.
    pub fn plan(
        tree: &mut Tree<'_>,
        home: &str,
        accounts: &[Account<'_>],
        ledger: &mut Ledger<'_>,
    ) -> Result<Option<Self>, Halt> {
        let path = Path::new(home).join(KEY_FILE);
        let residents = || accounts.iter().filter(|account| account.home == home);
        let wanted: Vec<&String> =
            residents().flat_map(|account| &account.user.ssh_authorized_keys).collect();
        let (mut lines, access) = match (read_keys(tree, &path)?, residents().next()) {
            (Some(present), _) => present,
            (None, Some(account)) => (Vec::new(), Access { owner: account.owner, mode: 0o600 }),
            (None, None) => return Ok(None),
        };
        let grant = |line: &str| Grant::Key { home: home.to_owned(), line: line.to_owned() };
        let length = lines.len();
        lines.retain(|line| {
            let line = String::from_utf8_lossy(line.trim_ascii());
            wanted.iter().any(|key| **key == line) || !ledger.earlier.contains(&grant(&line))
        });
        let (removed, length) = (length - lines.len(), lines.len());
        for key in wanted {
            let missing = !lines.iter().any(|line| line.trim_ascii() == key.as_bytes());
            ledger.grant(grant(key), missing);
            lines.extend(missing.then(|| key.clone().into_bytes()));
        }
        let counts = [(lines.len() - length, "added"), (removed, "removed")];
        let counts: Vec<_> =
            counts.iter().filter(|(n, _)| *n > 0).map(|(n, how)| format!("{n} {how}")).collect();
        if counts.is_empty() {
            return Ok(None);
        }
        tree.check_writable(fs::parent(&path), &path)?;
        ledger.note("keys", &path.display().to_string(), counts.join(", "));
        Ok(Some(Self { path, bytes: table::joined(&lines), access }))
    }

    pub fn write(&self, batch: &mut Batch<'_>) -> Result<(), Halt> {
        let folder = fs::parent(&self.path);
        if batch.tree.reach(folder)?.1.is_some() {
            batch.folder(folder, Access { mode: 0o700, ..self.access })?;
        }
        batch.write(&self.path, &self.bytes, self.access)
    }
}

type Lines = Vec<Vec<u8>>;

/// The file keeps its owner and mode, so that a hard link to another's file reveals nothing of it.
fn read_keys(tree: &mut Tree<'_>, path: &Path) -> Result<Option<(Lines, Access)>, Halt> {
    match tree.find(path)?.map(|found| found.kind) {
        None => return Ok(None),
        Some(Kind::File) => {}
        Some(Kind::Link(_)) => return Err(untrusted_link(path)),
        Some(_) => return Err(in_the_way("no regular file", path, "SSH keys")),
    }
    // Of the open file, since its user can put another under the name at any moment.
    let (file, mut bytes) = (tree.open(path)?, Vec::new());
    let found = file.metadata().map_err(cannot("read", path))?;
    file.take(LARGEST_KEY_FILE + 1).read_to_end(&mut bytes).map_err(cannot("read", path))?;
    if bytes.len() as u64 > LARGEST_KEY_FILE {
        return Err(in_the_way("a file of over 4 MiB", path, "SSH keys"));
    }
    let access =
        Access { owner: Owner { user: found.uid(), group: found.gid() }, mode: found.mode() & 0o777 };
    Ok(Some((table::lines(&bytes), access)))
}
