use std::fs;
use std::path::Path;

use muster_common::secret::Content;
use muster_common::wire::{Pending, RefusalCode};
use reqwest::Method;
use serde_json::json;

use crate::support::agent::send;
use crate::support::*;

#[tokio::test]
async fn a_wrong_or_unsupported_spec_stores_nothing() {
    let coordinator = Coordinator::started().await;
    let typo = spec(&POOLS.replace("count: 2", "cuont: 2"));
    let expected = "spec.yaml:8:27: error: pools.workers.cuont: unknown field `cuont`; did you mean `count`?";
    assert_says(&coordinator.apply(&typo).await.unwrap_err(), expected);
    assert_says(&coordinator.run("validate -f spec.yaml").await.unwrap_err(), expected);

    let ahead = spec(&format!("{POOLS}config: {{network: {{dualStack: {{enabled: true}}}}}}"));
    assert_says(
        &coordinator.apply(&ahead).await.unwrap_err(),
        "unsupported: config.network.dualStack.enabled",
    );
    assert_says(&coordinator.run("validate -f spec.yaml").await.unwrap(), "but `apply` refuses");
    let past_the_cli = Agent::new(&coordinator, "x").request(Method::POST, "/api/v1/clusters");
    let past_the_cli = past_the_cli
        .bearer_auth(coordinator.data("admin.token").trim())
        .json(&json!({"spec": Content(ahead.into())}));
    assert_eq!(send(past_the_cli).await.unwrap_err().code, RefusalCode::InvalidSpec);
    assert!(coordinator.get("clusters").await.is_empty());
}

#[tokio::test]
async fn the_shared_examples_are_valid() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/examples");
    if !examples.is_dir() {
        return eprintln!("skipped: there is no ../shared");
    }
    let coordinator = Coordinator::started().await;
    for name in ["minimal", "offline", "full"] {
        let file = examples.join(format!("{name}.yaml")).display().to_string();
        assert_says(&coordinator.run(&format!("validate -f {file}")).await.unwrap(), "valid: cluster");
        coordinator.run(&format!("apply -f {file}")).await.unwrap();
    }
}

#[tokio::test]
async fn sources_are_read_beside_the_spec() {
    let coordinator = Coordinator::started().await;
    fs::create_dir_all(coordinator.path("site/etc/deep")).unwrap();
    fs::write(coordinator.path("site/etc/deep/a"), b"\xff\r\n").unwrap();
    fs::write(
        coordinator.path("site/c.yaml"),
        spec(&format!("{POOLS}host: {{files: [{{path: /etc/x, source: ./etc}}]}}")),
    )
    .unwrap();
    coordinator.run("apply -f site/c.yaml").await.unwrap();
    let Pending::Ready(setup) =
        Agent::enrolled(&coordinator, "demo/workers", "w1").await.current().await.setup
    else {
        panic!()
    };
    assert_eq!(
        (&*setup.host.files[0].path, &setup.host.files[0].content.0[..]),
        ("/etc/x/deep/a", &b"\xff\r\n"[..])
    );
}

#[tokio::test]
async fn a_pool_with_nodes_and_the_distro_stay() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut controller = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    let with = |rest: &str| spec(&format!("{POOLS}{rest}"));
    assert_says(&coordinator.apply(&with("labels: {a: b}")).await.unwrap(), "changed");
    coordinator.apply(&with("")).await.unwrap();
    controller.prepare(1).await;
    controller.become_ready().await;

    for (changed, cause) in [
        (with("").replace("control:", "masters:"), "pool control cannot be removed"),
        (with("").replace("k0s.0", "k3s1").replace("k0s", "k3s"), "demo is a k0s cluster"),
    ] {
        assert_says(&coordinator.apply(&changed).await.unwrap_err(), cause);
    }
    coordinator.apply(&with("  more: {role: worker, labels: {a: b}}\nhost: {run: [date]}")).await.unwrap();
    assert_eq!(coordinator.node("c1").await["upToDate"], false);
}

#[tokio::test]
async fn user_data_for_workers_never_comes_to_admit_controllers() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = coordinator.token("demo/workers").await;
    coordinator.apply(&spec(&POOLS.replace("role: worker", "role: controller"))).await.unwrap();
    assert_says(&Agent::new(&coordinator, "w1").enroll(&token).await.unwrap_err().message, "is revoked");
}

#[tokio::test]
async fn a_copied_spec_does_not_get_the_datastore_of_its_original() {
    let coordinator = Coordinator::started().await;
    let storage = "config: {storage: {kine: {dataSource: 'postgres://u:hunter2@db/one'}}}";
    let original = spec(&format!("{POOLS}{storage}"));
    for _ in 0..2 {
        coordinator.apply(&original).await.unwrap();
    }
    let copy = original.replace("name: demo", "name: staging");
    assert_says(&coordinator.apply(&copy).await.unwrap_err(), "this is the datastore of demo");
    coordinator.apply(&copy.replace("db/one", "db/two")).await.unwrap();
}
