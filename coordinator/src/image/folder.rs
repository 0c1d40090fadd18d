//! A root file system in a folder of this machine.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::plan::NewFile;
use super::tree::{Entry, split};
use super::{Plan, Target, Tree, workshop_in};

pub struct Folder {
    root: PathBuf,
    workshop: Option<TempDir>,
}

/// What has been done, and so what a failure takes back.
enum Deed {
    MadeFolder(PathBuf),
    Made(PathBuf),
    SetAside { path: PathBuf, aside: PathBuf },
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let (found, own) = (root.metadata()?, fs::metadata("/")?);
        ensure!(found.is_dir(), "it is no folder; a disk image goes with --image");
        ensure!(
            (found.dev(), found.ino()) != (own.dev(), own.ino()),
            "it is the root of this running machine; for that, see `muster-agent prepare-image`"
        );
        Ok(Self { root: root.to_owned(), workshop: None })
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn carry_out(&self, plan: &Plan, workshop: &Path, deeds: &mut Vec<Deed>) -> Result<()> {
        let cannot = |verb: &str, path: &str| format!("cannot {verb} {}", self.at(path).display());
        for (path, mode) in &plan.folders {
            DirBuilder::new().mode(*mode).create(self.at(path)).with_context(|| cannot("create", path))?;
            deeds.push(Deed::MadeFolder(self.at(path)));
            fs::set_permissions(self.at(path), Permissions::from_mode(*mode))?;
        }
        for path in plan.removals.iter().map(|removal| &removal.path) {
            let (folder, name) = split(path);
            let aside = self.at(&format!("{folder}/.{name}.muster-old"));
            fs::rename(self.at(path), &aside).with_context(|| cannot("remove", path))?;
            deeds.push(Deed::SetAside { path: self.at(path), aside });
        }
        for file in &plan.files {
            self.put(file, workshop, deeds).with_context(|| cannot("write", &file.path))?;
        }
        for (path, target) in &plan.links {
            symlink(target, self.at(path)).with_context(|| cannot("link", path))?;
            deeds.push(Deed::Made(self.at(path)));
        }
        Ok(())
    }

    fn put(&self, file: &NewFile, workshop: &Path, deeds: &mut Vec<Deed>) -> io::Result<()> {
        let path = self.at(&file.path);
        // A new file follows no link, and changes no other name of an old one.
        let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        deeds.push(Deed::Made(path));
        io::copy(&mut File::open(file.source(workshop))?, &mut new)?;
        new.set_permissions(Permissions::from_mode(file.mode))?;
        new.sync_all()
    }
}

impl Tree for Folder {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let path = self.at(path);
        let look = || -> Result<_> {
            Ok(Some(match path.symlink_metadata() {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Ok(None);
                }
                Err(error) => return Err(error.into()),
                Ok(found) if found.is_dir() => Entry::Folder,
                Ok(found) if found.is_file() => Entry::File { size: found.len() },
                Ok(found) if found.is_symlink() => {
                    Entry::Link(path.read_link()?.to_str().context("its target is not UTF-8")?.to_owned())
                }
                Ok(_) => Entry::Other,
            }))
        };
        look().with_context(|| format!("cannot read {}", path.display()))
    }

    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names: io::Result<_> =
            fs::read_dir(self.at(folder)).and_then(|entries| entries.map(name).collect());
        names.with_context(|| format!("cannot list {}", self.at(folder).display()))
    }

    fn read(&self, file: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = File::open(self.at(file)).and_then(|file| file.take(limit).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read {}", self.at(file).display())).map(|_| bytes)
    }
}

impl Target for Folder {
    fn tree(&self) -> &dyn Tree {
        self
    }

    fn workshop(&mut self) -> Result<&Path> {
        let workshop = self.workshop.take().map_or_else(|| workshop_in(&self.root), Ok)?;
        Ok(self.workshop.insert(workshop).path())
    }

    fn commit(&mut self, plan: &Plan) -> Result<()> {
        let (workshop, mut deeds) = (self.workshop()?.to_owned(), Vec::new());
        let outcome = self.carry_out(plan, &workshop, &mut deeds);
        for deed in deeds.into_iter().rev() {
            let (path, settled) = match (deed, outcome.is_ok()) {
                (Deed::SetAside { aside, .. }, true) => (aside.clone(), fs::remove_file(aside)),
                (_, true) => continue,
                (Deed::SetAside { path, aside }, false) => (aside.clone(), fs::rename(aside, path)),
                (Deed::Made(path), false) => (path.clone(), fs::remove_file(path)),
                (Deed::MadeFolder(path), false) => (path.clone(), fs::remove_dir(path)),
            };
            if let Err(error) = settled {
                eprintln!("warning: {} is left over: {error}", path.display());
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use muster_common::digest::Sha256;

    use super::*;
    use crate::image::plan::Removal;

    #[test]
    fn a_failure_halfway_is_taken_back() {
        let root = TempDir::new().unwrap();
        fs::write(root.path().join("old"), "mine").unwrap();
        let mut folder = Folder::open(root.path()).unwrap();
        let file =
            |path: &str, text| NewFile { path: path.into(), mode: 0o600, size: 3, sha256: Sha256::of(text) };
        let plan = Plan {
            folders: vec![("/new".into(), 0o755)],
            removals: vec![Removal { path: "/old".into(), size: 4, secret: false }],
            files: vec![file("/old", "new"), file("/new/file", "never downloaded")],
            ..Plan::default()
        };
        fs::write(plan.files[0].source(folder.workshop().unwrap()), "new").unwrap();

        assert!(folder.commit(&plan).unwrap_err().to_string().ends_with("/new/file"));
        drop(folder);
        assert_eq!(Folder::open(root.path()).unwrap().names("").unwrap(), ["old"]);
        assert_eq!(fs::read_to_string(root.path().join("old")).unwrap(), "mine");
    }
}
