//! Every route, as every kind of caller. routes.txt has what each must be answered.

use std::collections::BTreeSet;
use std::fs;

use clap::Parser;
use muster::pki::introduction::Question;
use muster::server::{Options, Server};
use muster_common::digest::Sha256;
use muster_common::wire::*;
use reqwest::{Method, RequestBuilder, header};
use serde_json::{Value, json};

use super::browser::{Browser, new_token};
use crate::support::*;

const TABLE: &str = include_str!("routes.txt");
const BINARY: &str = "#!/bin/sh\n";

/// A method, a path and a status for each caller.
fn rows() -> impl Iterator<Item = (&'static str, &'static str, Vec<u16>)> {
    TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        (words[0], words[1], words[2..].iter().map(|status| status.parse().unwrap()).collect())
    })
}

struct Caller {
    agent: Agent,
    token: Option<String>,
    cookie: Option<String>,
}

impl Caller {
    /// It shows all that it has, wherever a route might look for it.
    fn ask(&self, method: &str, path: &str) -> RequestBuilder {
        let (agent, token) = (&self.agent, self.token.as_deref().unwrap_or_default());
        let voucher = agent.identity.as_ref().and_then(|identity| identity.voucher.as_deref());
        let body = match path {
            route::ENROLL => json!({"token": token, "csr": agent.csr(), "facts": agent.report.facts}),
            route::RENEW => json!({"csr": agent.csr()}),
            route::REPORT => json!(agent.report),
            RETURN_ROUTE => json!({"voucher": voucher.unwrap_or_default(), "report": agent.report}),
            LOGS_ROUTE => json!({"id": "absentabsent", "number": 0, "lines": []}),
            "/api/v1/session" => json!({"token": token}),
            "/login/v1/ca" => json!(Question::of(Sha256::of(token))),
            _ => json!({}),
        };
        let mut request = agent.request(method.parse().unwrap(), path);
        if method != "GET" {
            request = request.json(&body);
        }
        if let Some(cookie) = &self.cookie {
            request = request.header(header::COOKIE, cookie);
        }
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

/// In the order of the table's columns.
async fn callers(coordinator: &Coordinator) -> Vec<Caller> {
    let node = async |pool, name| Caller {
        agent: Agent::enrolled(coordinator, pool, name).await,
        token: None,
        cookie: None,
    };
    let holder = |token| Caller { agent: Agent::new(coordinator, "newcomer"), token, cookie: None };
    let operator = async |arguments| {
        let token = new_token(coordinator, arguments).await;
        Caller { cookie: Some(Browser::signed_in(coordinator, &token).await.cookie), ..holder(Some(token)) }
    };
    let mut controller = node("demo/control", "controller").await;
    controller.agent.prepare(1).await;
    controller.agent.become_ready().await;
    let revoked = node("demo/workers", "revoked").await;
    coordinator.run("node remove revoked --yes").await.unwrap();
    vec![
        holder(None),
        holder(Some(coordinator.token("demo/workers").await)),
        node("demo/workers", "worker").await,
        controller,
        node("other/control", "foreign").await,
        revoked,
        operator("reader --role read-only").await,
        operator("boss --role admin").await,
    ]
}

/// With the things that exist, where there is one.
fn fill(path: &str, token_id: &Value) -> String {
    let digest = Sha256::of(BINARY).to_string();
    let part = |part| match part {
        "{cluster}" => "demo",
        "{pool}" => "workers",
        "{node}" => "newcomer",
        "{id}" => token_id.as_str().unwrap(),
        "{name}" if path.starts_with("/assets") => "main.js",
        "{name}" => "reader",
        "{sha256}" | "{digest}" => &digest,
        "{backup}" => "absentabsent",
        "{distro}" => "k0s",
        "{version}" => K0S,
        "{arch}" => "amd64",
        "{code}" => "7KQM-2XPD-9RTA",
        "{instance}" => "i-0",
        fixed => fixed,
    };
    path.split('/').map(part).collect::<Vec<_>>().join("/")
}

#[tokio::test]
async fn each_caller_gets_what_the_table_says() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.start_with_tiny_agent().await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    coordinator.apply(&spec(POOLS).replace("demo", "other").replace("v1.34.3", "v1.34.2")).await.unwrap();
    fs::write(coordinator.path("k0s"), BINARY).unwrap();
    coordinator.run(&format!("artifact add k0s {K0S} k0s --arch amd64")).await.unwrap();
    let (mut callers, mut wrong) = (callers(&coordinator).await, Vec::new());
    let token_id = coordinator.get("tokens").await[0]["id"].clone();

    for (number, (method, path, expected)) in (1..).zip(rows()) {
        let mut statuses = Vec::new();
        for caller in &mut callers {
            // So that no limit on failures from one address hides an answer.
            caller.agent.source = Some([127, 0, 1, number].into());
            // No agent is here to send a log, so an operator gets as far as the check of this number.
            let query = if path.ends_with("}/logs") { "?lines=99999" } else { "" };
            statuses.push(
                caller.ask(method, &(fill(path, &token_id) + query)).send().await.unwrap().status().as_u16(),
            );
        }
        if statuses != expected {
            wrong.push(format!("{method} {path} {statuses:?}"));
        }
    }
    assert!(wrong.is_empty(), "these were answered otherwise:\n{}", wrong.join("\n"));
}

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    options: Options,
}

/// axum lists its paths only in `Debug`.
async fn paths_of_the_router() -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("muster-agent-amd64"), BINARY).unwrap();
    let mut options = Serve::parse_from(["serve", "--listen=127.0.0.1:0"]).options;
    (options.data_dir, options.agent_dir) = (Some(folder.path().join("data")), Some(folder.path().into()));
    options.database = None;
    let described = format!("{:?}", muster::api::router(Server::prepare(options).await.unwrap().coordinator));
    let paths = described.split('"').filter(|text| text.starts_with('/') && !text.contains("__private__"));
    paths.map(str::to_owned).collect()
}

#[tokio::test]
async fn the_table_has_a_row_for_every_route() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.start_with_tiny_agent().await;
    // It is answered before the router is asked.
    let mut routes = BTreeSet::from([format!("GET {}", route::ASSIGNMENT)]);
    for path in paths_of_the_router().await {
        let request = Agent::new(&coordinator, "x").request(Method::TRACE, &fill(&path, &json!("id")));
        let answer = request.send().await.unwrap();
        let methods = answer.headers()[header::ALLOW].to_str().unwrap().split(',');
        routes.extend(methods.filter(|method| *method != "HEAD").map(|method| format!("{method} {path}")));
    }
    let listed = rows().map(|(method, path, _)| format!("{method} {path}")).collect();
    assert_eq!(routes.symmetric_difference(&listed).collect::<Vec<_>>(), [""; 0]);
}
