//! An ext4 file system inside a file, read and written through debugfs: no mount, and no need for root.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use muster_common::digest::Sha256;
use muster_common::text::printable;

use super::partitions::{Partition, number_at};
use super::tool::{DEBUGFS, E2FSCK, excerpt};
use super::tree::{Entry, split};
use super::{Plan, Tree, megabytes};

const ROOT_INODE: u32 = 2;
const NEEDS_RECOVERY: u64 = 0x4;
const WIDE_COUNTS: u64 = 0x80;
const INLINE_DATA: u64 = 0x8000;
/// For folders and block maps.
const SLACK: u64 = 1 << 20;

pub struct Ext4 {
    workshop: PathBuf,
    /// The file's name in the workshop.
    file: &'static str,
    pub partition: Partition,
    block_size: u64,
    features: u64,
    free: u64,
    folders: RefCell<BTreeMap<u32, Rc<BTreeMap<String, Inode>>>>,
}

#[derive(Clone, Copy)]
struct Inode {
    number: u32,
    mode: u32,
    size: u64,
}

impl Inode {
    fn kind(self) -> u32 {
        self.mode >> 12
    }
}

const FOLDER: u32 = 0o04;
const FILE: u32 = 0o10;
const LINK: u32 = 0o12;

impl Ext4 {
    pub fn open(workshop: &Path, file: &'static str, partition: Partition) -> Result<Self> {
        let disk = File::open(workshop.join(file))?;
        let field = |at: u64| number_at(&disk, partition.offset + 1024 + at, 4);
        let (block_size, features) = (1024 << field(0x18).min(6), field(0x60));
        let bytes = |low: u64, high: u64| {
            let high = if features & WIDE_COUNTS == 0 { 0 } else { field(high) };
            (high << 32 | field(low)).saturating_mul(block_size)
        };
        ensure!(
            bytes(0x04, 0x150) <= partition.length,
            "its file system is larger than its place; is it cut short?"
        );
        let (workshop, free) = (workshop.to_owned(), bytes(0x0c, 0x158));
        Ok(Self { workshop, file, partition, block_size, features, free, folders: RefCell::default() })
    }

    pub fn check_fit(&self, plan: &Plan) -> Result<()> {
        ensure!(
            self.features & NEEDS_RECOVERY == 0,
            "its file system is in use, or was not shut down; unmount it, or boot it and power it off, or run e2fsck on it"
        );
        let added: u64 = plan.files.iter().map(|file| file.size.next_multiple_of(self.block_size)).sum();
        // `install` copies the agent.
        let programs: u64 =
            plan.files.iter().filter(|file| file.mode & 0o100 != 0).map(|file| file.size).sum();
        let room = plan.removals.iter().fold(self.free, |room, removal| room.saturating_add(removal.size));
        let needed = added + programs + SLACK;
        ensure!(
            needed <= room,
            "its root file system has room for {} and this needs {}; grow the image, its partition and its file system first",
            megabytes(room),
            megabytes(needed)
        );
        Ok(())
    }

    /// Changes `copy`, which is a copy of this one's file, and checks the result.
    pub fn carry_out(&self, plan: &Plan, copy: &'static str) -> Result<()> {
        let changed = Self::open(&self.workshop, copy, self.partition)?;
        changed.check().context("its file system has errors; repair it with e2fsck first")?;
        fs::write(self.workshop.join("commands"), self.commands(plan)?)?;
        changed.debugfs(&["-w", "-f", "commands"])?;
        changed.check().context("debugfs has left errors in the copy that it worked on")?;
        for file in &plan.files {
            ensure!(
                changed.digest(&file.path)? == file.sha256,
                "{} reads back wrong from the copy",
                file.path
            );
        }
        Ok(())
    }

    fn commands(&self, plan: &Plan) -> Result<String> {
        let mut lines = Vec::new();
        let attributes = |path: &str, mode: u32| {
            [format!("sif {path} mode 0{mode:o}"), format!("sif {path} uid 0"), format!("sif {path} gid 0")]
        };
        for (path, mode) in &plan.folders {
            let path = quoted(path)?;
            lines.push(format!("mkdir {path}"));
            lines.extend(attributes(&path, FOLDER << 12 | mode));
        }
        for removal in &plan.removals {
            let path = quoted(&removal.path)?;
            // Freed blocks keep their bytes, for anyone who has the image.
            if removal.secret && self.features & INLINE_DATA == 0 {
                let blocks = 0..removal.size.min(SLACK).div_ceil(self.block_size);
                lines.extend(blocks.map(|block| format!("zap_block -f {path} {block}")));
            }
            lines.push(format!("rm {path}"));
        }
        for file in &plan.files {
            // An older `write` takes no path.
            let (folder, name) = split(&file.path);
            lines.push(format!("cd {}", quoted(&format!("{folder}/."))?));
            lines.push(format!("write {} {}", file.source(Path::new(".")).display(), quoted(name)?));
            lines.extend(attributes(&quoted(&file.path)?, FILE << 12 | file.mode));
        }
        for (path, target) in &plan.links {
            lines.push(format!("symlink {} {}", quoted(path)?, quoted(target)?));
        }
        Ok(lines.join("\n") + "\n")
    }

    fn device(&self) -> String {
        format!("{}?offset={}", self.file, self.partition.offset)
    }

    fn check(&self) -> Result<()> {
        let output = E2FSCK.output(&self.workshop, &["-f", "-n", &self.device()])?;
        ensure!(output.status.success(), "{}", excerpt(&[output.stderr, output.stdout].concat()));
        Ok(())
    }

    /// debugfs exits with 0 whatever happens, but writes nothing to stderr but its version and errors.
    fn debugfs(&self, arguments: &[&str]) -> Result<String> {
        let output = DEBUGFS.output(&self.workshop, &[arguments, &[&self.device()]].concat())?;
        let complaints = output.stderr.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
        if !output.status.success() || !complaints.trim_ascii().is_empty() {
            bail!("debugfs failed: {}", excerpt(&output.stderr));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Has `take` read a file's content, as far as it likes.
    fn stream<T>(&self, path: &str, take: impl FnOnce(&mut dyn Read) -> std::io::Result<T>) -> Result<T> {
        let inode = self.inode(path)?.with_context(|| format!("it has no {}", printable(path, 200)))?;
        let mut command = DEBUGFS.command(&self.workshop)?;
        command.args(["-R", &format!("cat <{}>", inode.number), &self.device()]);
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().context("cannot run debugfs")?;
        let taken = take(&mut child.stdout.take().context("debugfs has no output")?);
        let _ = child.kill();
        child.wait()?;
        Ok(taken?)
    }

    fn digest(&self, file: &str) -> Result<Sha256> {
        self.stream(file, |content| crate::files::digest_of(content))
    }

    fn inode(&self, path: &str) -> Result<Option<Inode>> {
        if path.is_empty() {
            return Ok(Some(Inode { number: ROOT_INODE, mode: FOLDER << 12, size: 0 }));
        }
        let (folder, name) = split(path);
        Ok(self.children(folder)?.get(name).copied())
    }

    fn children(&self, folder: &str) -> Result<Rc<BTreeMap<String, Inode>>> {
        let Some(Inode { number, .. }) = self.inode(folder)?.filter(|inode| inode.kind() == FOLDER) else {
            return Ok(Rc::default());
        };
        if let Some(known) = self.folders.borrow().get(&number) {
            return Ok(known.clone());
        }
        let listing = self.debugfs(&["-R", &format!("ls -p <{number}>")])?;
        let children = Rc::new(listing.lines().filter_map(parse_entry).collect::<BTreeMap<_, _>>());
        self.folders.borrow_mut().insert(number, children.clone());
        Ok(children)
    }

    fn link_target(&self, path: &str, inode: Inode) -> Result<String> {
        let status = self.debugfs(&["-R", &format!("stat <{}>", inode.number)])?;
        // A short target is kept in the inode, where `cat` does not find it.
        match status.split_once("\nFast link dest: \"").and_then(|(_, rest)| rest.rsplit_once('"')) {
            Some((target, _)) => Ok(target.to_owned()),
            None => Ok(String::from_utf8_lossy(&self.read(path, inode.size.min(4096))?).into_owned()),
        }
    }
}

impl Tree for Ext4 {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let Some(inode) = self.inode(path)? else { return Ok(None) };
        Ok(Some(match inode.kind() {
            FOLDER => Entry::Folder,
            FILE => Entry::File { size: inode.size },
            LINK => Entry::Link(self.link_target(path, inode)?),
            _ => Entry::Other,
        }))
    }

    fn names(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.children(folder)?.keys().cloned().collect())
    }

    fn read(&self, file: &str, limit: u64) -> Result<Vec<u8>> {
        self.stream(file, |content| {
            let mut bytes = Vec::new();
            content.take(limit).read_to_end(&mut bytes).map(|_| bytes)
        })
    }
}

/// `/inode/mode/uid/gid/name/size/`, where a folder has no size and a free slot the inode 0.
fn parse_entry(line: &str) -> Option<(String, Inode)> {
    let ["", number, mode, _, _, name, size, ""] = line.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let inode = Inode {
        number: number.parse().ok()?,
        mode: u32::from_str_radix(mode, 8).ok()?,
        size: size.parse().unwrap_or(0),
    };
    (inode.number != 0 && name != "." && name != "..").then(|| (name.to_owned(), inode))
}

/// The image's links have a say in a path, and debugfs would take the rest of a broken line as a command.
fn quoted(path: &str) -> Result<String> {
    let plain = path.len() <= 500
        && !path.contains(|c: char| c.is_control() || c == '"' || c == char::REPLACEMENT_CHARACTER);
    ensure!(plain, "a link in it leads to `{}`, which debugfs cannot be given", printable(path, 200));
    Ok(format!("\"{path}\""))
}
