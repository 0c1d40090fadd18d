//! Lists come from memory. They must say what the store does, as soon as it does.

use futures_util::future::join_all;
use muster::store::{Database, LockedStore, MasterKey, NODES_AT_ONCE};
use muster_common::digest::Sha256;
use muster_common::ids::Term;
use muster_common::secret::Secret;
use muster_common::wire::{Pending, Running};
use serde_json::Value;

use crate::support::*;

const BINARY: &str = "#!/bin/sh\necho k0s\n";

/// The listed nodes, which must be those in the store, each as `describe` reads it from there.
async fn listed(coordinator: &Coordinator) -> Vec<Value> {
    let listed = coordinator.get("nodes").await;
    let sqlite = Database::Sqlite(coordinator.path("data/muster.db"));
    let database = coordinator.database.as_ref().map_or(sqlite, |url| url.parse().unwrap());
    let key = MasterKey::parse(&Secret::new(coordinator.data("master.key").trim())).unwrap();
    let store = LockedStore::open(&database).await.unwrap().unlock(key);
    let (mut session, mut plain) = (store.read().await.unwrap(), Vec::new());
    for cluster in session.clusters().await.unwrap() {
        for node in session.nodes(cluster.id()).await.unwrap() {
            plain.push(coordinator.node(node.name.as_str()).await);
        }
    }
    assert_eq!(listed, plain);
    listed
}

async fn states(coordinator: &Coordinator) -> String {
    let line = |node: &Value| format!("{} {}", node["name"], node["state"]).replace('"', "");
    listed(coordinator).await.iter().map(line).collect::<Vec<_>>().join(", ")
}

/// The cluster, which a coordinator that reads everything afresh must see alike.
async fn cluster(coordinator: &mut Coordinator) -> Value {
    let kept = (coordinator.get("clusters").await, coordinator.get("nodes").await);
    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert_eq!(kept, (coordinator.get("clusters").await, coordinator.get("nodes").await));
    kept.0[0].clone()
}

async fn join(agent: &mut Agent, host: u8) {
    let assignment = agent.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;
    let running = Running { edition: assignment.upkeep.edition.unwrap(), version: assignment.version };
    (agent.report.standing.term, agent.report.standing.running) = (Some(Term(0)), Some(running));
    agent.prepare(host).await;
    agent.become_ready().await;
}

#[tokio::test]
async fn lists_follow_the_store_through_a_clusters_life() {
    let mut coordinator = Coordinator::started().await;
    // What is said of a download does not outlast a restart, so it must succeed.
    coordinator.mirror.put(&format!("/k0s/{K0S}/k0s-{K0S}-amd64"), BINARY);
    let sums = format!("{} *k0s-{K0S}-amd64\n", Sha256::of(BINARY));
    coordinator.mirror.put(&format!("/k0s/{K0S}/sha256sums.txt"), &sums);
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let mut controller = Agent::enrolled(&coordinator, "demo/control", "c").await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w").await;
    Agent::enrolled(&coordinator, "demo/workers", "idle").await;
    let token = coordinator.token("demo/workers").await;
    let mut late = Agent::new(&coordinator, "late");
    late.enroll(&token).await.unwrap_err();
    assert_eq!(states(&coordinator).await, "c pending, idle pending, late pending, w pending");

    join(&mut controller, 1).await;
    join(&mut worker, 2).await;
    coordinator.run("node remove idle --yes").await.unwrap();
    late.enroll(&token).await.unwrap();
    late.tell().await;
    assert_eq!(states(&coordinator).await, "c ready, late preparing, w ready");
    let first = cluster(&mut coordinator).await;
    assert_eq!(first["readyNodes"], 2);

    // No node reports, so only the spec and the backlog tell that they are behind.
    coordinator.apply(&spec(&POOLS.replace("{role", "{flags: [--debug], role"))).await.unwrap();
    let behind = listed(&coordinator).await.remove(2);
    assert_eq!((&behind["upToDate"], &behind["generation"]), (&false.into(), &first["specRevision"]));
    worker.report.standing.staged = worker.current().await.upkeep.edition;
    worker.tell().await;
    let staged = listed(&coordinator).await.remove(2);
    let second = cluster(&mut coordinator).await;
    assert_eq!((&staged["upToDate"], &staged["generation"]), (&false.into(), &second["specRevision"]));
    assert_eq!(second["rollout"]["left"], 2);
    assert_says(second["reason"].as_str().unwrap(), "c has yet to download");

    // A turn is in the cluster's state, and not in the node's record.
    coordinator.apply(&spec(POOLS)).await.unwrap();
    assert_eq!(states(&coordinator).await, "c ready, late preparing, w ready");
    coordinator.run("node remove w --yes --timeout 100ms").await.unwrap_err();
    assert_eq!(states(&coordinator).await, "c ready, late preparing, w removing");

    coordinator.run("delete demo --yes").await.unwrap();
    assert_eq!(states(&coordinator).await, "");
    coordinator.apply(&spec(POOLS)).await.unwrap();
    Agent::enrolled(&coordinator, "demo/workers", "w").await;
    assert_eq!(states(&coordinator).await, "w pending");
}

#[tokio::test]
async fn a_report_shows_at_once_while_others_are_being_written_and_read() {
    let mut coordinator = Coordinator::with_cluster(&format!("{POOLS}  edge: {{role: worker}}\n")).await;
    let token = coordinator.token("demo/edge").await;
    let mut agents: Vec<_> =
        (0..=NODES_AT_ONCE).map(|n| Agent::new(&coordinator, &format!("n{n:03}"))).collect();
    for agent in &mut agents {
        agent.enroll(&token).await.unwrap();
    }
    join_all(agents.iter_mut().enumerate().take(4).map(async |(n, agent)| {
        for round in 0..5 {
            agent.report.log = vec![format!("round {round}")];
            agent.tell().await;
            assert_eq!(coordinator.get("nodes").await[n]["log"][0], agent.report.log[0]);
        }
    }))
    .await;
    cluster(&mut coordinator).await;
    assert_eq!(coordinator.get("nodes").await.len(), agents.len());
}
