//! Asking the other controllers themselves whether they serve.

use std::time::Duration;

use muster_common::endpoint::Endpoint;
use muster_common::wire::{Peer, Settings};
use tokio::task::JoinSet;

use super::Subject;
use super::api::client_tls;
use crate::agent::Agent;
use crate::distro::api_port;
use crate::net::{Connection, Request};

const LIMIT: Duration = Duration::from_secs(5);

pub async fn count_ready(agent: &Agent, subject: &Subject, peers: &[Peer], settings: &Settings) -> usize {
    let Ok((_, tls)) = client_tls(&agent.root, subject) else { return 0 };
    let mut probes = JoinSet::new();
    for peer in peers {
        let (server, tls) = (Endpoint::from(peer.address).or_port(api_port(settings)), tls.clone());
        probes.spawn(tokio::time::timeout(LIMIT, async move {
            Connection::open(&server, server.host(), tls).await?.send(&Request::get("/readyz")).await
        }));
    }
    let answers = probes.join_all().await;
    answers.into_iter().flatten().flatten().filter(|answer| answer.status.is_success()).count()
}
