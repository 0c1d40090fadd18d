use muster_common::distro::Role;

use super::*;
use crate::distro::foreign;
use crate::init::{Kind, Unit};
use crate::state::{Installed, Life};
use crate::testing::{self, Machine};

/// A controller with these files below its data folder.
async fn node(distro: Distro, files: &[&str], volumes: &[&str]) -> Machine {
    let (machine, layout) = (Machine::booted(), Layout::of(distro));
    let program = format!("/usr/local/bin/{distro}");
    let record = Record {
        claimed: [distro].into(),
        owned: [distro].into(),
        installed: Some(Installed { sha256: muster_common::digest::Sha256::of(""), path: program.clone() }),
        life: Some(Life::begin(&testing::assignment(distro, Role::Controller), None)),
        ..Record::default()
    };
    Store::open(&machine.root).unwrap().save(state::RECORD, &record).unwrap();
    for path in [&program, "/usr/local/bin/muster-agent", own_files(distro)[0], "/var/lib/muster/node.key"] {
        machine.write(path, "");
    }
    files.iter().for_each(|file| machine.write(&layout.in_data(file), file));
    let mount = |point: &&str| format!("1 0 8:1 / {point} rw - ext4 /dev/b rw\n");
    machine
        .write("/proc/self/mountinfo", &["/", "/var"].iter().chain(volumes).map(mount).collect::<String>());
    for (name, kind) in [(layout.services[0], Kind::Distro), (AGENT_SERVICE, Kind::Agent)] {
        let unit = Unit { kind, program: program.clone(), arguments: vec![], mounts: vec![], guard: None };
        let service = Service::new(&machine.root, name).unwrap();
        service.define(&unit).await.unwrap();
        service.set_enabled(true).unwrap();
    }
    machine
}

fn files(machine: &Machine, folder: &str) -> Vec<String> {
    let mut found = Vec::new();
    let top = machine.root.at(folder);
    while let Some(path) =
        fs::first_file(&top, &|path| found.iter().any(|known| top.join(known) == path)).unwrap()
    {
        found.push(path.strip_prefix(&top).unwrap().display().to_string());
    }
    found
}

async fn reset_twice(machine: &Machine) -> String {
    let said = reset(&machine.root).await.unwrap();
    let left = files(machine, "/var");
    reset(&machine.root).await.unwrap();
    assert_eq!(files(machine, "/var"), left);
    assert_eq!(foreign::check(&machine.root, &Record::default()), Ok(()));
    said
}

#[tokio::test]
async fn only_the_operators_files_and_the_spent_wipes_stay() {
    let state = ["pki/ca.key", ".muster-aside/old-1/pki/ca.key", "images/muster-1.tar", "images/mine.tar"];
    let machine = node(Distro::K0s, &state, &[]).await;
    for path in ["/etc/k0s/containerd.d/mine.toml", "/srv/precious", "/var/lib/muster/wiped.json"] {
        machine.write(path, "");
    }
    fs::ensure_link(&machine.root.at("/var/lib/k0s/pki/link"), "../../../../srv").unwrap();
    reset_twice(&machine).await;
    assert_eq!(files(&machine, "/var/lib"), ["k0s/images/mine.tar", "muster/wiped.json"]);
    assert_eq!(files(&machine, "/etc"), ["k0s/containerd.d/mine.toml"]);
    assert!(files(&machine, "/usr/local").is_empty() && machine.has("/srv/precious"));
    assert_eq!(
        machine.calls("systemctl stop"),
        ["systemctl stop muster-agent", "systemctl stop k0scontroller"]
    );
}

#[tokio::test]
async fn nothing_is_deleted_on_a_volume_at_or_above_the_data_folder() {
    for volume in ["/var/lib/rancher/k3s", "/var/lib/rancher"] {
        let state =
            ["server/token", "agent/images/a.tar", "agent/client-kubelet.crt", "storage/pvc/a", "mine"];
        let machine = node(Distro::K3s, &state, &[volume]).await;
        assert!(reset_twice(&machine).await.contains("Left /var/lib/rancher/k3s/.muster-aside, since"));
        let expected = [
            ".muster-aside/left-by-reset",
            ".muster-aside/reset-1/agent/client-kubelet.crt",
            ".muster-aside/reset-1/server/token",
            "agent/images/a.tar",
            "mine",
            "storage/pvc/a",
        ];
        assert_eq!(files(&machine, "/var/lib/rancher/k3s"), expected);
        assert!(machine.calls("umount").is_empty());
    }
}

#[tokio::test]
async fn volumes_below_the_data_folder_and_local_path_storage_stay() {
    let state = [
        "server/token",
        "server/db/etcd/name",
        "agent/mine/a",
        "storage/pvc/a",
        ".muster-aside/old-1/storage/pvc/b",
        ".muster-aside/old-1/server/token",
    ];
    let volumes = ["/var/lib/rancher/k3s/server/db", "/var/lib/rancher/k3s/agent/mine"];
    let machine = node(Distro::K3s, &state, &volumes).await;
    let said = reset_twice(&machine).await;
    let expected = [
        ".muster-aside/left-by-reset",
        ".muster-aside/old-1/storage/pvc/b",
        "agent/mine/a",
        "server/db/.muster-aside/reset-1/etcd/name",
        "storage/pvc/a",
    ];
    assert_eq!(files(&machine, "/var/lib/rancher/k3s"), expected);
    assert!(
        said.contains("k3s/agent/mine, which is mounted") && said.contains("k3s/storage, which holds"),
        "{said}"
    );
}

#[tokio::test]
async fn a_distro_that_muster_did_not_install_is_not_touched() {
    let theirs = "/etc/systemd/system/k0scontroller.service";
    for never_ours in [true, false] {
        let machine = node(Distro::K0s, &["pki/ca.key"], &[]).await;
        machine.write(theirs, "[Service]\n");
        if never_ours {
            Store::at(&machine.root).remove(state::RECORD).unwrap();
        }
        reset(&machine.root).await.unwrap();
        for path in [theirs, "/usr/local/bin/k0s", "/etc/k0s/k0s.yaml", "/var/lib/k0s/pki/ca.key"] {
            assert!(machine.has(path), "{path}");
        }
        assert_eq!(machine.calls("systemctl stop"), ["systemctl stop muster-agent"]);
        assert!(!machine.has("/var/lib/muster") && !machine.has("/usr/local/bin/muster-agent"));
    }
}

#[tokio::test]
async fn what_is_not_known_to_be_state_stays_in_the_data_folder_and_where_it_was_set_aside() {
    let state = [
        "server/token",
        "data/bin",
        "pvs/a",
        "mine.conf",
        ".muster-aside/old-1/pvs/b",
        ".muster-aside/old-1/agent/c",
    ];
    let machine = node(Distro::K3s, &state, &[]).await;
    let said = reset_twice(&machine).await;
    let expected = [".muster-aside/left-by-reset", ".muster-aside/old-1/pvs/b", "mine.conf", "pvs/a"];
    assert_eq!(files(&machine, "/var/lib/rancher/k3s"), expected);
    assert!(said.contains("k3s/pvs, which is not known") && said.contains("old-1/pvs, which"), "{said}");
}
