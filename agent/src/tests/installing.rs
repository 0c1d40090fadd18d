use muster_common::wire::RefusalCode;

use super::*;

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
