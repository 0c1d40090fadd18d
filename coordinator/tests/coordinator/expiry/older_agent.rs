//! The documents of the last agent that could not update itself. Old user-data installs it to this day,
//! so they are kept by hand and must not follow the wire types.

use muster_common::digest::Sha256;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::agent::send;
use crate::support::{Agent, Coordinator, K0S, eventually, spec};

const SPEC: &str = "host: {files: [{path: /etc/a, content: b}], run: ['true']}
pools: {control: {role: controller+worker, count: 1, labels: {node-role.kubernetes.io/edge: ''}}}";

fn facts() -> Value {
    json!({
        "hostname": "old", "arch": "amd64", "os": "debian", "osVersion": "13", "kernel": "6.12", "cpus": 2,
        "memoryBytes": 1073741824, "ipv4": "192.0.2.1", "ipv6": null, "agentVersion": "0.1.0",
    })
}

fn report(delivery: &Value, state: &str, grant: &Value, tasks: Value) -> Value {
    json!({
        "generation": delivery["generation"], "state": state, "step": "ready", "reason": null,
        "steps": [{"name": "enroll", "state": "done", "startedAt": "2026-01-31T12:00:00.000Z", "durationMs": 5}],
        "log": [], "facts": facts(), "tasks": tasks, "addons": null,
        "standing": {
            "address": "192.0.2.1", "externalAddress": null, "prepared": true, "grant": grant,
            "serving": state == "ready", "joined": delivery["assignment"]["order"]["do"] == "serve", "stoodDown": null,
        },
    })
}

/// It skips other fields. `TEXT` and `NUMBER` stand for any.
fn reads(expected: &Value, found: &Value) -> bool {
    match expected {
        Value::Object(fields) => {
            fields.iter().all(|(name, it)| found.get(name).is_some_and(|found| reads(it, found)))
        }
        Value::Array(items) => found.as_array().is_some_and(|found| {
            found.len() == items.len() && items.iter().zip(found).all(|(it, found)| reads(it, found))
        }),
        _ if expected == "TEXT" => found.is_string(),
        _ if expected == "NUMBER" => found.is_u64(),
        _ => expected == found,
    }
}

async fn post(agent: &Agent, route: &str, body: Value) -> Value {
    let response =
        send(agent.request(Method::POST, &format!("/agent/v1/{route}")).json(&body)).await.unwrap();
    response.json().await.unwrap_or_default()
}

async fn delivery(agent: &Agent, part: Value) -> Value {
    let expected =
        json!({"generation": {"epoch": "NUMBER", "number": "NUMBER"}, "tag": "TEXT", "assignment": part});
    eventually(&expected.to_string(), async || {
        let response = send(agent.request(Method::GET, "/agent/v1/assignment")).await.unwrap();
        Some(response.json().await.unwrap()).filter(|found| reads(&expected, found))
    })
    .await
}

#[tokio::test]
async fn an_older_agent_enrolls_renews_founds_and_becomes_ready() {
    let coordinator = Coordinator::started().await;
    let (release, binary) = (format!("/k0s/{K0S}"), "#!/bin/sh\n");
    coordinator
        .mirror
        .put(&format!("{release}/sha256sums.txt"), &format!("{} *k0s-{K0S}-amd64\n", Sha256::of(binary)));
    coordinator.mirror.put(&format!("{release}/k0s-{K0S}-amd64"), binary);
    coordinator.apply(&spec(SPEC)).await.unwrap();
    let (mut agent, token) = (Agent::new(&coordinator, "old"), coordinator.token("demo/control").await);
    let identity = json!({
        "id": "TEXT", "name": "old", "cluster": "demo", "pool": "control", "certificate": "TEXT", "renewAfter": "TEXT",
    });
    let enrolled =
        post(&agent, "enroll", json!({"token": token, "csr": agent.csr(), "facts": facts()})).await;
    assert!(reads(&identity, &enrolled));
    agent.identity = serde_json::from_value(enrolled).unwrap();
    assert!(reads(&identity, &post(&agent, "renew", json!({"csr": agent.csr()})).await));

    let first = json!({
        "cluster": "TEXT", "name": "old", "role": "controller+worker", "distro": "k0s", "version": K0S,
        "binary": {"ready": {"sha256": "TEXT", "size": "NUMBER"}},
        "setup": {"ready": {
            "host": {"files": [{"path": "/etc/a", "content": "TEXT", "mode": "0644", "dirMode": "0755", "owner": "TEXT", "group": "TEXT", "secret": false}], "run": ["true"]},
            "settings": {"apiPort": 6443, "nodeIp": "defaultRoute", "config": {}},
        }},
        "credentials": {"serverCa": "TEXT", "workerToken": "TEXT", "controller": {"token": "TEXT", "pki": {"ca.key": "TEXT"}}},
        "order": {"do": "wait", "reason": {"cause": "TEXT"}},
    });
    let first = delivery(&agent, first).await;
    post(&agent, "report", report(&first, "waiting", &Value::Null, json!({}))).await;

    let peers = json!([{"name": "old", "address": "192.0.2.1"}]);
    let founding =
        delivery(&agent, json!({"order": {"do": "found", "grant": "NUMBER", "founders": peers}})).await;
    let grant = &founding["assignment"]["order"]["grant"];
    post(&agent, "report", report(&founding, "ready", grant, json!({}))).await;

    let work = json!({"do": "label", "node": "old", "labels": {"node-role.kubernetes.io/edge": ""}});
    let serving =
        json!({"order": {"do": "serve", "servers": peers}, "tasks": [{"id": "TEXT", "work": work}]});
    let serving = delivery(&agent, serving).await;
    let task = serving["assignment"]["tasks"][0]["id"].as_str().unwrap();
    post(&agent, "report", report(&serving, "ready", grant, json!({task: "done"}))).await;
    post(&agent, "report", report(&delivery(&agent, json!({"tasks": []})).await, "ready", grant, json!({})))
        .await;
    coordinator.run("wait demo --timeout 20s").await.unwrap();
}
