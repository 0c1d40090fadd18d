//! Deleting files without ever deleting one on a data volume, or one of the operator's.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use muster_common::distro::Distro;

use crate::distro::{Layout, aside, foreign};
use crate::system::{Root, fs, mounts};

/// What a distro keeps in its data folder. All else there is taken to be the operator's.
fn state_names(distro: Distro) -> &'static [&'static str] {
    match distro {
        Distro::K0s => &[
            fs::DOWNLOADS,
            "bin",
            "containerd",
            "db",
            "etcd",
            "helmhome",
            "konnectivity.conf",
            "kubelet",
            "kubelet-bootstrap.conf",
            "kubelet-config.yaml",
            "kubelet.conf",
            "manifests",
            "pki",
            "worker-profile.yaml",
        ],
        Distro::K3s => {
            &[fs::DOWNLOADS, "agent", "agent/containerd", "data", "server", "server/db", "server/db/etcd"]
        }
    }
}

pub struct Sweep<'a> {
    root: &'a Root,
    /// A line for each thing that stays, and why.
    pub left: Vec<String>,
}

impl<'a> Sweep<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, left: Vec::new() }
    }

    pub fn leave(&mut self, path: &Path, what: &str) {
        let shown = Path::new("/").join(path.strip_prefix(self.root.at("/")).unwrap_or(path));
        let line = format!("Left {}, {what}.", shown.display());
        if !self.left.contains(&line) {
            self.left.push(line);
        }
    }

    fn mount_points(&self) -> Result<Vec<PathBuf>> {
        Ok(mounts::read(self.root)?.iter().map(|mount| self.root.at(&mount.point)).collect())
    }

    /// Follows no link, and enters no mount.
    pub fn delete(&mut self, path: &Path, is_kept: &dyn Fn(&Path) -> bool) -> Result<()> {
        // The mount table has no links in its paths.
        let Ok(folder) = fs::parent(path).canonicalize() else { return Ok(()) };
        if is_kept(path) {
            return Ok(());
        }
        let path = folder.join(path.file_name().unwrap_or_default());
        self.delete_below(&path, &self.mount_points()?, is_kept)
    }

    fn delete_below(
        &mut self,
        path: &Path,
        points: &[PathBuf],
        is_kept: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let removed = if points.iter().any(|point| point == path) {
            self.leave(path, "which is mounted");
            Ok(())
        } else if is_kept(path) || path.symlink_metadata().is_err() {
            Ok(())
        } else if fs::is_real_folder(path) {
            fs::list(path)?.iter().try_for_each(|entry| self.delete_below(entry, points, is_kept))?;
            std::fs::remove_dir(path)
        } else {
            std::fs::remove_file(path)
        };
        match removed {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", path.display())),
        }
    }

    /// `volumes` are the spec's. Any other mount counts as one too, unless it holds all of /var/lib.
    pub fn distro_state(&mut self, distro: Distro, has_run: bool, volumes: &[String]) -> Result<()> {
        let (root, layout, points) = (self.root, Layout::of(distro), self.mount_points()?);
        let resolved = |path: &str| root.at(path).canonicalize().unwrap_or_else(|_| root.at(path));
        let (system, data) = (resolved("/var/lib"), resolved(layout.data));
        let is_volume = |point: &&PathBuf| {
            !system.starts_with(point) || volumes.iter().any(|volume| resolved(volume) == **point)
        };
        let (images, aside) = (data.join(layout.images), data.join(aside::FOLDER));
        // What was set aside is laid out as the data folder is.
        let is_foreign = |path: &Path| {
            let is_top = fs::parent(path) == data || fs::parent(fs::parent(path)) == aside;
            let is_state = state_names(distro).iter().any(|name| path.ends_with(name));
            is_top && !is_state && path != aside && path != images
        };
        let is_kept = |path: &Path| {
            let is_own = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"muster-"));
            is_foreign(path) || (fs::parent(path) == images && !is_own)
        };
        let mut state: Vec<PathBuf> = state_names(distro).iter().map(|name| data.join(name)).collect();
        // Where this distro has not run, another Kubernetes may be what filled them.
        let others = layout.other_state.iter().filter(|_| has_run).map(|folder| resolved(folder));
        let folders: Vec<PathBuf> =
            [data.clone()].into_iter().chain(others).filter(|it| it.is_dir()).collect();
        state.extend(folders.iter().filter(|folder| **folder != data).cloned());

        for folder in &folders {
            let own_volume = points.iter().filter(is_volume).any(|point| folder.starts_with(point));
            if own_volume {
                let top =
                    fs::list(folder)?.into_iter().filter(|path| *folder != data || state.contains(path));
                self.set_aside(folder, top.collect(), &points, &images)?;
            } else {
                self.delete_below(folder, &points, &is_kept)?;
            }
        }
        // State on a volume of its own would be taken for another installation's, or be run again.
        for point in points.iter().filter(|point| state.contains(point) && !folders.contains(point)) {
            self.set_aside(point, fs::list(point)?, &points, &images)?;
        }
        for folder in fs::list(&aside)?.into_iter().filter(|it| fs::is_real_folder(it)).chain([data.clone()])
        {
            for path in
                fs::list(&folder)?.into_iter().filter(|path| is_foreign(path) && !points.contains(path))
            {
                if layout.storage.is_some_and(|name| path.ends_with(name)) {
                    self.leave(&path, "which holds the local-path volumes");
                } else if !aside::is_no_state(&path) {
                    self.leave(&path, "which is not known to be the distro's");
                }
            }
        }
        if !fs::list(&images)?.is_empty() {
            self.leave(&images, "which holds archives of images");
        }
        if fs::first_file(&data, &|path| path == images || aside::is_no_state(path))?.is_some() {
            let note = b"muster-agent reset left what is beside this folder. It is no distro's state.\n";
            fs::ensure(&data.join(foreign::LEFT_BY_RESET), note, 0o644)?;
        }
        // The deletions must be on disk before the record of whose files they were is gone.
        nix::unistd::syncfs(std::fs::File::open(&system)?).context("cannot write to the disk")
    }

    /// Renames `paths` within the volume that holds `folder`.
    fn set_aside(
        &mut self,
        folder: &Path,
        paths: Vec<PathBuf>,
        points: &[PathBuf],
        images: &Path,
    ) -> Result<()> {
        let aside = folder.join(aside::FOLDER);
        let mut numbered = (1..).map(|number| aside.join(format!("reset-{number}")));
        let destination = numbered.find(|path| !path.exists()).expect("the numbers do not run out");
        let mut waiting = paths;
        while let Some(path) = waiting.pop() {
            if points.contains(&path) {
                self.leave(&path, "which is mounted");
            } else if aside::is_no_state(&path) || path == images {
            } else if fs::is_real_folder(&path)
                && (images.starts_with(&path) || points.iter().any(|point| point.starts_with(&path)))
            {
                waiting.extend(fs::list(&path)?);
            } else {
                let target = destination.join(path.strip_prefix(folder)?);
                fs::create_folders(fs::parent(&target), 0o700)?;
                fs::rename(&path, &target).with_context(|| format!("cannot move {}", path.display()))?;
            }
        }
        if aside.exists() {
            let what = "since nothing is deleted on a volume: it is the distro's state, and may hold the cluster's keys";
            self.leave(&aside, what);
        }
        Ok(())
    }
}
