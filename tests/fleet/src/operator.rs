//! An administrator's connection to the REST API.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::header::AUTHORIZATION;
use hyper::http::request::Builder;
use muster_common::ids::{NodeId, NodeName};
use muster_common::secret::{Content, Secret};
use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use crate::net::{Answer, Connection, request};
use crate::site::Site;

const LIMIT: Duration = Duration::from_secs(120);

/// The part of a node's record that only the simulator's own doings may change.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: NodeId,
    pub name: NodeName,
    pub cluster: String,
    pub pool: String,
    pub state: NodeState,
    pub since: Timestamp,
    pub joined: bool,
    pub version: Option<String>,
    #[serde(rename = "nodeIP")]
    pub node_ip: Option<String>,
    pub enrolled_at: Timestamp,
    pub certificate_expires_at: Option<Timestamp>,
    /// The revision of the spec that it has reported.
    pub generation: Option<u64>,
}

pub struct Operator {
    connection: Connection,
    token: Secret,
}

impl Operator {
    pub async fn connect(site: &Site) -> Result<Self> {
        let connection =
            Connection::open(Ipv4Addr::LOCALHOST, site.port, "127.0.0.1", site.tls()?, None).await;
        Ok(Self { connection: connection.context("an operator cannot connect")?, token: site.admin_token()? })
    }

    async fn ask<T: DeserializeOwned>(&mut self, head: Builder, body: Vec<u8>) -> Result<T> {
        let request = request(head.header(AUTHORIZATION, format!("Bearer {}", self.token.expose())), body);
        let path = request.uri().path();
        loop {
            let response = self.connection.begin(&request, LIMIT).await.with_context(|| path.to_owned())?;
            let answer = Answer::read(response).await?;
            if let Some(hint) = answer.overload() {
                tokio::time::sleep(hint).await;
                continue;
            }
            let status = answer.status;
            ensure!(
                status.is_success(),
                "{path} answered {status}: {}",
                String::from_utf8_lossy(&answer.body)
            );
            return serde_json::from_slice(&answer.body).with_context(|| format!("cannot read {path}"));
        }
    }

    pub async fn apply(&mut self, spec: String) -> Result<()> {
        let body = serde_json::to_vec(&json!({"spec": Content(spec.into_bytes())}))?;
        self.ask::<IgnoredAny>(hyper::Request::post("/api/v1/clusters"), body).await.map(drop)
    }

    pub async fn token(&mut self, cluster: &str, pool: &str) -> Result<Secret> {
        #[derive(Deserialize)]
        struct NewToken {
            token: Secret,
        }
        let head = hyper::Request::post(format!("/api/v1/clusters/{cluster}/pools/{pool}/tokens"));
        Ok(self.ask::<NewToken>(head, b"{}".into()).await?.token)
    }

    pub async fn records(&mut self) -> Result<Vec<Record>> {
        self.ask(hyper::Request::get("/api/v1/nodes"), Vec::new()).await
    }

    /// Among the latest 10,000, which is all that the API lists.
    pub async fn offline_events(&mut self) -> Result<usize> {
        #[derive(Deserialize)]
        struct Event {
            kind: String,
        }
        let events: Vec<Event> =
            self.ask(hyper::Request::get("/api/v1/events?limit=10000"), Vec::new()).await?;
        Ok(events.iter().filter(|event| event.kind == "node-offline").count())
    }
}
