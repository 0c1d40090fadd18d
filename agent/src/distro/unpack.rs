//! Unpacking k0s's programs ahead of it. It would unpack each only when all else is waiting for that one.
//!
//! k0s takes a file that has the size that it expects and the date of its own binary, and replaces any
//! other. So nothing waits for this work, and nothing depends on it.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use muster_common::distro::{Distro, Role};
use muster_common::wire::Settings;

use super::{Layout, payload};
use crate::agent::Agent;
use crate::system::{Root, fs};

const UNFINISHED: &str = ".muster-unpacking";

/// A binary that is about to be started.
#[derive(Debug, Clone)]
pub struct Unpacking {
    binary: PathBuf,
    folder: PathBuf,
    /// In the order in which k0s needs them.
    names: Vec<&'static str>,
}

/// Takes one binary at a time, and drops none halfway.
pub async fn unpack(agent: &Agent) {
    let mut orders = agent.unpacking.subscribe();
    loop {
        let order = orders.borrow_and_update().clone();
        if let Some(unpacking) = order
            && let Err(error) = unpacking.run().await
        {
            agent.board.log(&format!("k0s is left to unpack its programs itself: {error:#}"));
        }
        let _ = orders.changed().await;
    }
}

impl Unpacking {
    pub fn of(root: &Root, distro: Distro, role: Role, settings: &Settings, binary: &str) -> Option<Self> {
        // Later releases label a program only if they unpack it.
        if distro != Distro::K0s || crate::system::selinux::is_enabled(root) {
            return None;
        }
        let mut names = Vec::new();
        if role.is_controller() {
            let datastore =
                if role == Role::Single || settings.has_external_datastore() { "kine" } else { "etcd" };
            names.extend(["kube-apiserver", datastore, "kube-controller-manager", "kube-scheduler"]);
        }
        if role.runs_pods() {
            names.push("kubelet");
            if !settings.flags.iter().any(|flag| flag.starts_with("--cri-socket")) {
                names.extend(["containerd", "containerd-shim-runc-v2", "runc", "containerd-shim"]);
            }
        }
        Some(Self { binary: root.at(binary), folder: root.at(Layout::of(distro).in_data("bin")), names })
    }

    async fn run(self) -> Result<()> {
        fs::remove(&self.folder.join(UNFINISHED))?;
        // Date and content come from this one handle, whatever takes the binary's place meanwhile.
        let binary =
            File::open(&self.binary).with_context(|| format!("cannot read {}", self.binary.display()))?;
        let (date, searched) = (binary.metadata()?.modified()?, binary.try_clone()?);
        if !self.names.iter().any(|name| is_due(&self.folder, name, date)) {
            return Ok(());
        }
        let index = fs::unblocked(move || Ok(payload::index(&searched)?)).await?;
        for &name in self.names.iter().filter(|name| is_due(&self.folder, name, date)) {
            let Some(&start) = index.get(name) else { continue };
            let (this, binary) = (self.clone(), binary.try_clone()?);
            let placed = fs::unblocked(move || this.place(name, &binary, start, date)).await;
            placed
                .inspect_err(|_| drop(std::fs::remove_file(self.folder.join(UNFINISHED))))
                .with_context(|| format!("cannot unpack {name}"))?;
        }
        Ok(())
    }

    fn place(&self, name: &str, binary: &File, start: u64, date: SystemTime) -> Result<()> {
        fs::create_folders(&self.folder, 0o755)?;
        let unfinished = self.folder.join(UNFINISHED);
        write(binary, start, &unfinished, date)?;
        // Another release may have looked at its own program already, and would run this one instead.
        ensure!(date_of(&self.binary) == Some(date), "the binary has been replaced");
        // With no sync of the folder: if the name is lost, k0s unpacks the program again.
        Ok(std::fs::rename(&unfinished, self.folder.join(name))?)
    }
}

fn date_of(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}

/// Not if it is there, or k0s is at it.
fn is_due(folder: &Path, name: &str, date: SystemTime) -> bool {
    let prefix = format!(".{name}.");
    let is_begun =
        |path: &PathBuf| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(&prefix));
    date_of(&folder.join(name)) != Some(date) && !fs::list(folder).unwrap_or_default().iter().any(is_begun)
}

fn write(binary: &File, start: u64, path: &Path, date: SystemTime) -> io::Result<()> {
    let file = fs::create_private(path)?;
    let mut buffered = BufWriter::with_capacity(256 << 10, &file);
    io::copy(&mut payload::open(binary, start)?, &mut buffered)?;
    buffered.flush()?;
    // Its components run as users of their own, in root's group.
    file.set_permissions(Permissions::from_mode(0o750))?;
    file.set_modified(date)?;
    // k0s would never notice a file that a power cut has left hollow.
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::payload::tests::{payload, program};
    use super::*;
    use crate::testing::Machine;

    const ALL: [&str; 7] =
        ["containerd", "etcd", "kine", "kube-apiserver", "kube-scheduler", "kubelet", "xtables-nft-multi"];

    fn machine_with(binary: &[u8]) -> Machine {
        let machine = Machine::bare();
        std::fs::write(machine.root.at("/k0s"), binary).unwrap();
        machine
    }

    async fn run(machine: &Machine, role: Role, flags: &[&str]) -> Result<()> {
        let settings =
            Settings { flags: flags.iter().map(|&flag| flag.to_owned()).collect(), ..Settings::default() };
        Unpacking::of(&machine.root, Distro::K0s, role, &settings, "/k0s").unwrap().run().await
    }

    fn listing(machine: &Machine) -> String {
        let paths = fs::list(&machine.root.at("/var/lib/k0s/bin")).unwrap();
        paths.iter().map(|path| path.file_name().unwrap().to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[tokio::test]
    async fn a_node_gets_the_programs_that_it_will_run() {
        for (role, flags, expected) in [
            (Role::Worker, &[][..], "containerd kubelet"),
            (Role::Worker, &["--cri-socket=remote:/run/cri.sock"][..], "kubelet"),
            (Role::Controller, &[][..], "etcd kube-apiserver kube-scheduler"),
            (Role::Single, &[][..], "containerd kine kube-apiserver kube-scheduler kubelet"),
        ] {
            let machine = machine_with(&payload(&ALL));
            run(&machine, role, flags).await.unwrap();
            assert_eq!(listing(&machine), expected);
        }
    }

    #[tokio::test]
    async fn only_what_another_binary_left_is_replaced() {
        let machine = machine_with(&payload(&ALL));
        let in_bin = |name| format!("/var/lib/k0s/bin/{name}");
        let date = |path: &str| date_of(&machine.root.at(path)).unwrap();
        for (name, date) in [
            ("kube-apiserver", SystemTime::UNIX_EPOCH),
            ("etcd", date("/k0s")),
            (".kube-scheduler.123.tmp", SystemTime::now()),
            (UNFINISHED, SystemTime::now()),
        ] {
            machine.write(&in_bin(name), "earlier");
            File::open(machine.root.at(in_bin(name))).unwrap().set_modified(date).unwrap();
        }
        run(&machine, Role::Controller, &[]).await.unwrap();
        assert_eq!(listing(&machine), ".kube-scheduler.123.tmp etcd kube-apiserver");
        assert_eq!(machine.root.text(in_bin("etcd")), "earlier");
        let new = in_bin("kube-apiserver");
        assert_eq!(machine.root.text(&new), program("kube-apiserver"));
        assert_eq!((machine.mode(&new), date(&new)), (0o750, date("/k0s")));
    }

    #[tokio::test]
    async fn a_program_with_a_wrong_checksum_leaves_no_file() {
        let mut binary = payload(&["kubelet"]);
        let checksum = binary.len() - 8;
        binary[checksum] ^= 1;
        let machine = machine_with(&binary);
        assert_eq!(run(&machine, Role::Worker, &[]).await.unwrap_err().to_string(), "cannot unpack kubelet");
        assert_eq!(listing(&machine), "");
    }

    #[test]
    fn a_binary_that_has_lost_its_place_puts_no_program_there() {
        let machine = machine_with(&payload(&["kubelet"]));
        let unpacking =
            Unpacking::of(&machine.root, Distro::K0s, Role::Worker, &Settings::default(), "/k0s").unwrap();
        let binary = File::open(&unpacking.binary).unwrap();
        binary.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let start = payload::index(&binary).unwrap()["kubelet"];
        fs::ensure(&unpacking.binary, b"another release", 0o755).unwrap();
        let refusal = unpacking.place("kubelet", &binary, start, SystemTime::UNIX_EPOCH).unwrap_err();
        assert_eq!(refusal.to_string(), "the binary has been replaced");
        assert!(!machine.has("/var/lib/k0s/bin/kubelet"));
    }

    #[test]
    fn under_selinux_it_is_left_to_k0s() {
        let machine = Machine::bare();
        machine.write("/sys/fs/selinux/enforce", "0");
        assert!(
            Unpacking::of(&machine.root, Distro::K0s, Role::Worker, &Settings::default(), "/k0s").is_none()
        );
    }
}
