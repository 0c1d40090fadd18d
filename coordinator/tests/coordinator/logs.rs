//! Logs and usage, which pass through the coordinator and are not stored.

use std::process::Stdio;

use muster_common::wire::*;
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::agent::send;
use crate::support::*;

async fn worker(coordinator: &Coordinator, name: &str) -> Agent {
    let agent = Agent::enrolled(coordinator, "demo/workers", name).await;
    agent.tell().await;
    agent
}

/// Waits for assignments as an agent does, until it is asked for a log.
pub async fn asked(agent: &Agent, understands: bool) -> LogRequest {
    let mut have = None;
    loop {
        let poll = agent.request(Method::GET, route::ASSIGNMENT).query(&[("have", have)]);
        let response = send(if understands { poll.header(LOGS_HEADER, "1") } else { poll }).await.unwrap();
        if let Some(list) = response.headers().get(LOGS_HEADER) {
            return serde_json::from_slice::<Vec<LogRequest>>(list.as_bytes()).unwrap().pop().unwrap();
        }
        have = Some(response.json::<Delivery>().await.expect("the long poll was woken").tag);
    }
}

pub async fn post(agent: &Agent, request: &LogRequest, number: u64, line: &str, end: Option<LogEnd>) -> bool {
    let batch = LogBatch { id: request.id.clone(), number, lines: vec![line.to_owned()], end };
    send(agent.request(Method::POST, LOGS_ROUTE).json(&batch)).await.is_ok()
}

#[tokio::test]
async fn a_log_comes_from_its_own_node_once_and_as_plain_text() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let (one, other) = (worker(&coordinator, "one").await, worker(&coordinator, "other").await);
    let answer = async {
        let request = asked(&one, true).await;
        assert_eq!((request.source, request.lines, request.follow), (LogSource::Distro, 7, false));
        assert!(!post(&other, &request, 0, "not its log", None).await);
        for _ in 0..2 {
            assert!(post(&one, &request, 0, "a\x1b[2Jb\nc", None).await);
        }
        assert!(post(&one, &request, 1, &"x".repeat(5000), Some(LogEnd::Complete)).await);
    };
    let (printed, ()) = tokio::join!(coordinator.run("logs demo/one --source distro --lines 7"), answer);
    assert_eq!(printed.unwrap(), format!("a [2Jb c\n{}…\n", "x".repeat(601)));

    let mut follower = coordinator.command(&["logs", "one", "-f"]).stdout(Stdio::piped()).spawn().unwrap();
    let (request, mut lines) =
        (asked(&one, true).await, BufReader::new(follower.stdout.take().unwrap()).lines());
    assert_eq!((request.source, request.follow), (LogSource::Agent, true));
    for (number, line) in (0..).zip(["first", "second"]) {
        assert!(post(&one, &request, number, line, None).await);
        assert_eq!(lines.next_line().await.unwrap().unwrap(), line);
    }
    follower.kill().await.unwrap();
    // A repeated batch is not passed on, so only the reader's going can end this.
    eventually("the end", async || (!post(&one, &request, 1, "", None).await).then_some(())).await;
}

#[tokio::test]
async fn a_log_that_cannot_be_had_says_why() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let (old, new) = (worker(&coordinator, "old").await, worker(&coordinator, "new").await);
    tokio::select! {
        said = coordinator.run("logs old") => assert_says(&said.unwrap_err(), "is of an earlier release"),
        _ = asked(&old, false) => panic!("an earlier agent was asked for a log"),
    }
    let failure = Some(LogEnd::Failed("no\x1bjournal".to_owned()));
    let answer = async { post(&new, &asked(&new, true).await, 0, "", failure).await };
    let (said, _) = tokio::join!(coordinator.run("logs new"), answer);
    assert_says(&said.unwrap_err(), "new cannot send this log: no journal");
    for (line, expected) in [
        ("logs new --lines 5001", "at most 5000 lines"),
        ("logs new --source command", "did you mean `commands`?"),
        ("logs nwe", "did you mean `new`?"),
    ] {
        assert_says(&coordinator.run(line).await.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn usage_is_shown_within_its_bounds_and_is_not_stored() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    let agent = worker(&coordinator, "one").await;
    assert_eq!(coordinator.node("one").await.get("usage"), None);
    let usage = json!({
        "cpuPercent": 250, "memoryUsedBytes": 1 << 29, "memoryBytes": 1 << 30, "diskUsedBytes": u64::MAX, "diskBytes": 1 << 30,
    });
    let report = agent.request(Method::POST, route::REPORT).json(&agent.report);
    send(report.header(USAGE_HEADER, usage.to_string())).await.unwrap();
    let described = coordinator.run("describe one").await.unwrap();
    assert_says(&described, "CPU 100%, memory 0.5 of 1.0 GiB, disk 1.0 of 1.0 GiB");
    assert_eq!(coordinator.get("nodes").await[0]["usage"]["memoryUsedBytes"], 1 << 29);
    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert_eq!(coordinator.node("one").await.get("usage"), None);
}
