//! Reading a spec back, and applying it again without its files.

use std::fs;

use muster_common::secret::Content;
use muster_common::wire::Refusal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::agent::send;
use crate::support::*;

pub async fn read_back(coordinator: &Coordinator, cluster: &str) -> (String, u64) {
    let response = send(coordinator.api(Method::GET, &format!("clusters/{cluster}/spec"))).await.unwrap();
    let answer: Value = response.json().await.unwrap();
    (answer["spec"].as_str().unwrap().to_owned(), answer["revision"].as_u64().unwrap())
}

/// Returns the outcome.
pub async fn post(
    coordinator: &Coordinator,
    route: &str,
    text: &str,
    revision: u64,
) -> Result<Value, Refusal> {
    let request = json!({"spec": Content(text.into()), "keepSources": true, "ifRevision": revision});
    let response = send(coordinator.api(Method::POST, route).json(&request)).await?;
    Ok(response.json::<Value>().await.unwrap()["outcome"].take())
}

const FILES: &str = "# why
images: [all.tar]
host: {files: [{path: /etc/x, source: x, mode: 0640}, {path: /etc/y, content: \"hunter2\\n\\n\"}]}
labels: {a: '', b: 'no'}
charts: [{name: c, repo: 'https://charts.example', version: 1.10, values: {a: {}, b: null, c: 'on', d: '0644'}}]";

#[tokio::test]
async fn a_spec_comes_back_as_written_and_applies_without_its_files() {
    let coordinator = Coordinator::started().await;
    let written = spec(&format!("{POOLS}{FILES}"));
    for (name, content) in [("all.tar", "tar"), ("x", "x"), ("spec.yaml", &written)] {
        fs::write(coordinator.path(name), content).unwrap();
    }
    coordinator.run("apply -f spec.yaml --set pools.workers.count=3").await.unwrap();
    let (text, revision) = read_back(&coordinator, "demo").await;
    assert_eq!(text, written.replace("count: 2", "count: 3"));

    let commented = text.replace("# why", "# why not");
    for route in ["diff", "clusters"] {
        assert_eq!(post(&coordinator, route, &commented, revision).await.unwrap(), "unchanged");
        for (old, new) in
            [("all.tar", "new.tar"), ("source: x", "source: new"), ("name: demo", "name: other")]
        {
            let refusal = post(&coordinator, route, &text.replace(old, new), revision).await.unwrap_err();
            assert_says(&refusal.message, "send a new one with `muster apply");
        }
    }
    assert_eq!(read_back(&coordinator, "demo").await, (commented, revision));
    for file in fs::read_dir(coordinator.path("data")).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }

    // A joined node makes the next change a rollout, which can be undone.
    let mut controller = Agent::enrolled(&coordinator, "demo/control", "c").await;
    controller.prepare(1).await;
    controller.become_ready().await;
    let restart = format!("{text}config: {{telemetry: {{enabled: true}}}}");
    assert_eq!(post(&coordinator, "clusters", &restart, revision).await.unwrap(), "changed");
    coordinator.run("rollout undo").await.unwrap();
    let (rendered, revision) = read_back(&coordinator, "demo").await;
    assert_says(&rendered, &format!("missing.\n{}", spec("pools:")));
    assert!(!rendered.contains("taints"), "{rendered}");
    assert_eq!(post(&coordinator, "clusters", &rendered, revision).await.unwrap(), "unchanged");
}
