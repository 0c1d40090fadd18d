use super::*;

#[tokio::test]
async fn a_joiner_that_is_in_etcd_starts_without_the_coordinator() {
    let scene = Scene::new().await;
    scene.kubernetes("GET /v1-k3s/readyz", json!("ok"));
    let join = Order::Join { servers: vec![peer("a", "127.0.0.1")] };
    scene.order(1, &scene.assignment(Distro::K3s, Role::Controller), join);
    scene.with_agent(scene.started()).await;
    scene.cut_power("k3s");
    scene.with_agent(async { drop(scene.reason("waiting for the coordinator to confirm").await) }).await;
    assert!(!scene.machine.has("/k3s.up"));
    scene.machine.write("/var/lib/rancher/k3s/server/db/etcd/member/wal/0.wal", "");
    scene.with_agent(scene.file("/k3s.up")).await;
    assert!(!scene.is_enabled("k3s"));
}

#[tokio::test]
async fn a_joiner_leaves_a_dead_server_for_one_that_admits_it() {
    let scene = Scene::new().await;
    let first = scene.server.listen_beside(&format!("127.0.0.2:{}", scene.server.port)).await;
    first.answer_to("GET /v1-k3s/readyz", json!("ok"));
    let join = Order::Join { servers: vec![peer("a", "127.0.0.2"), peer("b", "127.0.0.1")] };
    scene.order(1, &scene.assignment(Distro::K3s, Role::Worker), join);
    let config = || scene.machine.root.text("/etc/rancher/k3s/config.yaml");
    let story = async {
        scene.started().await;
        assert!(config().contains("https://127.0.0.2:"));
        first.world.send_modify(|world| world.kubernetes.clear());
        scene.kubernetes("GET /v1-k3s/readyz", json!("ok"));
        let starts = || scene.machine.calls("systemctl start --no-block k3s-agent").len();
        eventually("a restart", || (starts() == 2).then_some(())).await;
    };
    scene.with_agent(story).await;
    assert!(config().contains("https://127.0.0.1:"));
    assert_eq!(scene.machine.calls("systemctl stop"), ["systemctl stop k3s-agent"]);
}

#[tokio::test]
async fn with_an_external_datastore_a_controller_starts_though_no_other_is_left() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    let storage = json!({"kine": {"dataSource": "postgres://u:p@db/k"}});
    setup(&mut assignment).settings.config.insert("storage".into(), storage);
    scene.order(1, &assignment, Order::Join { servers: vec![] });
    scene.with_agent(scene.started()).await;
    let unit = scene.machine.root.text("/etc/systemd/system/k0scontroller.service");
    assert!(unit.contains("controller") && !unit.contains("--token-file") && !unit.contains("state.db"));
    assert!(scene.machine.root.text(K0S_CONFIG).contains(r#""type": "kine""#));
}
