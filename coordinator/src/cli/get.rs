//! `get`: lists as tables, JSON or YAML.

use anyhow::Result;
use muster_common::timestamp::Timestamp;
use reqwest::Method;
use serde::Serialize;

use super::client::Client;
use super::output::{self, Output, or_dash};
use crate::fleet::expiry::CertificateStatus;
use crate::fleet::{ClusterStatus, NodeStatus, TokenStatus};
use crate::store::Event;
use crate::units::age;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    #[value(alias = "cluster")]
    Clusters,
    #[value(alias = "node")]
    Nodes,
    #[value(alias = "token")]
    Tokens,
    #[value(aliases = ["certificate", "certs"])]
    Certificates,
    #[value(alias = "event")]
    Events,
}

#[derive(clap::Args)]
pub struct Get {
    /// What to list
    #[arg(ignore_case = true)]
    kind: Kind,
    /// Only in this cluster
    #[arg(long)]
    cluster: Option<String>,
    /// How many of the latest events
    #[arg(long, default_value_t = 200, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    output: Output,
}

impl Get {
    pub async fn run(self) -> Result<()> {
        let (client, cluster) = (Client::connect()?, self.cluster.as_deref());
        match (self.kind, cluster) {
            (Kind::Clusters, Some(name)) => {
                self.print(vec![client.get(&["clusters", name], None).await?], CLUSTERS, cluster_row)
            }
            (Kind::Clusters, None) => {
                self.print(client.get(&["clusters"], None).await?, CLUSTERS, cluster_row)
            }
            (Kind::Nodes, _) => self.print(client.get(&["nodes"], cluster).await?, NODES, node_row),
            (Kind::Tokens, _) => self.print(client.get(&["tokens"], cluster).await?, TOKENS, token_row),
            (Kind::Certificates, _) => {
                self.print(client.get(&["certificates"], cluster).await?, CERTIFICATES, certificate_row)
            }
            (Kind::Events, _) => {
                let request = client.request(Method::GET, &["events"])?.query(&[("cluster", cluster)]);
                self.print(client.fetch(request.query(&[("limit", self.limit)])).await?, EVENTS, event_row)
            }
        }
    }

    fn print<T: Serialize, const N: usize>(
        &self,
        items: Vec<T>,
        head: [&str; N],
        row: fn(&T) -> [String; N],
    ) -> Result<()> {
        self.output.print(&items, |items| {
            output::table([head.map(str::to_owned)].into_iter().chain(items.iter().map(row)))
        })
    }
}

const CLUSTERS: [&str; 6] = ["NAME", "DISTRO", "VERSION", "READY", "AGE", "REASON"];

fn cluster_row(cluster: &ClusterStatus) -> [String; 6] {
    let ready = format!("{}/{}", cluster.ready_nodes, cluster.expected_nodes);
    let (name, distro, version) =
        (cluster.name.to_string(), cluster.distro.to_string(), or_dash(cluster.version.as_ref()));
    [name, distro, version, ready, age(cluster.created_at), cluster.reason.clone()]
}

const NODES: [&str; 7] = ["NAME", "CLUSTER", "POOL", "STATE", "FOR", "ADDRESS", "REASON"];

fn node_row(node: &NodeStatus) -> [String; 7] {
    let (name, cluster, pool) = (node.name.to_string(), node.cluster.to_string(), node.pool.to_string());
    let ip = node.node_ip.or(node.source.filter(|_| !node.admitted));
    let address = node.talos.as_ref().map_or(or_dash(ip), |talos| talos.address.host().to_owned());
    [name, cluster, pool, node.state.to_string(), age(node.since), address, node.reason.clone()]
}

const TOKENS: [&str; 6] = ["ID", "POOL", "NODE", "STATE", "USES", "EXPIRES"];

fn token_row(token: &TokenStatus) -> [String; 6] {
    let uses = token.max_uses.map_or(token.uses.to_string(), |most| format!("{}/{most}", token.uses));
    let (id, pool) = (token.id.to_string(), format!("{}/{}", token.cluster, token.pool));
    [id, pool, or_dash(token.name.as_ref()), token.state.as_str().to_owned(), uses, or_dash(token.expires_at)]
}

const CERTIFICATES: [&str; 6] = ["KIND", "CLUSTER", "NAME", "EXPIRES", "LEFT", "RENEWAL"];

fn certificate_row(certificate: &CertificateStatus) -> [String; 6] {
    let CertificateStatus { kind, cluster, name, expires_at, renewal } = certificate;
    let left = expires_at.since(Timestamp::now());
    let left = if left.is_zero() { "expired".to_owned() } else { crate::units::short(left) };
    let day = expires_at.to_date_time().date().to_string();
    [kind.as_str().to_owned(), or_dash(cluster.as_ref()), name.clone(), day, left, renewal.clone()]
}

const EVENTS: [&str; 4] = ["TIME", "CLUSTER", "NODE", "MESSAGE"];

fn event_row(event: &Event) -> [String; 4] {
    let message = match &event.actor {
        Some(actor) if !names(&event.message, actor) => {
            format!("{} (by {})", event.message, muster_common::text::printable(actor, 200))
        }
        _ => event.message.clone(),
    };
    [event.at.to_string(), or_dash(event.cluster.as_ref()), or_dash(event.node.as_ref()), message]
}

/// As a whole word, since a name as short as `ci` is part of many.
fn names(message: &str, actor: &str) -> bool {
    let in_word = |c: char| c.is_alphanumeric() || c == '-';
    let mut found = message.match_indices(actor);
    found
        .any(|(at, _)| !message[..at].ends_with(in_word) && !message[at + actor.len()..].starts_with(in_word))
}
