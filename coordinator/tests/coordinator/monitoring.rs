//! The webhook, the metrics, and who an event says caused it.

use std::fs;

use axum::http::{HeaderMap, StatusCode};
use muster_common::wire::{NodeState, Reason};
use reqwest::Method;
use ring::hmac;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::agent::send;
use crate::support::*;

/// Holds each request until the test answers it.
struct Receiver(mpsc::UnboundedReceiver<(HeaderMap, String, oneshot::Sender<StatusCode>)>);

impl Receiver {
    async fn start() -> (String, Self) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://me:hunter2@{}/hunter2?key=hunter2", listener.local_addr().unwrap());
        let (requests, received) = mpsc::unbounded_channel();
        let router = axum::Router::new().fallback(async move |headers: HeaderMap, body: String| {
            let (answer, answered) = oneshot::channel();
            requests.send((headers, body, answer)).unwrap();
            answered.await.unwrap_or(StatusCode::GONE)
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        (url, Self(received))
    }

    async fn answer(&mut self, status: StatusCode) -> Value {
        let (headers, body, answer) = tokio::time::timeout(PATIENCE, self.0.recv()).await.unwrap().unwrap();
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"hunter2"), body.as_bytes());
        assert_eq!(headers["muster-signature"], format!("sha256={}", hex::encode(signature)));
        answer.send(status).unwrap();
        serde_json::from_str(&body).unwrap()
    }
}

async fn report(agent: &mut Agent, state: NodeState, cause: &str) {
    (agent.report.state, agent.report.reason) = (state, Some(Reason::new(cause)));
    agent.tell().await;
}

pub async fn metrics(coordinator: &Coordinator) -> String {
    send(coordinator.api(Method::GET, "metrics")).await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn the_webhook_hears_of_each_change_once_and_keeps_its_secrets() {
    let ((url, mut receiver), mut coordinator) = (Receiver::start().await, Coordinator::stopped().await);
    let refusal = coordinator.run("serve --webhook-url ftp://127.0.0.1/hunter2").await.unwrap_err();
    assert!(refusal.contains("--webhook-url takes a URL") && !refusal.contains("hunter2"), "{refusal}");
    let flags = ["--webhook-url", &url, "--webhook-secret", "hunter2"];
    coordinator.start(&flags).await;
    coordinator.apply(&spec("pools: {all: {role: single}}")).await.unwrap();
    let mut agent = Agent::enrolled(&coordinator, "demo/all", "c").await;
    // All this is taken while the receiver has yet to answer.
    for state in [NodeState::Failed, NodeState::Preparing, NodeState::Failed] {
        report(&mut agent, state, "<!channel> disk full").await;
    }
    agent.prepare(1).await;
    agent.become_ready().await;

    let failed = receiver.answer(StatusCode::SERVICE_UNAVAILABLE).await;
    assert_eq!(failed["text"], "node demo/c failed at download: &lt;!channel&gt; disk full");
    assert_eq!([&failed["kind"], &failed["cluster"], &failed["node"]], ["node-failed", "demo", "c"]);
    assert_eq!(receiver.answer(StatusCode::OK).await, failed);
    assert_eq!(receiver.answer(StatusCode::NOT_FOUND).await["text"], "cluster demo is ready: 1 of 1 nodes");
    let counts = eventually("the loss", async || {
        Some(metrics(&coordinator).await).filter(|text| text.contains("\nmuster_webhook_lost_total 1\n"))
    });
    let counts = counts.await;
    assert_says(&counts, "\nmuster_webhook_failures_total 2\n");
    assert_says(&counts, "\nmuster_webhook_delivered_total 1\n");
    assert_says(&counts, "\nmuster_cluster_ready{cluster=\"demo\"} 1\n");

    coordinator.kill().await;
    coordinator.start(&flags).await;
    // The look that finds a second cluster ready has seen the first one too.
    coordinator.apply(&spec("pools: {all: {role: single}}").replace("demo", "next")).await.unwrap();
    let mut next = Agent::enrolled(&coordinator, "next/all", "n").await;
    next.prepare(2).await;
    next.become_ready().await;
    assert_eq!(receiver.answer(StatusCode::OK).await["cluster"], "next");
    assert_eq!(coordinator.events("cluster-ready").await.len(), 2);

    let log = fs::read_to_string(coordinator.path("log")).unwrap();
    assert_says(&log, "failed, and the message is lost: it answered 404");
    assert!(!log.contains("hunter2"), "{log}");
}

#[tokio::test]
async fn metrics_count_nodes_by_pool_and_events_name_their_actor() {
    let pools = POOLS.replace("count: 2", "count: 1");
    let coordinator = Coordinator::with_cluster(&format!("{pools}  spare: {{role: worker}}")).await;
    let token = coordinator.token("demo/workers").await;
    let [mut seated, mut late] = ["seated", "late"].map(|name| Agent::new(&coordinator, name));
    seated.enroll(&token).await.unwrap();
    late.enroll(&token).await.unwrap_err();
    report(&mut seated, NodeState::Failed, "disk full").await;

    let text = metrics(&coordinator).await;
    for line in [
        "# TYPE muster_nodes gauge\n",
        "muster_cluster_ready{cluster=\"demo\"} 0\n",
        "muster_nodes{cluster=\"demo\",pool=\"workers\",state=\"failed\"} 1\n",
        "muster_nodes{cluster=\"demo\",pool=\"workers\",state=\"pending\"} 0\n",
        "muster_nodes_expected{cluster=\"demo\",pool=\"control\"} 1\n",
        "muster_nodes_awaiting_admission{cluster=\"demo\",pool=\"workers\"} 1\n",
        "muster_rollout_state{cluster=\"demo\",state=\"complete\"} 1\n",
        "muster_last_backup_timestamp_seconds{cluster=\"demo\"} 0\n",
    ] {
        assert_eq!(text.matches(line).count(), 1, "{line} in\n{text}");
    }
    assert!(!text.contains("seated"), "{text}");
    let certificates = coordinator.get("certificates").await;
    for kind in ["coordinator-ca", "cluster-ca", "agent"] {
        let first = certificates.iter().find(|it| it["kind"] == kind).unwrap()["expiresAt"].clone();
        let end: muster_common::timestamp::Timestamp = serde_json::from_value(first).unwrap();
        assert_says(&text, &format!("kind=\"{kind}\"}} {}\n", end.millis() / 1000));
    }

    coordinator.token("demo/spare").await;
    coordinator.apply(&spec(&pools)).await.unwrap();
    let events = coordinator.get("events").await;
    let actor = |kind: &str| events.iter().find(|event| event["kind"] == kind).unwrap()["actor"].clone();
    assert_eq!(
        ["cluster-applied", "token-created", "enrolled"].map(actor),
        [json!("admin"), json!("admin"), json!(null)]
    );
    let table = coordinator.run("get events").await.unwrap();
    assert_says(&table, "its pool was removed or given another role (by admin)");
    assert!(!table.contains(&format!("at {K0S} (by admin)")), "{table}");
}
