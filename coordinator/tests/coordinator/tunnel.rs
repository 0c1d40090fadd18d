mod ends;

use std::time::Duration;

use ends::{Controller, Kubectl, stand_by};
use muster_common::wire::{Pending, RefusalCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const THREE: &str = "pools:\n  control: {role: controller+worker, count: 3}\n  workers: {role: worker}\n";

/// Controllers c1, c2 and so on, which have founded the cluster.
async fn founded<const N: usize>() -> (Coordinator, [Controller; N]) {
    let coordinator = Coordinator::with_cluster(&THREE.replace('3', &N.to_string())).await;
    let mut agents = Vec::new();
    for number in 1..=N {
        let mut agent = Agent::enrolled(&coordinator, "demo/control", &format!("c{number}")).await;
        agent.prepare(number as u8).await;
        agents.push(agent);
    }
    for agent in &mut agents {
        agent.become_ready().await;
    }
    (coordinator, std::array::from_fn(|_| Controller(agents.remove(0))))
}

async fn assert_ends(mut stream: impl AsyncRead + Unpin) {
    tokio::time::timeout(PATIENCE, stream.read_u8()).await.expect("it is still open").unwrap_err();
}

#[tokio::test]
async fn a_summoned_controller_carries_bytes_with_back_pressure_and_half_close() {
    let (coordinator, [c1]) = founded().await;
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    let (client, mut server) = tokio::join!(kubectl.connect(), c1.carry());
    let mut client = client.unwrap();

    // With nobody reading, writes must come to a stop well before this much is held anywhere.
    let (chunk, mut sent) = ([7; 1 << 14], 0);
    while let Ok(written) = tokio::time::timeout(Duration::from_millis(200), client.write(&chunk)).await {
        sent += written.unwrap();
        assert!(sent < 128 << 20);
    }
    let mut received = Vec::new();
    let (closed, read) = tokio::join!(client.shutdown(), server.read_to_end(&mut received));
    closed.and(read).unwrap();
    assert!(received == vec![7; sent]);

    server.write_all(b"after the end").await.unwrap();
    server.shutdown().await.unwrap();
    let mut reply = String::new();
    client.read_to_string(&mut reply).await.unwrap();
    assert_eq!(reply, "after the end");
}

#[tokio::test]
async fn a_connection_to_one_coordinator_is_carried_through_another() {
    if !has_postgres() {
        return;
    }
    let (first, [c1]) = founded().await;
    let second = first.beside().await;
    let kubectl = Kubectl::new(&second, "--tunnel").await;
    let (client, mut server) = tokio::join!(kubectl.connect(), c1.carry());
    let mut client = client.unwrap();
    client.write_u8(1).await.unwrap();
    server.write_u8(2).await.unwrap();
    assert_eq!((server.read_u8().await.unwrap(), client.read_u8().await.unwrap()), (1, 2));
}

#[tokio::test]
async fn a_connection_passes_over_a_silent_controller_and_one_whose_api_is_down() {
    let (coordinator, [c1, c2, c3]) = founded().await;
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    let (client, _silent, (), mut server) = tokio::join!(
        kubectl.connect(),
        c1.pick_up(),
        c2.refuse("its API server does not answer"),
        c3.carry()
    );
    client.unwrap().write_u8(3).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 3);

    let (client, ..) =
        tokio::join!(kubectl.connect(), c1.refuse("one"), c2.refuse("two\r\x1b[2J"), c3.refuse("three"));
    assert_says(
        &client.unwrap_err(),
        "503 muster: no controller of demo can carry the tunnel (c1: one; c2: two  [2J; c3: three)",
    );
}

#[tokio::test]
async fn a_request_that_its_agent_has_lost_does_not_cost_the_connection() {
    let (coordinator, [c1]) = founded().await;
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    let (client, _streams) =
        tokio::join!(kubectl.connect(), async { (c1.pick_up().await, c1.carry().await) });
    client.unwrap();
}

#[tokio::test]
async fn removing_a_controller_ends_its_streams() {
    let (coordinator, [mut c1, mut c2, mut c3]) = founded().await;
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    let (client, server) = tokio::join!(kubectl.connect(), c1.carry());
    tokio::select! {
        removed = coordinator.run("node remove c1 --yes") => drop(removed.unwrap()),
        _ = async { tokio::join!(c1.do_tasks(), c2.do_tasks(), c3.do_tasks()) } => panic!("all were removed"),
    }
    assert_ends(client.unwrap()).await;
    assert_ends(server).await;
    assert_eq!(stand_by(&c1.0).await.unwrap_err().code, RefusalCode::NodeRemoved);
}

#[tokio::test]
async fn deleting_a_cluster_ends_its_streams_and_its_credentials() {
    let (coordinator, [c1]) = founded().await;
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    let (client, _server) = tokio::join!(kubectl.connect(), c1.carry());
    coordinator.run("delete demo --yes").await.unwrap();
    assert_ends(client.unwrap()).await;
    coordinator.apply(&spec(THREE)).await.unwrap();
    assert_says(
        &kubectl.connect().await.unwrap_err(),
        "403 muster: the cluster that this kubeconfig is for has been deleted",
    );
}

#[tokio::test]
async fn only_a_controller_that_is_in_the_cluster_may_stand_by() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let outsider = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    for agent in [worker, outsider, Agent::new(&coordinator, "stranger")] {
        assert_eq!(stand_by(&agent).await.unwrap_err().code, RefusalCode::Unauthorized);
    }
}

#[tokio::test]
async fn only_a_current_tunnel_credential_gets_through_and_only_to_its_cluster() {
    let (coordinator, [_c1]) = founded().await;
    coordinator.apply(&spec(POOLS).replace("demo", "other")).await.unwrap();
    let brief = Kubectl::new(&coordinator, "--tunnel --expires 1s").await;
    let mut kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    for target in ["other.tunnel.muster.internal:443", &format!("127.0.0.1:{}", coordinator.port)] {
        let refusal = kubectl.ask(&format!("CONNECT {target}")).await.unwrap_err();
        assert_says(
            &refusal,
            "403 muster: these credentials lead only to https://demo.tunnel.muster.internal",
        );
    }
    assert_says(&kubectl.ask("GET /api/v1/clusters").await.unwrap_err(), "405");
    for identity in [Kubectl::new(&coordinator, "--expires 1h").await.identity, None] {
        kubectl.identity = identity;
        assert_says(
            &kubectl.connect().await.unwrap_err(),
            "403 muster: these credentials do not open the tunnel",
        );
    }
    let elsewhere = async || brief.ask("CONNECT elsewhere.test:443").await.unwrap_err();
    eventually("the expiry", async || elsewhere().await.contains("this kubeconfig expired at").then_some(()))
        .await;
}

#[tokio::test]
async fn the_plugin_gives_tunnel_credentials_and_the_file_holds_no_secret() {
    let (coordinator, [c1]) = founded().await;
    // Its cached credential must not be taken for the other's.
    Kubectl::new(&coordinator, "--exec --expires 1h").await;
    let kubectl = Kubectl::new(&coordinator, "--exec --tunnel --expires 1h").await;
    tokio::join!(kubectl.connect(), c1.carry()).0.unwrap();
    assert_says(&coordinator.events("kubeconfig-issued").await.concat(), "for kubectl and the tunnel");

    let file = coordinator.run("kubeconfig --tunnel=https://muster.test:8443 demo --exec").await.unwrap();
    assert_says(&file, "https://muster.test:8443");
    assert!(!file.contains("client-key") && !file.contains(coordinator.data("admin.token").trim()));
    assert_says(
        &coordinator.run("kubeconfig demo --tunnel=muster.test").await.unwrap_err(),
        "write https://HOST:PORT",
    );
    assert_says(&coordinator.run("kubeconfig deno --tunnel").await.unwrap_err(), "did you mean `demo`?");
}

#[tokio::test]
async fn with_no_controller_or_only_an_earlier_agent_the_error_says_so() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let issued = coordinator.command(&["kubeconfig", "demo", "--tunnel"]).output().await.unwrap();
    assert!(issued.status.success());
    assert_says(&String::from_utf8_lossy(&issued.stderr), "warning: no controller of demo is up yet");
    let kubectl = Kubectl::new(&coordinator, "--tunnel").await;
    assert_says(&kubectl.connect().await.unwrap_err(), "no controller of demo is up yet");

    let mut earlier = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    earlier.prepare(1).await;
    earlier.become_ready().await;
    // The empty mirror's refusal is the last change to its assignment.
    earlier.until(|it| matches!(&it.binary, Pending::Awaited(why) if why.fix.is_some())).await;
    tokio::select! {
        refusal = kubectl.connect() => assert_says(&refusal.unwrap_err(), "c1: its agent is of an earlier release"),
        _ = earlier.next() => panic!("an earlier agent was summoned"),
    }
}
