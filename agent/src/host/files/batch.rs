//! Many writes for the price of two waits for the disk: all are made under temporary names, flushed
//! together, renamed, and flushed again. A power cut leaves each one old or new, and never in part.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context;
use muster_common::digest::Sha256;
use nix::fcntl::{AtFlags, OFlag, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, fchownat, symlinkat, syncfs, unlinkat};

use super::labels::Labels;
use super::tree::{Access, Folder, Tree, cannot, name_of};
use crate::halt::Halt;
use crate::host::Job;
use crate::system::fs::{self, Owner, UNFINISHED};

/// Up to here each file is flushed by itself, since `syncfs` also waits for all that pods have written.
const FEW: usize = 12;

pub struct Batch<'a> {
    pub tree: Tree<'a>,
    labels: Labels<'a>,
    /// The real paths of what waits under a temporary name, in order.
    staged: Vec<PathBuf>,
    unflushed: Unflushed,
}

impl<'a> Batch<'a> {
    pub fn new(job: &Job<'a>) -> Self {
        let (tree, labels) = (Tree::new(job.root), Labels::new(job));
        Self { tree, labels, staged: Vec::new(), unflushed: Unflushed::default() }
    }

    /// Creates what is missing of a folder's path, at once. New folders are root's, except those inside
    /// one that belongs to `heir`.
    pub fn folders(&mut self, path: &Path, mode: u32, heir: Option<Owner>) -> Result<Rc<Folder>, Halt> {
        loop {
            match self.tree.reach(path)? {
                (folder, None) => return Ok(folder),
                (parent, Some(name)) => {
                    self.add_folder(&parent, &name, mode, heir.filter(|heir| heir.user == parent.owner))?
                }
            }
        }
    }

    /// Creates a folder, or gives one that exists its owner and mode.
    pub fn folder(&mut self, path: &Path, access: Access) -> Result<(), Halt> {
        self.folders(fs::parent(path), 0o755, None)?;
        match self.tree.reach(path)? {
            (folder, None) => self.seal(path, &folder.file, access),
            (parent, Some(name)) => self.add_folder(&parent, &name, access.mode, Some(access.owner)),
        }
    }

    /// Under a temporary name, or a power cut could leave it with root as its owner for good.
    fn add_folder(
        &mut self,
        parent: &Folder,
        name: &OsStr,
        mode: u32,
        owner: Option<Owner>,
    ) -> Result<(), Halt> {
        let (path, temporary) = (parent.path.join(name), clear_temporary(parent, name));
        self.labels.add(std::slice::from_ref(&path))?;
        let mut add = || {
            mkdirat(&parent.file, &*temporary, Mode::S_IRWXU)?;
            let folder = parent.open(&temporary, OFlag::O_DIRECTORY)?;
            set_access(&folder, mode, owner)?;
            renameat(&parent.file, &*temporary, &parent.file, name)?;
            self.unflushed.add(&folder)?;
            self.unflushed.add(&parent.file)
        };
        add().map_err(cannot("create the folder", &path))
    }

    pub fn write(&mut self, path: &Path, bytes: &[u8], access: Access) -> Result<(), Halt> {
        let mut file = self.create(path)?;
        let written = file.write_all(bytes).map_err(cannot("write", path));
        written.and_then(|()| self.seal(path, &file, access)).inspect_err(|_| self.unstage())
    }

    /// An empty file that only root can open, for the caller to fill and then [`Self::seal`].
    pub fn create(&mut self, path: &Path) -> Result<File, Halt> {
        let (folder, temporary) = self.stage(path)?;
        let file = folder.open(&temporary, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL);
        file.map_err(cannot("write", path)).inspect_err(|_| self.unstage())
    }

    pub fn seal(&mut self, path: &Path, file: &File, access: Access) -> Result<(), Halt> {
        let sealed = set_access(file, access.mode, Some(access.owner));
        sealed.and_then(|()| self.unflushed.add(file)).map_err(cannot("write", path))
    }

    pub fn link(&mut self, path: &Path, target: &Path, owner: Option<Owner>) -> Result<(), Halt> {
        let (folder, temporary) = self.stage(path)?;
        let (user, group) = (owner.map(|owner| owner.user.into()), owner.map(|owner| owner.group.into()));
        let mut link = || {
            symlinkat(target, &folder.file, &*temporary)?;
            fchownat(&folder.file, &*temporary, user, group, AtFlags::AT_SYMLINK_NOFOLLOW)?;
            self.unflushed.add(&folder.file)
        };
        link().map_err(cannot("write", path)).inspect_err(|_| self.unstage())
    }

    /// Removes a file or an empty folder, at once.
    pub fn remove(&mut self, path: &Path, how: UnlinkatFlags) -> Result<(), Halt> {
        let (folder, None) = self.tree.reach(fs::parent(path))? else { return Ok(()) };
        let removed = unlinkat(&folder.file, name_of(path), how).map_err(io::Error::from);
        removed.and_then(|()| self.unflushed.add(&folder.file)).map_err(cannot("remove", path))
    }

    /// Gives a staged file the SELinux label of the one that it replaces, so that it never has another.
    pub async fn keep_label(&self, path: &Path) {
        self.labels.copy(path, &path.with_file_name(temporary_name(name_of(path)))).await;
    }

    fn stage(&mut self, path: &Path) -> Result<(Rc<Folder>, OsString), Halt> {
        let folder = self.folders(fs::parent(path), 0o755, None)?;
        let real = folder.path.join(name_of(path));
        if self.staged.iter().any(|staged| staged.as_os_str() == real.as_os_str()) {
            let cause = format!("two entries of the spec both lead to {}", real.display());
            return Err(Halt::failed(cause, "take one of them out"));
        }
        self.staged.push(real);
        let temporary = clear_temporary(&folder, name_of(path));
        Ok((folder, temporary))
    }

    /// Drops the last one staged, so that the rest can be committed without it.
    fn unstage(&mut self) {
        let Some(path) = self.staged.pop() else { return };
        if let Ok((folder, None)) = self.tree.reach(fs::parent(&path)) {
            clear_temporary(&folder, name_of(&path));
        }
    }

    /// Puts all that is staged on the disk. `commit` does so too.
    pub async fn flush(&mut self) -> Result<(), Halt> {
        let unflushed = std::mem::take(&mut self.unflushed);
        if !unflushed.few.is_empty() {
            fs::unblocked(move || unflushed.flush().context("cannot write to the disk")).await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<(), Halt> {
        self.flush().await?;
        self.labels.add(&self.staged)?;
        for path in &self.staged {
            let (folder, name) = (self.tree.reach(fs::parent(path))?.0, name_of(path));
            let renamed = renameat(&folder.file, &*temporary_name(name), &folder.file, name);
            let renamed = renamed.map_err(io::Error::from).and_then(|()| self.unflushed.add(&folder.file));
            renamed.map_err(cannot("write", path))?;
        }
        self.staged.clear();
        self.flush().await?;
        Ok(self.labels.restore().await?)
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        while !self.staged.is_empty() {
            self.unstage();
        }
    }
}

/// In this order, because a change of owner clears the setuid bit.
fn set_access(file: &File, mode: u32, owner: Option<Owner>) -> io::Result<()> {
    if let Some(owner) = owner {
        fchown(file, Some(owner.user), Some(owner.group))?;
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Always the same, so that what a power cut leaves is cleared by the next try.
fn temporary_name(name: &OsStr) -> OsString {
    match name.to_str().filter(|name| name.len() <= 240) {
        Some(name) => format!(".{name}.{UNFINISHED}").into(),
        None => format!(".{}.{UNFINISHED}", Sha256::of(name.as_encoded_bytes())).into(),
    }
}

fn clear_temporary(folder: &Folder, name: &OsStr) -> OsString {
    let temporary = temporary_name(name);
    if unlinkat(&folder.file, &*temporary, UnlinkatFlags::NoRemoveDir) == Err(nix::errno::Errno::EISDIR) {
        let _ = unlinkat(&folder.file, &*temporary, UnlinkatFlags::RemoveDir);
    }
    temporary
}

/// Files and folders with changes that are not on the disk yet.
#[derive(Default)]
struct Unflushed {
    /// By device and inode. Past [`FEW`], only one for each further device is kept.
    few: Vec<((u64, u64), File)>,
    many: bool,
}

impl Unflushed {
    fn add(&mut self, file: &File) -> io::Result<()> {
        let found = file.metadata()?;
        let id = (found.dev(), found.ino());
        if self.few.iter().any(|(known, _)| *known == id) {
            return Ok(());
        }
        self.many |= self.few.len() >= FEW;
        if !self.many || self.few.iter().all(|((device, _), _)| *device != id.0) {
            self.few.push((id, file.try_clone()?));
        }
        Ok(())
    }

    fn flush(self) -> io::Result<()> {
        let mut flushed = Vec::new();
        for ((device, _), file) in self.few {
            if !self.many {
                file.sync_all()?;
            } else if !flushed.contains(&device) {
                syncfs(&file)?;
                flushed.push(device);
            }
        }
        Ok(())
    }
}
