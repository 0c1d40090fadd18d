use muster_common::image::BAKED_FILES;
use muster_common::wire::{Artifact, RefusalCode};

use super::*;
use crate::distro::payload::tests::payload;

#[tokio::test]
async fn installing_twice_changes_nothing() {
    let scene = Scene::new().await;
    scene.install(scene.server.fingerprint()).await.unwrap();
    let machine = &scene.machine;
    let start = "systemctl start --no-block muster-agent";
    assert_eq!(machine.calls(""), [start, start]);
    let paths = [
        "/usr/local/bin/muster-agent",
        "/var/lib/muster",
        "/var/lib/muster/config.json",
        "/var/lib/muster/token",
    ];
    assert_eq!(paths.map(|path| machine.mode(path)), [0o755, 0o700, 0o600, 0o600]);
    assert!(scene.is_enabled("muster-agent"));
}

#[tokio::test]
async fn an_enrolled_node_moves_only_after_its_removal_and_then_with_a_new_key() {
    let scene = Scene::new().await;
    let elsewhere = Sha256::of("another CA");
    scene.with_agent(async { drop(scene.report("a report", |_| true).await) }).await;
    let refusal = scene.install(elsewhere).await.unwrap_err().to_string();
    assert!(refusal.starts_with("this machine is node one of another coordinator"), "{refusal}");
    let again = scene.install(scene.server.fingerprint()).await.unwrap();
    assert_eq!(again, "already enrolled as one in c/p; the token was not used");
    assert!(!scene.machine.has("/var/lib/muster/token"));

    scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
    scene.with_agent(scene.console("this node was removed")).await;
    scene.install(elsewhere).await.unwrap();
    let present = ["node.key", "identity.json", "token"]
        .map(|name| scene.machine.has(&format!("/var/lib/muster/{name}")));
    assert_eq!(present, [false, false, true]);
}

/// Runs a worker whose image holds `baked` as its binary, and whose coordinator serves `served`.
async fn binary_of_a_baked_node(baked: &str, served: &str) -> String {
    let scene = Scene::new().await;
    let assignment = scene.assignment(Distro::K0s, Role::Worker);
    scene.server.world.send_modify(|world| world.artifact = served.to_owned());
    let file = |content: &str| format!("{BAKED_FILES}/{}", Sha256::of(content));
    scene.machine.write(&file(&testing::binary(Distro::K0s)), baked);
    scene.machine.write(&file("an earlier release"), "an earlier release");
    scene.server.deliver(1, &assignment);
    scene.with_agent(scene.file("/usr/local/bin/k0s")).await;
    assert!(!scene.machine.has("/var/lib/muster/baked"), "what is used or outdated still takes room");
    scene.machine.root.text("/usr/local/bin/k0s")
}

#[tokio::test]
async fn a_baked_binary_spares_the_download_unless_it_is_damaged() {
    let whole = testing::binary(Distro::K0s);
    assert_eq!(binary_of_a_baked_node(&whole, "not to be asked for").await, whole);
    assert_eq!(binary_of_a_baked_node("damaged", &whole).await, whole);
}

#[tokio::test]
async fn the_programs_of_k0s_are_unpacked_at_its_start_and_no_sooner() {
    let scene = Scene::new().await;
    let binary = [testing::binary(Distro::K0s).as_bytes(), b"exit\n", &payload(&["etcd"])].concat();
    let artifact = Artifact { sha256: Sha256::of(&binary), size: binary.len() as u64 };
    let baked = scene.machine.root.at(format!("{BAKED_FILES}/{}", artifact.sha256));
    crate::system::fs::ensure(&baked, &binary, 0o600).unwrap();
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    assignment.binary = Pending::Ready(artifact);
    scene.server.deliver(1, &assignment);
    let story = async {
        scene.reason("others are not prepared").await;
        assert!(!scene.machine.has("/var/lib/k0s/bin"), "a volume could no longer be mounted there");
        scene.order(2, &assignment, found(1));
        scene.file("/var/lib/k0s/bin/etcd").await;
    };
    scene.with_agent(story).await;
}
