//! Ending what outlives a distro's service: its containers, stray components and their mounts.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Layout;
use crate::system::processes::Process;
use crate::system::{Command, Root, mounts};

const KILL_ROUNDS: u32 = 200;
const KILL_PAUSE: Duration = Duration::from_millis(50);

/// Returns only once no process of the distro is left.
pub async fn kill_all(root: &Root, layout: &Layout) -> Result<()> {
    let mut doomed: Vec<Process> = Vec::new();
    for _ in 0..KILL_ROUNDS {
        let all = Process::all(root)?;
        // One that is slow to die has lost its parent by now, and would not be found again.
        doomed.retain(|process| process.is_alive(root));
        let is_head = |process: &Process| {
            doomed.iter().any(|known| known.id == process.id)
                || belongs(layout, &process.program(root), &process.arguments(root))
        };
        doomed = with_descendants(&all, is_head);
        if doomed.is_empty() {
            return Ok(());
        }
        for process in &doomed {
            let _ = kill(Pid::from_raw(process.id.cast_signed()), Signal::SIGKILL);
        }
        tokio::time::sleep(KILL_PAUSE).await;
    }
    bail!("process {} of the distro does not end", doomed[0].id)
}

/// Whether a process is a component that the distro unpacked, or a shim of its containerd.
fn belongs(layout: &Layout, program: &Path, arguments: &[String]) -> bool {
    let is_shim =
        program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("containerd-shim"));
    program.starts_with(layout.data)
        || (is_shim && arguments.iter().any(|word| Path::new(word).starts_with(layout.run)))
}

fn with_descendants(all: &[Process], is_head: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut family, mut others): (Vec<Process>, Vec<Process>) =
        all.iter().partition(|process| is_head(process));
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.id) {
        family.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    family
}

/// Unmounts what pods had mounted. The operator's own volumes stay.
pub async fn unmount_all(root: &Root, layout: &Layout) -> Result<()> {
    for mount in mounts::read(root)?.iter().rev().filter(|mount| is_pod_mount(layout, &mount.point)) {
        // Unmounting one of a set of shared mounts takes the others along.
        if mounts::read(root)?.contains(mount) {
            Command::find(root, "umount")?.arg("-l").arg(root.at(&mount.point)).run().await?;
        }
    }
    Ok(())
}

/// A node that enters again may get another pod range, which a bridge with the old one would refuse.
pub async fn clear_network(root: &Root) -> Result<()> {
    const DEVICES: [&str; 8] = [
        "cni0",
        "flannel.1",
        "flannel-v6.1",
        "flannel-wg",
        "flannel-wg-v6",
        "kube-bridge",
        "kube-ipvs0",
        "vxlan.calico",
    ];
    for device in DEVICES.into_iter().filter(|device| root.at(format!("/sys/class/net/{device}")).exists()) {
        Command::find(root, "ip")?.args(["link", "delete", device]).run().await?;
    }
    Ok(())
}

fn is_pod_mount(layout: &Layout, point: &Path) -> bool {
    let kubelets = [layout.in_data("kubelet")]
        .into_iter()
        .chain(layout.other_state.iter().map(|folder| (*folder).to_owned()));
    let folders = kubelets.flat_map(|kubelet| [format!("{kubelet}/pods"), format!("{kubelet}/plugins")]);
    folders
        .chain([layout.run.to_owned()])
        .any(|folder| point.starts_with(&folder) && point != Path::new(&folder))
        || point.to_string_lossy().starts_with("/run/netns/cni-")
}

#[cfg(test)]
mod tests {
    use muster_common::distro::Distro;

    use super::*;

    #[test]
    fn claims_only_the_distros_processes() {
        for (program, argument, expected) in [
            ("/var/lib/k0s/bin/etcd", "", true),
            ("/usr/bin/containerd-shim-runc-v2", "/run/k0s/containerd.sock", true),
            ("/usr/bin/containerd-shim-runc-v2", "/run/containerd/containerd.sock", false),
            ("/usr/bin/less", "/run/k0s/status", false),
            ("/var/lib/k0s-tools/x", "", false),
        ] {
            assert_eq!(
                belongs(Layout::of(Distro::K0s), Path::new(program), &[argument.into()]),
                expected,
                "{program}"
            );
        }
    }

    #[test]
    fn claims_only_the_mounts_of_pods() {
        for (point, expected) in [
            ("/var/lib/k0s/kubelet/pods/1/volumes/a", true),
            ("/run/k0s/containerd/rootfs", true),
            ("/var/lib/k0s", false),
            ("/var/lib/k0s/kubelet", false),
            ("/var/lib/kubelet/pods/1", false),
        ] {
            assert_eq!(is_pod_mount(Layout::of(Distro::K0s), Path::new(point)), expected, "{point}");
        }
    }
}
