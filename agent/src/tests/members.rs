use muster_common::secret::Secret;
use muster_common::wire::{DiskChoice, RefusalCode, Volume};

use super::*;
use crate::state::{RECORD, Record, Store};

#[tokio::test]
async fn a_member_is_made_join_only_and_comes_up_whatever_its_host_steps_do() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.started().await;
        setup(&mut assignment).host.run = vec![Secret::new("false")];
        scene.order(2, &assignment, serve());
        scene.reason("script 1 of `run` failed").await;
        assert!(scene.is_enabled("k0scontroller"));
        let config = scene.machine.root.text(K0S_CONFIG);
        assert!(
            config.contains(r#""initial-cluster-state": "existing""#)
                && !config.contains(r#""initial-cluster""#)
        );
        let (disk, mount) = (DiskChoice::Device("/dev/b".into()), "/new".into());
        let volume = Volume {
            disk,
            mount,
            format: None,
            label: None,
            options: vec![],
            wipe: None,
            noise_is_blank: false,
        };
        setup(&mut assignment).host.volumes = vec![volume];
        scene.order(3, &assignment, serve());
        scene.reason("has not appeared").await;
    };
    scene.with_agent(story).await;
    scene.cut_power("k0scontroller");
    scene.with_agent(scene.file("/k0scontroller.up")).await;
    assert!(!scene.machine.root.text("/etc/systemd/system/k0scontroller.service").contains("/new"));
}

#[tokio::test]
async fn a_controller_waits_for_the_address_that_it_joined_with() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
    scene.with_agent(scene.started()).await;
    let store = Store::at(&scene.machine.root);
    let mut record: Record = store.load(RECORD).unwrap().unwrap();
    let (life, moved) = (record.life.as_mut().unwrap(), [127, 0, 0, 9].into());
    (life.basis.as_mut().unwrap().address.ip, life.launched.as_mut().unwrap().address) = (moved, moved);
    store.save(RECORD, &record).unwrap();
    scene.with_agent(async { drop(scene.reason("knows this controller as 127.0.0.9").await) }).await;
    assert!(!scene.machine.root.text(K0S_CONFIG).contains("127.0.0.1"));
}

#[tokio::test]
async fn a_controller_runs_on_until_the_coordinator_says_that_it_is_removed() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
    let story = async {
        scene.started().await;
        let asked = scene.server.requests("/assignment").len();
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::Unavailable));
        eventually("more tries", || (scene.server.requests("/assignment").len() > asked + 2).then_some(()))
            .await;
        assert!(scene.machine.has("/k0scontroller.up") && scene.is_enabled("k0scontroller"));
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
        scene.console("this node was removed").await;
    };
    scene.with_agent(story).await;
    assert!(!scene.machine.has("/k0scontroller.up"));
}

#[tokio::test]
async fn a_member_whose_disk_is_gone_says_so_and_starts_once_it_is_back() {
    let scene = Scene::new().await;
    let machine = &scene.machine;
    machine.write("/sys/class/block/b/size", "2048");
    machine.write("/dev/b", "");
    machine.program("blkid", r#"echo "$2: UUID=\"1\" TYPE=\"ext4\"""#);
    machine.program("mount", "echo '1 1 0:9 / /data rw - ext4 /dev/b rw' >\"$ROOT/proc/self/mountinfo\"");
    machine
        .write("/etc/fstab", "# muster volume\nUUID=1 /data ext4 nofail,x-systemd.device-timeout=30s 0 0\n");
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    let (disk, mount) = (DiskChoice::Device("/dev/b".into()), "/data".into());
    let volume =
        Volume { disk, mount, format: None, label: None, options: vec![], wipe: None, noise_is_blank: false };
    setup(&mut assignment).host.volumes = vec![volume];
    setup(&mut assignment).host.timeouts.device = Some("0s".parse().unwrap());
    scene.order(1, &assignment, serve());
    scene.with_agent(scene.started()).await;

    scene.cut_power("k0scontroller");
    machine.write("/proc/self/mountinfo", "");
    std::fs::remove_file(machine.root.at("/dev/b")).unwrap();
    let story = async {
        scene.console("failed (volumes): still after 0s, the filesystem 1 for /data has not appeared").await;
        assert!(!machine.has("/k0scontroller.up"));
        machine.write("/dev/b", "");
        scene.file("/k0scontroller.up").await;
    };
    scene.with_agent(story).await;
}
