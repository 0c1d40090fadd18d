//! Reaching a path one open folder at a time, so that no user can redirect root with a symbolic link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::libc;
use nix::sys::stat::{Mode, fstatat};
use nix::sys::statvfs::{FsFlags, fstatvfs};

use crate::halt::Halt;
use crate::system::Root;
use crate::system::fs::{self, Owner};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access {
    pub owner: Owner,
    pub mode: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link(PathBuf),
    /// A device, pipe or socket.
    Special,
}

/// What has a name in a folder.
#[derive(Debug, Clone)]
pub struct Found {
    pub kind: Kind,
    pub access: Access,
    pub size: u64,
    pub inode: u64,
}

pub struct Folder {
    pub file: File,
    /// On the node, with no link in it.
    pub path: PathBuf,
    pub owner: u32,
    /// Nobody but root can have moved it, or anything of root's in it.
    guarded: bool,
}

impl Folder {
    fn new(file: File, path: PathBuf, parent_is_guarded: bool) -> io::Result<Self> {
        let found = file.metadata()?;
        let shared = found.mode() & 0o002 != 0 || (found.mode() & 0o020 != 0 && found.gid() != 0);
        let sticky = found.mode() & 0o1000 != 0;
        let guarded = parent_is_guarded && is_trusted(found.uid()) && (!shared || sticky);
        Ok(Self { file, path, owner: found.uid(), guarded })
    }

    pub fn find(&self, name: &OsStr) -> io::Result<Option<Found>> {
        let stat = match fstatat(&self.file, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => return Ok(None),
            stat => stat?,
        };
        let kind = match stat.st_mode & libc::S_IFMT {
            libc::S_IFREG => Kind::File,
            libc::S_IFDIR => Kind::Folder,
            libc::S_IFLNK => Kind::Link(readlinkat(&self.file, name)?.into()),
            _ => Kind::Special,
        };
        let access =
            Access { owner: Owner { user: stat.st_uid, group: stat.st_gid }, mode: stat.st_mode & 0o7777 };
        let (size, inode) = (stat.st_size.cast_unsigned(), stat.st_ino);
        Ok(Some(Found { kind, access, size, inode }))
    }

    /// Follows no link, and waits for no pipe.
    pub fn open(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        Ok(openat(&self.file, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
    }
}

fn is_trusted(user: u32) -> bool {
    user == 0 || user == nix::unistd::geteuid().as_raw()
}

pub struct Tree<'a> {
    root: &'a Root,
    /// Files come sorted, so most are in the folder of the one before.
    last: Option<(PathBuf, Rc<Folder>)>,
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, last: None }
    }

    /// The folder; or else the deepest one on the way to it, and the name that this lacks.
    pub fn reach(&mut self, path: &Path) -> Result<(Rc<Folder>, Option<OsString>), Halt> {
        if let Some((_, folder)) = self.last.as_ref().filter(|(last, _)| last == path) {
            return Ok((folder.clone(), None));
        }
        let top = File::open(self.root.at("/")).and_then(|file| Folder::new(file, "/".into(), true));
        let mut way = vec![Rc::new(top.map_err(cannot("open", path))?)];
        let mut ahead: Vec<OsString> = path.iter().rev().map(OsStr::to_owned).collect();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            let folder = way[way.len() - 1].clone();
            let place = folder.path.join(&name);
            match name.as_encoded_bytes() {
                b"/" => way.truncate(1),
                b".." => way.truncate((way.len() - 1).max(1)),
                b"." => {}
                _ => match folder.find(&name).map_err(cannot("open", &place))? {
                    None => return Ok((folder, Some(name))),
                    Some(Found { kind: Kind::Folder, .. }) => {
                        let file = folder.open(&name, OFlag::O_DIRECTORY);
                        let next = file.and_then(|file| Folder::new(file, place.clone(), folder.guarded));
                        way.push(Rc::new(next.map_err(cannot("open", &place))?));
                    }
                    Some(Found { kind: Kind::Link(target), access, .. }) => {
                        links += 1;
                        if !folder.guarded || !is_trusted(access.owner.user) {
                            return Err(untrusted_link(&place));
                        } else if links > MOST_LINKS {
                            return Err(cannot("open", path)(Errno::ELOOP.into()));
                        }
                        ahead.extend(target.iter().rev().map(OsStr::to_owned));
                    }
                    Some(_) => return Err(in_the_way("a file", &place, "a folder")),
                },
            }
        }
        let folder = way[way.len() - 1].clone();
        self.last = Some((path.to_owned(), folder.clone()));
        Ok((folder, None))
    }

    /// What is at `path`, which is not followed if it is a link itself.
    pub fn find(&mut self, path: &Path) -> Result<Option<Found>, Halt> {
        match self.reach(fs::parent(path))? {
            (folder, None) => folder.find(name_of(path)).map_err(cannot("read", path)),
            _ => Ok(None),
        }
    }

    /// For a file that [`Self::find`] has found.
    pub fn open(&mut self, path: &Path) -> Result<File, Halt> {
        match self.reach(fs::parent(path))? {
            (folder, None) => folder.open(name_of(path), OFlag::O_RDONLY),
            _ => Err(Errno::ENOENT.into()),
        }
        .map_err(cannot("read", path))
    }

    /// Reads at most one byte more than `size`, should the file have grown.
    pub fn read(&mut self, path: &Path, size: u64) -> Result<Vec<u8>, Halt> {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        self.open(path)?.take(size + 1).read_to_end(&mut bytes).map_err(cannot("read", path))?;
        Ok(bytes)
    }

    /// Finds a read-only file system before anything is written, and so in a dry run too.
    pub fn check_writable(&mut self, folder: &Path, path: &Path) -> Result<(), Halt> {
        match fstatvfs(&self.reach(folder)?.0.file) {
            Ok(found) if found.flags().contains(FsFlags::ST_RDONLY) => {
                Err(cannot("write", path)(Errno::EROFS.into()))
            }
            _ => Ok(()),
        }
    }
}

pub fn name_of(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}

pub fn untrusted_link(path: &Path) -> Halt {
    Halt::failed(
        format!("{} is a symbolic link that a user other than root could have placed", path.display()),
        "remove the link, or name the real place in the spec",
    )
}

pub fn in_the_way(found: &str, path: &Path, wanted: &str) -> Halt {
    Halt::failed(
        format!("{} is {found}, where {wanted} should be", path.display()),
        "move it away on the node, or correct the path in the spec",
    )
}

pub fn cannot(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Halt {
    move |error| {
        let fix = match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::EROFS) => "choose a place that is writable on this host, such as /etc, /opt or /var",
            Some(Errno::ENOSPC | Errno::EDQUOT) => "make room on that file system",
            Some(Errno::EBUSY) => "something is mounted there; unmount it, or choose another path",
            Some(Errno::EACCES | Errno::EPERM) => "run as root, and check that `lsattr` shows no `i` on it",
            _ => "correct this on the node or in the spec",
        };
        Halt::failed(format!("cannot {verb} {}: {error}", path.display()), fix)
    }
}
