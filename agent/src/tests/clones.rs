use muster_common::wire::RefusalCode;

use super::*;
use crate::image;

const KEY: &str = "/var/lib/muster/node.key";

fn give_mac(machine: &Machine, mac: &str) {
    for (file, text) in [("type", "1"), ("ifindex", "2"), ("address", mac)] {
        machine.write(&format!("/sys/class/net/eth0/{file}"), text);
    }
}

#[tokio::test]
async fn a_key_from_an_image_is_replaced_until_it_has_enrolled() {
    let scene = Scene::new().await;
    let key_on = async |mac: &str| {
        give_mac(&scene.machine, mac);
        let asked = scene.server.requests("/agent/").len();
        scene
            .with_agent(eventually("a try", || {
                (scene.server.requests("/agent/").len() > asked).then_some(())
            }))
            .await;
        scene.machine.root.text(KEY)
    };
    scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::Unavailable));
    let baked = key_on("02:00:00:00:00:01").await;
    assert_eq!(key_on("02:00:00:00:00:01").await, baked);
    let own = key_on("02:00:00:00:00:02").await;
    assert_ne!(own, baked);

    scene.server.world.send_modify(|world| world.refusal = None);
    scene.with_agent(async { drop(scene.report("a report", |_| true).await) }).await;
    assert_eq!(key_on("02:00:00:00:00:03").await, own);

    let moved = json!(crate::system::hardware::mark(&scene.machine.root)).to_string();
    scene.server.deliver(1, &scene.assignment(Distro::K0s, Role::Worker));
    let settled = || scene.machine.root.text("/var/lib/muster/hardware.json").contains(&moved).then_some(());
    scene.with_agent(eventually("the moved disk to settle", settled)).await;
}

#[tokio::test]
async fn a_clone_stops_its_distro_and_says_why() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
    let story = async {
        scene.started().await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::IdentityInUse));
        scene.console("is a clone of a live node").await;
    };
    scene.with_agent(story).await;
    assert!(!scene.machine.has("/k0scontroller.up") && !scene.is_enabled("k0scontroller"));
}

#[tokio::test]
async fn an_image_keeps_an_unused_token_and_nothing_that_names_the_machine() {
    let scene = Scene::new().await;
    for file in [
        KEY,
        crate::host::hostname::CLOUD_INIT,
        "/etc/machine-id",
        "/var/lib/dbus/machine-id",
        "/var/lib/muster/run/a.done",
    ] {
        scene.machine.write(file, "the builder's");
    }
    assert!(image::prepare(&scene.machine.root).await.unwrap().contains("keeps its enrollment token"));
    assert_eq!(scene.machine.root.text("/etc/machine-id"), "");
    for file in [
        KEY,
        crate::host::hostname::CLOUD_INIT,
        "/var/lib/dbus/machine-id",
        "/var/lib/muster/run/a.done",
        "/muster-agent.up",
    ] {
        assert!(!scene.machine.has(file), "{file}");
    }
    assert!(scene.is_enabled("muster-agent"));

    scene.with_agent(async { drop(scene.report("a report", |_| true).await) }).await;
    scene.machine.write("/var/lib/muster/apply-hooks.json", "{}");
    assert!(image::prepare(&scene.machine.root).await.unwrap().contains("run `muster node remove one`"));
    assert!(!scene.machine.has("/var/lib/muster/apply-hooks.json"));
    assert!(!scene.machine.has("/var/lib/muster/identity.json") && !scene.is_enabled("muster-agent"));
}

#[tokio::test]
async fn no_image_is_prepared_from_a_node() {
    let scene = Scene::new().await;
    scene.order(1, &scene.assignment(Distro::K0s, Role::Controller), serve());
    scene.with_agent(scene.started()).await;
    let refusal = image::prepare(&scene.machine.root).await.unwrap_err().to_string();
    assert!(refusal.starts_with("this machine holds a cluster's k0s state. Nothing was changed"));
    assert!(scene.machine.has(KEY) && scene.machine.has("/muster-agent.up"));
}

#[tokio::test]
async fn a_disabled_node_prepares_and_starts_only_once_it_is_enabled() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    setup(&mut assignment).disabled = true;
    scene.order(1, &assignment, found(1));
    let story = async {
        assert!(!scene.reason("the spec keeps it out of the cluster").await.standing.prepared);
        assert!(scene.machine.has("/usr/local/bin/k0s") && !scene.machine.has(K0S_CONFIG));
        setup(&mut assignment).disabled = false;
        scene.order(2, &assignment, found(1));
        scene.started().await;
    };
    scene.with_agent(story).await;
}
