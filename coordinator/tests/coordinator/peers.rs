//! Several coordinators on one PostgreSQL.

use std::fs;

use futures_util::future::join_all;
use muster_common::digest::Sha256;
use muster_common::wire::*;
use reqwest::{Method, StatusCode};

use crate::logs::{asked, post};
use crate::store::sql;
use crate::support::agent::send;
use crate::support::*;

async fn pair(pools: &str) -> Option<(Coordinator, Coordinator)> {
    if !has_postgres() {
        return None;
    }
    let first = Coordinator::with_cluster(pools).await;
    let second = first.beside().await;
    await_company(&first, 2).await;
    Some((first, second))
}

async fn await_company(coordinator: &Coordinator, count: usize) {
    eventually("the other coordinators", async || {
        let page = coordinator.api(Method::GET, "metrics").send().await.unwrap();
        page.text().await.unwrap().contains(&format!("muster_coordinators {count}\n")).then_some(())
    })
    .await;
}

#[tokio::test]
async fn controllers_at_different_coordinators_get_one_grant_and_the_survivor_keeps_the_deadline() {
    let Some((mut first, second)) = pair("pools:\n  control: {role: controller, count: 3}").await else {
        return;
    };
    let mut agents = Vec::new();
    for (name, coordinator) in [("c1", &first), ("c2", &second)] {
        agents.push(Agent::enrolled(coordinator, "demo/control", name).await);
    }
    // Two of three found only at a deadline, and only the first coordinator has set an alarm for it.
    for (host, agent) in (1..).zip(&mut agents) {
        agent.turn_to(&first);
        agent.prepare(host).await;
        agent.turn_to(&second);
    }
    first.kill().await;
    join_all(agents.iter_mut().map(Agent::become_ready)).await;
    assert_eq!(second.events("founding-granted").await.len(), 1);
    first.start(&[]).await;
    assert_eq!(first.get("clusters").await[0]["founded"], true);
}

#[tokio::test]
async fn what_happens_at_one_shows_at_the_other() {
    let Some((first, second)) = pair(POOLS).await else { return };
    assert!(second.get("nodes").await.is_empty());
    let mut agent = Agent::enrolled(&first, "demo/workers", "w1").await;
    for (state, shown) in [(NodeState::Waiting, "waiting"), (NodeState::Failed, "failed")] {
        agent.report.state = state;
        agent.tell().await;
        assert_eq!(second.get("nodes").await[0]["state"], shown);
    }

    let usage = r#"{"cpuPercent":7,"memoryUsedBytes":1,"memoryBytes":2,"diskUsedBytes":1,"diskBytes":2}"#;
    let report = agent.request(Method::POST, route::REPORT).json(&agent.report);
    send(report.header(USAGE_HEADER, usage)).await.unwrap();
    // A peer that is slow to answer is left out.
    let shown = async || second.node("w1").await.get("usage").filter(|usage| !usage.is_null()).cloned();
    assert_eq!(eventually("the usage", shown).await["cpuPercent"], 7);

    let answer =
        async { post(&agent, &asked(&agent, true).await, 0, "a line", Some(LogEnd::Complete)).await };
    assert_eq!(tokio::join!(second.run("logs w1"), answer), (Ok("a line\n".to_owned()), true));

    let before = agent.current().await.upkeep.spec_revision;
    let changed = spec(&format!("{POOLS}host: {{files: [{{path: /etc/motd, content: new}}]}}"));
    let (applied, _) =
        tokio::join!(second.apply(&changed), agent.until(|it| it.upkeep.spec_revision > before));
    applied.unwrap();
}

#[tokio::test]
async fn a_coordinator_that_was_cut_off_reads_everything_again() {
    let Some((first, second)) = pair(POOLS).await else { return };
    let mut agent = Agent::enrolled(&first, "demo/workers", "w1").await;
    assert_eq!(second.get("nodes").await[0]["state"], "pending");
    let url = first.database.as_deref().unwrap();
    let cut = "SELECT pg_terminate_backend(backend::int)::text FROM coordinators \
               WHERE joined_at_millis = (SELECT max(joined_at_millis) FROM coordinators)";
    assert_eq!(sql(url, cut).await, ["true"]);
    agent.report.state = NodeState::Failed;
    agent.tell().await;
    eventually("the report", async || (second.get("nodes").await[0]["state"] == "failed").then_some(()))
        .await;
    await_company(&first, 2).await;
}

#[tokio::test]
async fn without_its_database_a_coordinator_vouches_for_no_node() {
    let Some((first, _second)) = pair(POOLS).await else { return };
    let agent = Agent::enrolled(&first, "demo/workers", "w1").await;
    let connection = agent.client();
    let poll =
        |have: Option<Sha256>| send(connection.get(agent.url(route::ASSIGNMENT)).query(&[("have", have)]));
    let have = Some(poll(None).await.unwrap().json::<Delivery>().await.unwrap().tag);
    let (server, name) = first.database.as_deref().unwrap().rsplit_once('/').unwrap();
    let server = format!("{server}/postgres");
    sql(&server, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
    sql(
        &server,
        &format!("SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE datname = '{name}'"),
    )
    .await;
    assert!(poll(have).await.is_err(), "the request was held to its end");
    sql(&server, &format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await;
    eventually("an answer", async || poll(None).await.ok()).await;
}

#[tokio::test]
async fn an_upload_and_an_admin_token_outlive_the_coordinator_that_they_came_from() {
    let Some((mut first, second)) = pair(POOLS).await else { return };
    let binary = "#!/bin/sh\necho k0s\n";
    fs::write(first.path("k0s"), binary).unwrap();
    first.run(&format!("artifact add k0s {K0S} k0s --arch amd64")).await.unwrap();
    let third = first.beside().await;
    first.kill().await;
    for coordinator in [&second, &third] {
        let mut agent = Agent::enrolled(coordinator, "demo/workers", "w").await;
        agent.until(|assignment| matches!(assignment.binary, Pending::Ready(_))).await;
        let fetched =
            send(agent.request(Method::GET, &format!("{}/{}", route::ARTIFACTS, Sha256::of(binary))));
        assert_eq!(fetched.await.unwrap().text().await.unwrap(), binary);
    }

    let status = async |token: &str, path: &str| {
        Agent::new(&second, "x").request(Method::GET, path).bearer_auth(token).send().await.unwrap().status()
    };
    let old = first.data("admin.token");
    assert_eq!(status(old.trim(), "/api/v1/clusters").await, StatusCode::OK);
    assert_eq!(status(old.trim(), "/peer/v1/files").await, StatusCode::UNAUTHORIZED);
    fs::remove_file(first.path("data/admin.token")).unwrap();
    first.start(&[]).await;
    assert_eq!(status(old.trim(), "/api/v1/clusters").await, StatusCode::UNAUTHORIZED);
    for coordinator in [&first, &second, &third] {
        assert_eq!(status(coordinator.data("admin.token").trim(), "/api/v1/clusters").await, StatusCode::OK);
    }
}
