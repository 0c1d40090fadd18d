//! `muster-agent reset`: taking the distro and the agent off this machine.
//!
//! The record says what is muster's, so it goes last. A reset that was cut off can therefore be run again.

mod firewall;
mod hooks;
mod sweep;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hooks::Hooks;
use muster_common::distro::Distro;
use muster_common::wire::Identity;
use sweep::Sweep;

use crate::distro::{Layout, binary, containers};
use crate::host::scripts::{self, Moment};
use crate::init::{AGENT_SERVICE, ENVIRONMENT_FILE, PROXY_FILE, Service};
use crate::state::{self, Record, Store};
use crate::system::programs::Folders;
use crate::system::{Root, fs};
use crate::update;

/// Which wipes are spent or half done. Without that, a spec that still asks for one would wipe again.
const KEPT_DOCUMENTS: [&str; 2] = [state::WIPED, state::FORMATTING];
/// What the agent makes beside programs.
const WORKING_FOLDERS: [&str; 3] = [fs::DOWNLOADS, ".muster-staged", update::FOLDER];

/// What muster or the distro writes outside the data folder. The operator's files lie among them.
fn own_files(distro: Distro) -> &'static [&'static str] {
    match distro {
        Distro::K0s => &[
            "/etc/k0s/k0s.yaml",
            "/etc/k0s/k0stoken",
            "/etc/k0s/containerd.d/muster-registries.toml",
            "/etc/k0s/containerd.d/muster-registries",
            "/etc/cni/net.d/10-calico.conflist",
            "/etc/cni/net.d/10-kuberouter.conflist",
            "/etc/cni/net.d/calico-kubeconfig",
            "/var/lib/cni/networks/kubernetes",
        ],
        Distro::K3s => &[
            "/etc/rancher/k3s/config.yaml",
            "/etc/rancher/k3s/k3s.yaml",
            "/etc/rancher/k3s/muster-registries",
            "/etc/rancher/node/password",
            "/run/flannel",
            "/var/lib/cni/flannel",
            "/var/lib/cni/networks/cbr0",
        ],
    }
}

/// These are removed only if their first line says that they are overwritten.
const MARKED_FILES: [(Distro, &str, &str); 2] = [
    (Distro::K0s, "/etc/k0s/containerd.toml", "# k0s_managed=true"),
    (Distro::K3s, "/etc/rancher/k3s/registries.yaml", "# Written by muster"),
];

/// What a person agrees to.
pub fn question(root: &Root) -> Result<String> {
    let store = Store::at(root);
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    let node = store.load::<Identity>(state::IDENTITY).ok().flatten();
    let node =
        node.map(|node| format!(" (node {} of cluster {})", node.name, node.cluster)).unwrap_or_default();
    let loss = match record.life {
        Some(life) if life.role.is_controller() => {
            format!(", and {} with its pods and this controller's copy of the cluster's data", life.distro)
        }
        Some(life) => format!(", and {} with its pods", life.distro),
        None if record.owned.is_empty() => String::new(),
        None => ", and its distro with any state that was set aside".to_owned(),
    };
    Ok(format!("Delete the agent from this machine{node}{loss}? Data volumes stay."))
}

/// Returns what to tell the person who asked.
pub async fn reset(root: &Root) -> Result<String> {
    let store = Store::open(root)?;
    let service = Service::new(root, AGENT_SERVICE).ok();
    if let Some(service) = &service {
        service.set_enabled(false)?;
        service.stop().await?;
    }
    let _lock = store.lock()?;
    let mut record: Record = store.load(state::RECORD)?.unwrap_or_default();
    let node = store.load::<Identity>(state::IDENTITY).ok().flatten();
    if let Some(life) = record.life.as_mut().filter(|life| !life.ending) {
        scripts::begin_reset(&store).unwrap_or_else(|error| eprintln!("muster-agent: {error:#}"));
        life.ending = true;
    }
    // An agent that is started after all must not run, or join with, what is half deleted.
    record.removed = true;
    store.save(state::RECORD, &record)?;

    let (hooks, mut sweep) = (Hooks::due(root, &store, &record), Sweep::new(root));
    let mut ours = Vec::new();
    for &distro in record.claimed.union(&record.owned) {
        match foreign_sign(root, &record, distro) {
            Some(path) => sweep.leave(&path, &format!("a {distro} that muster did not install")),
            None => ours.push(distro),
        }
    }
    let installed = || ours.iter().copied().filter(|distro| record.owned.contains(distro));
    for distro in installed() {
        services(root, distro).try_for_each(|service| service.set_enabled(false))?;
    }
    hooks.run(Moment::Before).await;
    for distro in installed() {
        stop(root, distro).await?;
    }
    // Another installation's devices and rules have the same names.
    if installed().next().is_some() && !has_other_kubernetes(root, &ours) {
        let devices = containers::clear_network(root).await.err();
        for failure in firewall::clear(root, &store).await.into_iter().chain(devices) {
            eprintln!("muster-agent: {failure:#}; a reboot clears what is left");
        }
    }
    for &distro in &ours {
        let volumes = record.life.iter().flat_map(|life| &life.basis).flat_map(|basis| &basis.mounts);
        sweep.distro_state(distro, record.owned.contains(&distro), &volumes.cloned().collect::<Vec<_>>())?;
    }
    let folders = Folders::load(root)?;
    for distro in installed() {
        uninstall(root, &mut sweep, &record, &folders, distro)?;
    }
    hooks.run(Moment::After).await;

    if let Some(service) = &service {
        service.remove().await?;
    }
    remove_agent(root, &store, &mut sweep, &folders)?;
    let listed =
        node.map(|node| format!("If its cluster still lists it, run `muster node remove {}`.", node.name));
    let done = "reset; this machine can take user-data again. What `host` set up stays.".to_owned();
    Ok([done].into_iter().chain(sweep.left).chain(listed).collect::<Vec<_>>().join("\n"))
}

fn services(root: &Root, distro: Distro) -> impl Iterator<Item = Service> {
    Layout::of(distro).services.into_iter().filter_map(|name| Service::new(root, name).ok())
}

/// Someone may have installed the distro since muster did, or mounted a volume with its state.
fn foreign_sign(root: &Root, record: &Record, distro: Distro) -> Option<PathBuf> {
    let layout = Layout::of(distro);
    let is_running_it = record.life.as_ref().is_some_and(|life| life.distro == distro);
    let mut traces = layout.traces.iter().map(|trace| root.at(layout.in_data(trace)));
    let trace = traces.find(|path| !is_running_it && path.exists());
    services(root, distro).find_map(|service| service.foreign_file()).or(trace)
}

fn has_other_kubernetes(root: &Root, ours: &[Distro]) -> bool {
    let mut others = Distro::ALL.iter().filter(|distro| !ours.contains(distro));
    others.any(|&distro| services(root, distro).any(|service| service.is_defined()))
}

async fn stop(root: &Root, distro: Distro) -> Result<()> {
    eprintln!("muster-agent: stopping {distro} and its containers");
    for service in services(root, distro) {
        service.stop().await?;
        // At once: started by hand on what is half deleted, it could found a cluster.
        service.remove().await?;
    }
    containers::kill_all(root, Layout::of(distro)).await?;
    containers::unmount_all(root, Layout::of(distro)).await
}

fn uninstall(
    root: &Root,
    sweep: &mut Sweep,
    record: &Record,
    folders: &Folders,
    distro: Distro,
) -> Result<()> {
    let marked =
        MARKED_FILES.iter().filter(|(of, path, mark)| *of == distro && root.text(path).starts_with(mark));
    let marked = marked.map(|(_, path, _)| *path);
    for path in own_files(distro).iter().copied().chain(marked).chain([Layout::of(distro).run]) {
        sweep.delete(&root.at(path), &|_| false)?;
    }
    for folder in
        ["/etc/k0s/containerd.d", "/etc/k0s", "/etc/rancher/k3s", "/etc/rancher/node", "/etc/rancher"]
    {
        let _ = std::fs::remove_dir(root.at(folder));
    }
    // While one is being installed, the record names none.
    let usual =
        folders.all().map(|folder| format!("{folder}/{distro}")).filter(|_| record.installed.is_none());
    let known = record.installed.iter().map(|installed| installed.path.clone());
    known.chain(usual).try_for_each(|path| binary::remove(root, &path))
}

fn remove_agent(root: &Root, store: &Store, sweep: &mut Sweep, folders: &Folders) -> Result<()> {
    for file in [PROXY_FILE, ENVIRONMENT_FILE] {
        fs::remove(&root.at(file))?;
    }
    let _ = std::fs::remove_dir(fs::parent(&root.at(PROXY_FILE)));
    sweep.delete(&root.at("/run/muster"), &|_| false)?;
    [state::CONFIG, state::TOKEN].into_iter().try_for_each(|name| store.remove(name))?;
    store.forget_node()?;

    let is_kept = |path: &Path| KEPT_DOCUMENTS.iter().any(|name| store.path(name) == path);
    let programs: Vec<_> = folders.all().map(|folder| root.at(folder)).collect();
    // `bin` may hold this program, which a second try needs.
    for path in fs::list(store.folder())?.iter().filter(|path| !programs.contains(path)) {
        sweep.delete(path, &is_kept)?;
    }
    for folder in programs.iter().filter(|folder| folder.is_dir()) {
        for name in WORKING_FOLDERS.into_iter().chain([AGENT_SERVICE]) {
            sweep.delete(&folder.join(name), &|_| false)?;
        }
    }
    for folder in [&store.path("bin"), store.folder()] {
        let _ = std::fs::remove_dir(folder);
    }
    if store.path(KEPT_DOCUMENTS[0]).exists() {
        sweep
            .leave(&store.path(KEPT_DOCUMENTS[0]), "which keeps a spent `wipe` from being carried out again");
    }
    Ok(())
}
