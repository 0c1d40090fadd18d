//! Heartbeats that ride on the request for an assignment, turns, and overload.

use muster_common::digest::Sha256;
use muster_common::wire::*;
use reqwest::{Client, Method, Response, StatusCode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::agent::send;
use crate::support::*;

fn with_file(content: &str) -> String {
    spec(&format!("{POOLS}host: {{files: [{{path: /etc/motd, content: {content}}}]}}"))
}

async fn poll(agent: &Agent, connection: &Client, have: Option<Sha256>) -> Response {
    let reported = Sha256::of(serde_json::to_vec(&agent.report).unwrap());
    let request = connection.get(agent.url(route::ASSIGNMENT)).query(&[("have", have)]);
    request.header(REPORTED_HEADER, reported.to_string()).send().await.unwrap()
}

async fn tag(response: Response) -> Option<Sha256> {
    Some(response.json::<Delivery>().await.expect("an assignment came").tag)
}

fn header<'r>(response: &'r Response, name: &str) -> Option<&'r str> {
    response.headers().get(name).map(|value| value.to_str().unwrap())
}

#[tokio::test]
async fn a_request_is_a_heartbeat_only_while_the_store_has_the_report() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let connection = agent.client();
    let is_heard =
        async |agent: &Agent| header(&poll(agent, &connection, None).await, HEARD_HEADER).is_some();
    assert!(!is_heard(&agent).await);
    agent.tell().await;
    assert!(is_heard(&agent).await);
    agent.report.state = NodeState::Waiting;
    assert!(!is_heard(&agent).await);
    agent.tell().await;
    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert!(header(&poll(&agent, &agent.client(), None).await, HEARD_HEADER).is_some());
}

#[tokio::test]
async fn a_kept_connection_learns_of_what_happened_between_its_requests() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    agent.tell().await;
    let (connection, mut have) = (agent.client(), None);
    for content in ["one", "two"] {
        coordinator.apply(&with_file(content)).await.unwrap();
        let later = tag(poll(&agent, &connection, have).await).await;
        assert_ne!(std::mem::replace(&mut have, later), later);
    }
    coordinator.run("node remove w1 --yes").await.unwrap();
    let refusal: Refusal = poll(&agent, &connection, have).await.json().await.unwrap();
    assert_eq!(refusal.code, RefusalCode::NodeRemoved);
}

/// Connections that the coordinator has answered on, and so counts.
async fn crowd(coordinator: &Coordinator, count: usize) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    for _ in 0..count {
        let mut stream = TcpStream::connect(("127.0.0.1", coordinator.port)).await.unwrap();
        stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").await.unwrap();
        stream.read_u8().await.unwrap();
        streams.push(stream);
    }
    streams
}

#[tokio::test]
async fn as_connections_run_out_ready_nodes_get_turns_then_agents_give_way_to_operators() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.start(&["--max-connections", "200"]).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let mut ready = Agent::enrolled(&coordinator, "demo/workers", "ready").await;
    let busy = Agent::enrolled(&coordinator, "demo/workers", "busy").await;
    ready.report.state = NodeState::Ready;
    ready.tell().await;
    let ask = async |agent: &Agent| {
        let response = poll(agent, &agent.client(), None).await;
        (response.status(), header(&response, "retry-after").map(str::to_owned))
    };
    let (held, turn) = ((StatusCode::OK, None), (StatusCode::OK, Some("15".to_owned())));
    assert_eq!(ask(&ready).await, held);

    let mut streams = crowd(&coordinator, 182).await;
    assert_eq!([ask(&ready).await, ask(&busy).await], [turn.clone(), held.clone()]);
    // An earlier agent would take a turn for a fault.
    let earlier = send(ready.request(Method::GET, route::ASSIGNMENT)).await.unwrap();
    assert_eq!(header(&earlier, "retry-after"), None);
    drop(earlier);

    streams.extend(crowd(&coordinator, 13).await);
    assert_eq!(ask(&busy).await, (StatusCode::SERVICE_UNAVAILABLE, Some("3".to_owned())));
    assert_eq!(coordinator.get("nodes").await.len(), 2);
    drop(streams);
    eventually("room again", async || (ask(&ready).await == held).then_some(())).await;
}
