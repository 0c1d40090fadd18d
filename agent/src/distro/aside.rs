//! Moving a distro's state out of its sight. Nothing is deleted.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Layout;
use crate::system::{Root, fs, mounts};

/// Inside the folder that it serves, because that may be a mount point and renames cannot cross one.
pub const FOLDER: &str = muster_common::image::ASIDE;

pub fn is_no_state(path: &Path) -> bool {
    path.ends_with(FOLDER) || path.ends_with("lost+found")
}

/// Moves all but the image bundles and pods' volumes into a new folder called `label`.
pub fn set_aside(root: &Root, layout: &Layout, label: &str) -> Result<()> {
    let mount_points = mounts::read(root)?.iter().map(|mount| root.at(&mount.point)).collect();
    let kept = [layout.images].into_iter().chain(layout.storage).map(|name| root.at(layout.in_data(name)));
    let mover =
        Mover { mount_points, kept: kept.map(|path| path.canonicalize().unwrap_or(path)).collect(), label };
    for folder in layout.state_folders().filter_map(|folder| root.at(folder).canonicalize().ok()) {
        mover.empty(&folder, &mover.destination(&folder))?;
    }
    Ok(())
}

struct Mover<'a> {
    mount_points: Vec<PathBuf>,
    kept: Vec<PathBuf>,
    label: &'a str,
}

impl Mover<'_> {
    /// One that does not exist yet, so that no rename replaces what was set aside before.
    fn destination(&self, top: &Path) -> PathBuf {
        let mut numbered = (1..).map(|number| top.join(FOLDER).join(format!("{}-{number}", self.label)));
        numbered.find(|folder| !folder.exists()).expect("the numbers do not run out")
    }

    fn empty(&self, folder: &Path, destination: &Path) -> Result<()> {
        for path in
            fs::list(folder)?.into_iter().filter(|path| !is_no_state(path) && !self.kept.contains(path))
        {
            let target = destination.join(path.file_name().unwrap_or_default());
            let mut fixed = self.mount_points.iter().chain(&self.kept);
            if self.mount_points.contains(&path) {
                if path.is_dir() {
                    self.empty(&path, &self.destination(&path))?;
                }
            } else if fs::is_real_folder(&path) && fixed.any(|fixed| fixed.starts_with(&path)) {
                self.empty(&path, &target)?;
            } else {
                fs::create_folders(destination, 0o700)?;
                fs::rename(&path, &target)
                    .with_context(|| format!("cannot move {} to {}", path.display(), target.display()))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use muster_common::distro::Distro;

    use super::*;
    use crate::testing::Machine;

    #[test]
    fn stays_on_each_mount_keeps_images_and_overwrites_nothing() {
        let machine = Machine::bare();
        let layout = Layout::of(Distro::K3s);
        machine
            .write("/proc/self/mountinfo", "1 0 8:1 / /var/lib/rancher/k3s/server/db rw - ext4 /dev/b rw\n");
        for file in [
            "server/token",
            "server/db/etcd/name",
            "agent/images/a.tar",
            "storage/pvc/a",
            "agent/kubelet.kubeconfig",
        ] {
            machine.write(&layout.in_data(file), "first");
        }
        set_aside(&machine.root, layout, "old").unwrap();
        machine.write(&layout.in_data("server/token"), "second");
        set_aside(&machine.root, layout, "old").unwrap();
        for (file, text) in [
            ("agent/images/a.tar", "first"),
            ("storage/pvc/a", "first"),
            (".muster-aside/old-1/agent/kubelet.kubeconfig", "first"),
            (".muster-aside/old-1/server/token", "first"),
            (".muster-aside/old-2/server/token", "second"),
            ("server/db/.muster-aside/old-1/etcd/name", "first"),
            ("server/token", ""),
            ("server/db/etcd/name", ""),
        ] {
            assert_eq!(machine.root.text(layout.in_data(file)), text, "{file}");
        }
    }
}
