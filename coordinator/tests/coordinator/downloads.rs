use std::fs;
use std::time::Instant;

use muster_common::digest::Sha256;
use muster_common::wire::{Assignment, Pending, RefusalCode, route};
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use crate::support::agent::send;
use crate::support::*;

const CONTENT: &str = "0123456789";

/// Gives each answer to one connection, and returns the requests with their times.
async fn upstream(answers: &'static [&'static str]) -> (String, JoinHandle<Vec<(String, Instant)>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://me:hunter2@{}/file?signature=hunter2", listener.local_addr().unwrap());
    let server = async move {
        let mut requests = Vec::new();
        for answer in answers {
            let (mut stream, mut request) =
                (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while stream.read_line(&mut request).await.unwrap() > 2 {}
            requests.push((request, Instant::now()));
            stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await.unwrap();
        }
        requests
    };
    (url, tokio::spawn(server))
}

fn with_file(url: &str) -> String {
    let file = format!("{{path: /a, source: '{url}', sha256: {}}}", Sha256::of(CONTENT));
    format!("{POOLS}  many: {{role: worker, host: {{files: [{file}]}}}}")
}

async fn fetch(agent: &Agent) -> Result<String, RefusalCode> {
    let request = agent.request(Method::GET, &format!("{}/{}", route::ARTIFACTS, Sha256::of(CONTENT)));
    Ok(send(request).await.map_err(|refusal| refusal.code)?.text().await.unwrap())
}

fn is_set_up(assignment: &Assignment) -> bool {
    matches!(assignment.setup, Pending::Ready(_))
}

#[tokio::test]
async fn a_throttled_and_broken_download_is_explained_resumed_and_done_once_for_all() {
    let (url, requests) = upstream(&[
        "429 Slow down\r\nRetry-After: 3\r\nContent-Length: 0\r\n\r\n",
        "200 OK\r\nContent-Length: 10\r\n\r\n0123",
        "206 Partial\r\nContent-Length: 6\r\n\r\n456789",
    ])
    .await;
    let coordinator = Coordinator::with_cluster(POOLS).await;
    coordinator.apply(&spec(&format!("{POOLS}  many: {{role: worker}}"))).await.unwrap();
    let mut first = Agent::enrolled(&coordinator, "demo/many", "a").await;
    let mut second = Agent::enrolled(&coordinator, "demo/many", "b").await;
    let changed = spec(&with_file(&url));
    // Asking from before the download, since its pause is short.
    let (applied, throttled) = tokio::join!(
        coordinator.apply(&changed),
        first.until(|a| matches!(&a.setup, Pending::Awaited(why) if why.cause.contains("throttling")))
    );
    applied.unwrap();
    for agent in [&mut first, &mut second] {
        let assignment = agent.until(is_set_up).await;
        assert_eq!(fetch(agent).await.unwrap(), CONTENT);
        assert!(!serde_json::to_string(&(&throttled, assignment)).unwrap().contains("hunter2"));
    }
    let requests = requests.await.unwrap();
    assert!((requests[1].1 - requests[0].1).as_secs() >= 3, "the retry hint was not respected");
    assert!(requests[2].0.contains("range: bytes=4-"));
    assert!(!coordinator.run("get events -o json").await.unwrap().contains("hunter2"));
    let other_pool = Agent::enrolled(&coordinator, "demo/workers", "c").await;
    assert_eq!(fetch(&other_pool).await, Err(RefusalCode::NotFound));
}

#[tokio::test]
async fn a_file_with_another_digest_is_not_served() {
    let (url, _) = upstream(&["200 OK\r\nContent-Length: 3\r\n\r\nbad"]).await;
    let coordinator = Coordinator::with_cluster(&with_file(&url)).await;
    let mut agent = Agent::enrolled(&coordinator, "demo/many", "a").await;
    agent.until(|a| matches!(&a.setup, Pending::Awaited(why) if why.fix.is_some())).await;
    assert_says(&coordinator.run("get events").await.unwrap(), "/file has the digest");
    assert_eq!(fetch(&agent).await, Err(RefusalCode::NotFound));
}

#[tokio::test]
async fn an_archive_beside_the_spec_reaches_the_nodes_that_run_its_architecture() {
    let coordinator = Coordinator::started().await;
    let text = spec(&format!("{POOLS}images: [all.tar, {{source: arm.tar, arch: arm64}}]"));
    assert_says(&coordinator.apply(&text).await.unwrap_err(), "images: cannot read all.tar");
    fs::write(coordinator.path("all.tar"), CONTENT).unwrap();
    fs::write(coordinator.path("arm.tar"), "arm").unwrap();
    coordinator.apply(&text).await.unwrap();
    assert_says(&coordinator.apply(&text).await.unwrap(), "unchanged");

    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "a").await;
    let Pending::Ready(setup) = agent.current().await.setup else { panic!("the archive is awaited") };
    assert_eq!(setup.images.iter().map(|image| image.sha256).collect::<Vec<_>>(), [Sha256::of(CONTENT)]);
    assert_eq!(fetch(&agent).await.unwrap(), CONTENT);
    fs::write(coordinator.path("all.tar"), "newer").unwrap();
    assert_says(&coordinator.apply(&text).await.unwrap(), "demo changed");
}

#[tokio::test]
async fn a_disabled_node_does_not_hold_up_its_cluster_and_the_last_controller_cannot_be_disabled() {
    let pools = "pools: {control: {role: controller+worker, count: 1}, workers: {role: worker, count: 1}}\n";
    let coordinator = Coordinator::with_cluster(&format!("{pools}nodes: {{w: {{disabled: true}}}}")).await;
    let mut worker = Agent::enrolled(&coordinator, "demo/workers", "w").await;
    assert!(matches!(worker.current().await.setup, Pending::Ready(setup) if setup.disabled));
    let mut controller = Agent::enrolled(&coordinator, "demo/control", "c").await;
    controller.prepare(1).await;
    controller.become_ready().await;
    coordinator.run("wait demo --timeout 20s").await.unwrap();

    let refused = coordinator.apply(&spec(&format!("{pools}nodes: {{c: {{disabled: true}}}}"))).await;
    assert_says(&refused.unwrap_err(), "this disables every controller that has joined");
}
