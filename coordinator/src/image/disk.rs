//! A disk image. All is done to a copy beside it, which takes its place once it has been checked.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, Whence, access, lseek};
use tempfile::TempDir;

use super::ext4::Ext4;
use super::partitions::{self, EXT4, Partition, has_at};
use super::qcow2::Qcow2;
use super::system::Init;
use super::{Plan, Target, Tree, workshop_in};
use crate::files::folder_of;

/// Names in the workshop: a link to the person's file, the raw copy, and that as qcow2 again.
const ORIGINAL: &str = "original";
const COPY: &str = "copy";
const PACKED: &str = "packed";

const UNPACK: &str = "unpack it first";
const CONVERT: &str = "convert it first with `qemu-img convert -O raw`";
const OTHER_FORMATS: [(u64, &[u8], &str, &str); 9] = [
    (0, b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (0, b"\x1f\x8b\x08", "compressed with gzip", UNPACK),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (0, b"BZh", "compressed with bzip2", UNPACK),
    (0, b"PK\x03\x04", "a zip archive", UNPACK),
    (0, b"KDMV", "a VMDK image", CONVERT),
    (0, b"vhdxfile", "a VHDX image", CONVERT),
    (64, b"\x7f\x10\xda\xbe", "a VDI image", CONVERT),
    (32769, b"CD001", "an ISO image", "bake an installed system's disk instead"),
];

pub struct Disk {
    path: PathBuf,
    /// Locked against another bake.
    original: File,
    qcow2: Option<Qcow2>,
    root: Ext4,
    workshop: TempDir,
}

impl Disk {
    pub fn open(path: &Path, partition: Option<u32>) -> Result<Self> {
        let path = path.canonicalize()?;
        let kind = path.metadata()?.file_type();
        ensure!(!kind.is_dir(), "it is a folder, which goes with --root");
        ensure!(
            !kind.is_block_device(),
            "it is a device; bake a file and write that to it, or mount it and use --root"
        );
        ensure!(kind.is_file(), "it is no regular file");
        let original = File::open(&path)?;
        access(&path, AccessFlags::W_OK).context("it is not writable")?;
        if let Err(fs::TryLockError::WouldBlock) = original.try_lock() {
            bail!("another program has locked it");
        }
        if let Some((.., what, fix)) =
            OTHER_FORMATS.iter().find(|(at, magic, ..)| has_at(&original, *at, magic))
        {
            bail!("it is {what}; {fix}");
        }

        let workshop = workshop_in(folder_of(&path))?;
        symlink(&path, workshop.path().join(ORIGINAL))
            .with_context(|| format!("cannot make a link in {}", folder_of(&path).display()))?;
        let qcow2 = has_at(&original, 0, b"QFI\xfb")
            .then(|| Qcow2::unpack(workshop.path(), ORIGINAL, COPY))
            .transpose()?;
        let root = find_root(workshop.path(), if qcow2.is_some() { COPY } else { ORIGINAL }, partition)?;
        refuse_other_mounts(&root)?;
        Ok(Self { path, original, qcow2, root, workshop })
    }
}

fn find_root(workshop: &Path, file: &'static str, chosen: Option<u32>) -> Result<Ext4> {
    let all = partitions::read(&File::open(workshop.join(file))?)?;
    let describe = |partition: &Partition| {
        let kind = partition.kind.unwrap_or("no known file system");
        partition.number.map_or_else(|| kind.to_owned(), |number| format!("{kind} in partition {number}"))
    };
    let holds = all.iter().map(describe).collect::<Vec<_>>().join(", ");
    let candidates: Vec<_> =
        all.iter().filter(|partition| chosen.is_none() || partition.number == chosen).collect();
    ensure!(!candidates.is_empty(), "it has no such partition; it holds {holds}");
    let mut roots = Vec::new();
    for partition in candidates.into_iter().filter(|partition| partition.kind == Some(EXT4)) {
        let system = Ext4::open(workshop, file, *partition)?;
        if (&system as &dyn Tree).has_folder("/etc")? && Init::detect(&system)?.is_some() {
            roots.push(system);
        }
    }
    if roots.len() > 1 {
        let each: Vec<_> = roots.iter().map(|root| describe(&root.partition)).collect();
        bail!("it has several systems ({}); choose one with --partition", each.join(", "));
    }
    roots.pop().with_context(|| {
        format!(
            "found no ext4 root with systemd or OpenRC; it holds {holds}. For another file system, mount it and use --root"
        )
    })
}

/// What is written below a mount point would be hidden at boot.
fn refuse_other_mounts(root: &dyn Tree) -> Result<()> {
    let fstab = root.text("/etc/fstab")?;
    let entries = fstab.lines().filter(|line| !line.trim_start().starts_with('#'));
    for mount in entries.filter_map(|line| line.split_whitespace().nth(1)) {
        ensure!(
            !["/etc", "/var", "/var/lib", muster_common::image::STATE].contains(&mount.trim_end_matches('/')),
            "its {mount} is a file system of its own; mount them all and use --root"
        );
    }
    Ok(())
}

impl Target for Disk {
    fn tree(&self) -> &dyn Tree {
        &self.root
    }

    fn workshop(&mut self) -> Result<&Path> {
        Ok(self.workshop.path())
    }

    fn check_fit(&self, plan: &Plan) -> Result<()> {
        self.root.check_fit(plan)
    }

    fn prepare(&mut self, plan: &Plan) -> Result<()> {
        let workshop = self.workshop.path();
        if self.qcow2.is_none() {
            copy_sparsely(&self.original, &workshop.join(COPY)).with_context(|| {
                format!("cannot make a copy to work on in {}", folder_of(&self.path).display())
            })?;
        }
        self.root.carry_out(plan, COPY)?;
        self.qcow2.iter().try_for_each(|qcow2| qcow2.pack(workshop, COPY, PACKED))
    }

    fn commit(&mut self, _: &Plan) -> Result<()> {
        let result = self.workshop.path().join(if self.qcow2.is_some() { PACKED } else { COPY });
        let (file, before) = (File::open(&result)?, self.original.metadata()?);
        // It holds the token now, so others may not read it, nor a group that it did not have.
        let same_owner = fchown(&file, Some(before.uid()), Some(before.gid())).is_ok();
        let _ = file
            .set_permissions(Permissions::from_mode(before.mode() & if same_owner { 0o770 } else { 0o700 }));
        file.sync_all()?;
        fs::rename(result, &self.path)?;
        let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// Holes stay holes, and a file system that can share blocks does.
fn copy_sparsely(mut from: &File, to: &Path) -> io::Result<()> {
    let mut copy = File::create_new(to)?;
    copy.set_len(from.metadata()?.len())?;
    let mut end = 0;
    loop {
        let start = match lseek(from, end, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(()),
            found => found?,
        };
        end = lseek(from, start, Whence::SeekHole)?;
        from.seek(SeekFrom::Start(start as u64))?;
        copy.seek(SeekFrom::Start(start as u64))?;
        io::copy(&mut from.take((end - start) as u64), &mut copy)?;
    }
}
