use futures_util::future::join_all;
use muster_common::wire::{Pending, RefusalCode};
use serde_json::Value;

use crate::support::*;

async fn create_token(coordinator: &Coordinator, limits: &str) -> String {
    coordinator.run(&format!("token create demo/workers {limits}")).await.unwrap().trim().to_owned()
}

#[tokio::test]
async fn a_bad_token_is_refused_with_its_cause_and_one_event() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let expired = create_token(&coordinator, "--expires 1s").await;
    let used = create_token(&coordinator, "--uses 1").await;
    Agent::new(&coordinator, "first").enroll(&used).await.unwrap();
    let revoked = create_token(&coordinator, "--uses 5").await;
    coordinator.run(&format!("token revoke {revoked}")).await.unwrap();
    let wrong = format!("{}{}", &used[..18], "x".repeat(32));
    eventually("expiry", async || (coordinator.get("tokens").await[0]["state"] == "expired").then_some(()))
        .await;

    for (token, cause) in
        [(&expired, "is expired"), (&used, "is used up"), (&revoked, "is revoked"), (&wrong, "is wrong")]
    {
        for _ in 0..2 {
            let refusal = Agent::new(&coordinator, "box").enroll(token).await.unwrap_err();
            assert_eq!(refusal.code, RefusalCode::TokenRefused);
            assert_says(&refusal.message, cause);
        }
        let events = coordinator.events("enrollment-refused").await;
        assert_eq!(
            events.iter().filter(|event| event.contains(cause) && event.contains("box at 127.0.0.1")).count(),
            1
        );
    }
    assert_eq!(coordinator.get("nodes").await.len(), 1);
}

#[tokio::test]
async fn a_lost_reply_costs_neither_a_seat_nor_a_use() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = create_token(&coordinator, "--uses 1").await;
    let mut agent = Agent::new(&coordinator, "box");
    let first = agent.enroll(&token).await.unwrap();
    agent.identity = None;
    assert_eq!(agent.enroll(&token).await.unwrap().id, first.id);
    assert_eq!(agent.current().await.name.as_str(), "box");
    assert_eq!(
        (coordinator.get("nodes").await.len(), &coordinator.get("tokens").await[0]["uses"]),
        (1, &Value::from(1))
    );
}

#[tokio::test]
async fn a_crowd_with_one_host_name_fills_the_seats_exactly() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = coordinator.token("demo/workers").await;
    let results =
        join_all((0..12).map(async |_| Agent::new(&coordinator, "Debian_Box").enroll(&token).await)).await;

    let mut names: Vec<_> = results.iter().flatten().map(|identity| identity.name.to_string()).collect();
    names.sort();
    assert!(names.len() == 2 && names[0] == "debian-box" && names[1].starts_with("debian-box-"), "{names:?}");
    let waiting: Vec<_> =
        coordinator.get("nodes").await.into_iter().filter(|node| node["admitted"] == false).collect();
    assert_eq!(waiting.len(), 10);
    assert_eq!(waiting[0]["state"], "pending");
    assert_says(waiting[0]["reason"].as_str().unwrap(), "node replace");
}

#[tokio::test]
async fn a_freed_controller_seat_needs_approval_or_a_token_of_its_own() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut first = Agent::enrolled(&coordinator, "demo/control", "first").await;
    assert_says(&coordinator.run("node remove first").await.unwrap_err(), "Add --yes");
    coordinator.run("node remove first --yes").await.unwrap();
    assert_eq!(first.next().await.unwrap_err().code, RefusalCode::NodeRemoved);

    let (shared, mut second) = (coordinator.token("demo/control").await, Agent::new(&coordinator, "second"));
    assert_eq!(first.enroll(&shared).await.unwrap_err().code, RefusalCode::NodeRemoved);
    assert_says(&second.enroll(&shared).await.unwrap_err().message, "muster node approve second");
    coordinator.run("node approve second").await.unwrap();
    second.enroll(&shared).await.unwrap();

    coordinator.run("node replace demo/second --yes").await.unwrap();
    let third = Agent::enrolled(&coordinator, "demo/control --name second", "third").await;
    assert_eq!(third.identity.unwrap().name.as_str(), "second");
}

#[tokio::test]
async fn an_open_pool_gives_an_entry_of_nodes_only_to_its_own_token() {
    let entry = "nodes: {shop: {host: {files: [{path: /key, content: '{{ vars.till }}', template: true}]}}}";
    let coordinator = Coordinator::with_cluster(&format!("{POOLS}  edge: {{role: worker}}\n{entry}")).await;
    let (shared, mut stranger) = (coordinator.token("demo/edge").await, Agent::new(&coordinator, "shop"));
    assert_says(&stranger.enroll(&shared).await.unwrap_err().message, "needs approval to claim `nodes.shop`");

    let own = coordinator.token("demo/edge --name shop --var till=7").await;
    let mut shop = Agent::new(&coordinator, "anything");
    shop.enroll(&own).await.unwrap();
    let Pending::Ready(setup) = shop.current().await.setup else { panic!("no setup") };
    assert_eq!(setup.host.files[0].content.0, b"7");
    assert_says(&Agent::new(&coordinator, "shop").enroll(&own).await.unwrap_err().message, "is used up");

    assert!(stranger.enroll(&shared).await.unwrap().name.as_str().starts_with("shop-"));
    assert!(matches!(stranger.current().await.setup, Pending::Ready(setup) if setup.host.files.is_empty()));
}

#[tokio::test]
async fn a_pool_can_name_its_nodes() {
    let coordinator = Coordinator::with_cluster(&format!(
        "{POOLS}  edge: {{role: worker, nodeName: '{{{{ vars.site }}}}-{{{{ facts.hostname }}}}'}}"
    ))
    .await;
    let named = Agent::enrolled(&coordinator, "demo/edge --var site=Oslo", "pi").await;
    assert_eq!(named.identity.unwrap().name.as_str(), "oslo-pi");
    let refusal =
        Agent::new(&coordinator, "pi").enroll(&coordinator.token("demo/edge").await).await.unwrap_err();
    assert_says(&refusal.message, "the variable `site` is not set");
}

#[tokio::test]
async fn a_free_seat_for_a_worker_does_not_unlock_a_nodes_secrets() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let token = coordinator.token("demo/workers").await;
    let shared = "host: {files: [{path: /key, content: '{{ vars.pin }}', template: true, secret: true}]}";
    for (entry, shared) in [
        ("host: {files: [{path: /key, content: x, secret: true}]}", ""),
        ("host: {environment: {A: b}}", ""),
        ("host: {run: ['true']}", ""),
        ("host: {hooks: {reset: {after: ['true']}}}", ""),
        ("vars: {db_password: x}", ""),
        ("vars: {db: 'postgres://me:x@db'}", ""),
        ("config: {api: {extraArgs: {oidc-client-secret: x}}}", ""),
        ("flags: ['--kubelet-extra-args=--api-key=x']", ""),
        ("proxy: {https: 'http://me:x@proxy:3128'}", ""),
        ("vars: {pin: '1234'}", shared),
    ] {
        coordinator.apply(&spec(&format!("{POOLS}{shared}\nnodes: {{cp1: {{{entry}}}}}"))).await.unwrap();
        let refusal = Agent::new(&coordinator, "cp1").enroll(&token).await.expect_err(entry);
        assert_says(&refusal.message, "needs approval to claim `nodes.cp1`");
        coordinator.run("node reject cp1").await.unwrap();
    }
    Agent::enrolled(&coordinator, "demo/control", "cp1").await;
    assert_eq!(coordinator.node("cp1").await["pool"], "control");
}

#[tokio::test]
async fn a_free_seat_is_enough_for_an_entry_without_secrets() {
    let entry = "vars: {disk: vdb}, labels: {rack: a}, proxy: {https: 'http://proxy:3128'}";
    let coordinator = Coordinator::with_cluster(&format!("{POOLS}nodes: {{w1: {{{entry}}}}}")).await;
    let agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    assert_eq!(agent.identity.unwrap().name.as_str(), "w1");
}

#[tokio::test]
async fn a_pool_filled_by_lowering_its_count_has_been_full() {
    let three = POOLS.replace("count: 1", "count: 3");
    let coordinator = Coordinator::with_cluster(&three).await;
    Agent::enrolled(&coordinator, "demo/control", "c1").await;
    for pools in [POOLS, &three] {
        coordinator.apply(&spec(pools)).await.unwrap();
    }
    let refusal =
        Agent::new(&coordinator, "c2").enroll(&coordinator.token("demo/control").await).await.unwrap_err();
    assert_says(&refusal.message, "has been full");
}
