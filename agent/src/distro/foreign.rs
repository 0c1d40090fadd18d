//! Noticing a k3s or k0s that muster did not install.

use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_common::distro::Distro;

use super::{Layout, aside};
use crate::halt::{Halt, RARELY};
use crate::state::{Record, Store};
use crate::system::programs::Folders;
use crate::system::{Root, fs, programs};

const SERVICE_FOLDERS: [&str; 6] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/etc/init.d",
];

/// In a data folder whose other files a reset has found to be the operator's.
pub const LEFT_BY_RESET: &str = ".muster-aside/left-by-reset";

/// Looks for both distros, and changes nothing.
pub fn check(root: &Root, record: &Record) -> Result<(), Halt> {
    for &distro in Distro::ALL {
        let mut found = None;
        if !record.owned.contains(&distro) {
            found = programs::find(root, distro.as_str()).or(service(root, distro)?);
        }
        if found.is_none() && !record.claimed.contains(&distro) {
            found = data(root, distro)?;
        }
        // A volume may have brought another installation's state.
        if found.is_none() && record.life.as_ref().is_none_or(|life| life.distro != distro) {
            let layout = Layout::of(distro);
            found =
                layout.traces.iter().map(|trace| root.at(layout.in_data(trace))).find(|path| path.exists());
        }
        if let Some(path) = found {
            return Err(foreign(distro, &path));
        }
    }
    Ok(())
}

/// Takes `host.binDir` on record, so that it is searched like the usual folders. Once the distro has
/// state here, its binary stays where it is.
pub fn adopt_folder(
    root: &Root,
    store: &Store,
    record: &Record,
    distro: Distro,
    wanted: Option<&String>,
) -> Result<(), Halt> {
    let folders = Folders::load(root)?;
    if folders.distro.as_ref() == wanted || record.life.is_some() {
        return Ok(());
    }
    let is_own = |path: &String| record.installed.as_ref().is_some_and(|installed| installed.path == *path);
    let path = wanted.map(|folder| format!("{folder}/{distro}")).filter(|path| !is_own(path));
    match path.map(|path| root.at(path)).filter(|path| path.exists()) {
        Some(path) => Err(foreign(distro, &path)),
        None => Ok(Folders { distro: wanted.cloned(), ..folders }.save(store)?),
    }
}

fn foreign(distro: Distro, path: &Path) -> Halt {
    Halt::waiting(
        RARELY,
        format!("found a {distro} that muster did not install ({}), and leaves it alone", path.display()),
        format!("use a fresh machine or volume, or uninstall that {distro} and move its data away"),
    )
}

fn service(root: &Root, distro: Distro) -> Result<Option<PathBuf>> {
    // The install script of k3s can add any suffix to its service's name.
    let is_service = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.strip_suffix(".service").unwrap_or(&name);
        !name.contains('.')
            && (Layout::of(distro).services.contains(&name)
                || (distro == Distro::K3s && name.starts_with("k3s-")))
    };
    for folder in SERVICE_FOLDERS {
        if let Some(path) = fs::list(&root.at(folder))?.into_iter().find(is_service) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn data(root: &Root, distro: Distro) -> Result<Option<PathBuf>> {
    let layout = Layout::of(distro);
    if root.at(layout.in_data(LEFT_BY_RESET)).exists() {
        return Ok(None);
    }
    let images = root.at(layout.in_data(layout.images));
    fs::first_file(&root.at(layout.data), &|path: &Path| path == images || aside::is_no_state(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn tells_an_installation_from_what_may_be_there() {
        let fresh = Record::default();
        let ours = Record { claimed: [Distro::K0s].into(), owned: [Distro::K0s].into(), ..Record::default() };
        for (file, record, foreign) in [
            ("/var/lib/k0s/images/pause.tar", &fresh, false),
            ("/var/lib/k0s/lost+found/1", &fresh, false),
            ("/var/lib/rancher/k3s/agent/images/all.tar", &fresh, false),
            ("/etc/systemd/system/k3s.service.d/proxy.conf", &fresh, false),
            ("/usr/bin/k0s", &fresh, true),
            ("/etc/init.d/k0sworker", &fresh, true),
            ("/etc/systemd/system/k3s-edge.service", &fresh, true),
            ("/var/lib/k0s/manifests/a/a.yaml", &fresh, true),
            ("/var/lib/k0s/manifests/a/a.yaml", &ours, false),
            ("/usr/local/bin/k0s", &ours, false),
            ("/usr/local/bin/k3s", &ours, true),
            ("/var/lib/k0s/etcd/member/snap/db", &ours, true),
        ] {
            let machine = Machine::bare();
            machine.write(file, "");
            assert_eq!(check(&machine.root, record).is_err(), foreign, "{file}");
        }
    }
}
