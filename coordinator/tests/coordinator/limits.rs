//! What lies past each limit of one caller.

use std::net::{IpAddr, SocketAddr};
use std::process::Stdio;

use futures_util::future::join_all;
use muster_common::wire::*;
use reqwest::{Method, RequestBuilder, header};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use crate::access::browser::new_token;
use crate::logs::{asked, post};
use crate::support::*;

fn at(coordinator: &Coordinator, host: u8) -> Agent {
    let mut agent = Agent::new(coordinator, "box");
    agent.source = Some([127, 0, 2, host].into());
    agent
}

/// Repeats a request until it is told to wait, and returns that refusal. The count's period may end once meanwhile.
pub async fn until_held_up(allowed: usize, mut request: impl FnMut(usize) -> RequestBuilder) -> Refusal {
    for number in 0..=2 * allowed {
        let response = request(number).send().await.unwrap();
        if response.status() == 429 {
            assert!(number >= allowed, "held up after only {number}");
            let wait: u64 = response.headers()[header::RETRY_AFTER].to_str().unwrap().parse().unwrap();
            assert!((1..=61).contains(&wait));
            return response.json().await.unwrap();
        }
    }
    panic!("it was never held up")
}

#[tokio::test]
async fn every_way_to_log_in_counts_failures_by_their_source() {
    let coordinator = Coordinator::started().await;
    let ways: [fn(&Agent, &reqwest::Client, String) -> RequestBuilder; 3] = [
        |agent, client, token| client.get(agent.url("/api/v1/clusters")).bearer_auth(token),
        |agent, client, token| client.post(agent.url("/api/v1/session")).json(&json!({"token": token})),
        |agent, client, token| client.post(agent.url("/login/v1/ca")).json(&json!({"token": token})),
    ];
    for (host, way) in (1..).zip(ways) {
        let agent = at(&coordinator, host);
        let client = agent.client();
        let refusal = until_held_up(30, |number| way(&agent, &client, format!("{number:064}"))).await;
        assert_says(&refusal.message, "too many failed logins from this address");
    }
    assert!(coordinator.get("clusters").await.is_empty());
}

#[tokio::test]
async fn refused_enrollments_are_held_up_and_a_good_token_beside_them_is_not() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let (token, mut agent) = (coordinator.token("demo/workers").await, at(&coordinator, 1));
    let (client, mut facts) = (agent.client(), agent.report.facts.clone());
    let refusal = until_held_up(60, |number| {
        facts.hostname = format!("box{number}");
        client.post(agent.url(route::ENROLL)).json(&json!({"token": "wrong", "csr": "", "facts": facts}))
    });
    let refusal = refusal.await;
    assert_eq!(refusal.code, RefusalCode::TokenRefused);
    assert_says(
        &refusal.message,
        "too many refused enrollments from this address: the enrollment token is wrong",
    );
    agent.enroll(&token).await.unwrap();

    let talos = at(&coordinator, 2);
    let (client, mut statuses) = (talos.client(), Vec::new());
    while !statuses.contains(&429) && statuses.len() < 200 {
        let asked = client.get(talos.url("/talos/v1/config/demo?token=wrong"));
        statuses.push(asked.send().await.unwrap().status().as_u16());
    }
    assert!((61..=121).contains(&statuses.len()), "{statuses:?}");
}

#[tokio::test]
async fn a_newcomer_that_keeps_changing_its_name_is_held_up() {
    let manual = format!("{POOLS}  edge: {{role: worker, enrollment: {{approval: manual}}}}");
    let coordinator = Coordinator::with_cluster(&manual).await;
    let (token, agent) = (coordinator.token("demo/edge").await, at(&coordinator, 1));
    let (client, csr, mut facts) = (agent.client(), agent.csr(), agent.report.facts.clone());
    let mut ask = |number: usize| {
        facts.hostname = format!("box{number}");
        client.post(agent.url(route::ENROLL)).json(&json!({"token": token, "csr": csr, "facts": facts}))
    };
    for _ in 0..130 {
        assert_eq!(ask(0).send().await.unwrap().status(), 409, "the same request is never held up");
    }
    let refusal = until_held_up(60, |number| ask(number + 1)).await;
    assert_eq!(refusal.code, RefusalCode::NotAdmittedYet);
    assert_says(&refusal.message, "needs approval");
}

#[tokio::test]
async fn a_node_cannot_flood_the_store_or_the_events() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let (client, url) = (agent.client(), agent.url(route::REPORT));
    let mut flap = |number: usize| {
        agent.report.state = [NodeState::Failed, NodeState::Preparing][number % 2];
        client.post(&url).json(&agent.report)
    };
    for number in 0..140 {
        flap(number).send().await.unwrap().error_for_status().unwrap();
    }
    let events = coordinator.events("node-failed").await;
    assert_eq!(events.len(), 60);
    assert_says(&events[59], "its next events are left out");

    agent.report.state = NodeState::Waiting;
    agent.report.log = vec!["x".repeat(2000); 100];
    agent.report.reason = Some(Reason::new("y".repeat(20_000)));
    agent.tell().await;
    let node = coordinator.node("w1").await;
    assert_eq!(node["log"], json!(vec!["x".repeat(600) + "…"; 20]));
    assert_eq!(node["reason"], "y".repeat(600) + "…");

    let other = Agent::enrolled(&coordinator, "demo/workers", "w2").await;
    let client = other.client();
    let refusal = until_held_up(600, |number| client.post(&url).json(&number)).await;
    assert_says(&refusal.message, "too many changed reports from this node");
}

#[tokio::test]
async fn a_body_or_a_head_over_its_limit_is_refused() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let (agent, admin) =
        (Agent::enrolled(&coordinator, "demo/workers", "w1").await, coordinator.data("admin.token"));
    for (path, limit) in [
        ("/login/v1/ca", 4 << 10),
        ("/api/v1/session", 4 << 10),
        (route::ENROLL, 256 << 10),
        (route::RENEW, 256 << 10),
        (route::REPORT, 256 << 10),
        (RETURN_ROUTE, 256 << 10),
        (LOGS_ROUTE, 256 << 10),
        ("/api/v1/clusters", 10 << 20),
    ] {
        for (size, status) in [(limit, 400), (limit + 1, 413)] {
            let request = agent.request(Method::POST, path).bearer_auth(admin.trim());
            let request = request.header(header::CONTENT_TYPE, "application/json").body("x".repeat(size));
            assert_eq!(request.send().await.unwrap().status(), status, "{size} bytes to {path}");
        }
    }
    let mut stream = connect(&coordinator, 1).await;
    stream.write_all(format!("GET / HTTP/1.1\r\na: {}", "x".repeat(64 << 10)).as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");
}

async fn connect(coordinator: &Coordinator, host: u8) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.bind(SocketAddr::new(IpAddr::from([127, 0, 2, host]), 0)).unwrap();
    socket.connect(([127, 0, 0, 1], coordinator.port).into()).await.unwrap()
}

#[tokio::test]
async fn one_address_cannot_take_every_connection() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.start(&["--max-connections", "400"]).await;
    let answered = async |host| {
        let mut stream = connect(&coordinator, host).await;
        stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").await.ok()?;
        stream.read_u8().await.ok().map(|_| stream)
    };
    let mut held = Vec::new();
    for _ in 0..500 {
        held.extend(answered(1).await);
    }
    assert_eq!(held.len(), 256);
    assert!(answered(2).await.is_some());
    held.pop();
    eventually("room again", async || answered(1).await).await;
}

#[tokio::test]
async fn silent_slow_and_deaf_connections_are_closed() {
    // It takes as long as the limits are, and has nothing to do with the store.
    if has_postgres() {
        return;
    }
    let coordinator = Coordinator::started().await;
    let agent =
        std::fs::read_dir(coordinator.path("data/agents")).unwrap().next().unwrap().unwrap().file_name();
    let beginnings = [
        String::new(),
        "\x16\x03\x01".to_owned(),
        "GET /healthz HTTP/1.1\r\nHo".to_owned(),
        "GET /healthz HTTP/1.1\r\n\r\n".to_owned(),
        "POST /login/v1/ca HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{"
            .to_owned(),
        format!("GET /download/agent/{} HTTP/1.1\r\n\r\n", agent.display()).repeat(10),
    ];
    let _streams = join_all(beginnings.iter().map(async |beginning| {
        let mut stream = connect(&coordinator, 1).await;
        stream.write_all(beginning.as_bytes()).await.unwrap();
        stream
    }))
    .await;
    // With the one that asks.
    let count = async || {
        let metrics = coordinator.api(Method::GET, "metrics").send().await.unwrap().text().await.unwrap();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("muster_connections ")?.parse::<usize>().ok())
            .unwrap()
    };
    eventually("all are held", async || (count().await > beginnings.len()).then_some(())).await;
    let closed = async {
        while count().await > 1 {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    };
    tokio::time::timeout(3 * PATIENCE, closed).await.expect("a connection is still held");
}

#[tokio::test]
async fn a_followed_log_ends_with_its_token() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let token = new_token(&coordinator, "viewer --role read-only").await;
    let mut follow = coordinator.command(&["logs", "w1", "-f"]);
    follow.env_remove("MUSTER_DATA_DIR").env("MUSTER_URL", coordinator.url()).env("MUSTER_CA", "data/ca.crt");
    let mut follower = follow.env("MUSTER_TOKEN", token).stdout(Stdio::piped()).spawn().unwrap();
    let (request, mut lines) =
        (asked(&agent, true).await, BufReader::new(follower.stdout.take().unwrap()).lines());
    assert!(post(&agent, &request, 0, "before", None).await);
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "before");
    coordinator.run("api-token revoke viewer").await.unwrap();
    post(&agent, &request, 1, "after", None).await;
    assert_says(&lines.next_line().await.unwrap().unwrap(), "has ended");
    assert_eq!(lines.next_line().await.unwrap(), None);
}
