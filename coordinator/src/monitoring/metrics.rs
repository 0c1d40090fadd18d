//! The fleet in Prometheus's text format. No label names a node, so the series do not grow with the fleet.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;

use crate::error::Result;
use crate::fleet::expiry::CertificateKind;
use crate::fleet::rollout::RolloutState;
use crate::fleet::{Coordinator, Overview};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A name and its help. One that ends in `_total` is a counter.
type Metric = (&'static str, &'static str);

const BUILD: Metric = ("muster_build_info", "The coordinator's release.");
const CLUSTER: Metric = ("muster_cluster_info", "A cluster's distro, and the release in its spec.");
const READY: Metric = ("muster_cluster_ready", "1 if the cluster is ready, as `muster wait` sees it.");
const NODES: Metric = ("muster_nodes", "Admitted nodes, by state.");
const EXPECTED: Metric = ("muster_nodes_expected", "Nodes that the pool should have.");
const WAITING: Metric =
    ("muster_nodes_awaiting_admission", "Newcomers that wait for a seat or for approval.");
const ROLLOUT: Metric = ("muster_rollout_state", "1 for the state that the cluster's rollout is in.");
const ROLLOUT_FAILED: Metric = ("muster_rollout_failed", "1 if a failure has paused the rollout.");
const ROLLOUT_LEFT: Metric = ("muster_rollout_nodes_left", "Nodes that the rollout has yet to reach.");
const EXPIRY: Metric =
    ("muster_certificate_expiry_timestamp_seconds", "When the first certificate of this kind lapses.");
const BACKUP: Metric =
    ("muster_last_backup_timestamp_seconds", "When the latest backup was taken; 0 if never.");
const CONNECTIONS: Metric = ("muster_connections", "Connections that this coordinator holds.");
const MOST_CONNECTIONS: Metric = ("muster_connections_limit", "Near this many, nodes check in by turns.");
const OVERLOADS: Metric =
    ("muster_overload_refusals_total", "Agents' requests that were told to come back later.");
const COORDINATORS: Metric =
    ("muster_coordinators", "Live coordinators on this database, this one included.");
const DELIVERED: Metric = ("muster_webhook_delivered_total", "Messages that the webhook has taken.");
const FAILURES: Metric = ("muster_webhook_failures_total", "Tries of the webhook that failed.");
const LOST: Metric = ("muster_webhook_lost_total", "Messages that were given up on, or met a full queue.");

/// The format wants all samples of a metric together.
#[derive(Default)]
struct Page(Vec<(Metric, String)>);

impl Page {
    /// Labels hold only checked names and versions, so none needs escaping.
    fn add(&mut self, metric: Metric, labels: &[(&str, &str)], value: impl Display) {
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let line = format!("{}{labels} {value}\n", metric.0);
        match self.0.iter_mut().find(|(known, _)| *known == metric) {
            Some((_, lines)) => lines.push_str(&line),
            None => self.0.push((metric, line)),
        }
    }

    fn add_cluster(&mut self, Overview { status, nodes }: &Overview) {
        let cluster = ("cluster", status.name.as_str());
        let version = status.version.as_ref().map_or("", |version| version.as_str());
        self.add(CLUSTER, &[cluster, ("distro", status.distro.as_str()), ("version", version)], 1);
        self.add(READY, &[cluster], u8::from(status.ready));
        let mut counts = HashMap::<_, u32>::new();
        for node in nodes {
            *counts.entry((&node.pool, node.admitted.then_some(node.state))).or_default() += 1;
        }
        for pool in &status.pools {
            let count = |state| counts.get(&(&pool.name, state)).copied().unwrap_or(0);
            let label = ("pool", pool.name.as_str());
            for state in NodeState::ALL {
                self.add(NODES, &[cluster, label, ("state", state.as_str())], count(Some(*state)));
            }
            self.add(EXPECTED, &[cluster, label], pool.expected);
            self.add(WAITING, &[cluster, label], count(None));
        }
        if let Some(rollout) = &status.rollout {
            use RolloutState::{Complete, Paused, Running, Waiting};
            for state in [Complete, Running, Waiting, Paused] {
                self.add(ROLLOUT, &[cluster, ("state", state.as_str())], u8::from(state == rollout.state));
            }
            self.add(ROLLOUT_FAILED, &[cluster], u8::from(rollout.failed));
            self.add(ROLLOUT_LEFT, &[cluster], rollout.left);
        }
        let agent = nodes.iter().filter_map(|node| node.certificate_expires_at).min();
        let distro = nodes.iter().filter_map(|node| node.distro_certificates_expire_at).min();
        self.add_expiry(Some(cluster.1), CertificateKind::Agent, agent);
        self.add_expiry(Some(cluster.1), CertificateKind::Distro, distro);
    }

    fn add_expiry(&mut self, cluster: Option<&str>, kind: CertificateKind, end: Option<Timestamp>) {
        let labels = cluster.map(|name| ("cluster", name)).into_iter().chain([("kind", kind.as_str())]);
        if let Some(end) = end {
            self.add(EXPIRY, &labels.collect::<Vec<_>>(), seconds(end));
        }
    }

    fn text(self) -> String {
        let families = self.0.into_iter().map(|((name, help), lines)| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
        });
        families.collect()
    }
}

fn seconds(at: Timestamp) -> i64 {
    at.millis() / 1000
}

impl Coordinator {
    pub async fn metrics(self: &Arc<Self>) -> Result<String> {
        let mut page = Page::default();
        page.add(BUILD, &[("version", env!("CARGO_PKG_VERSION"))], 1);
        let capacity = &self.equipment.capacity;
        page.add(CONNECTIONS, &[], capacity.connections());
        page.add(MOST_CONNECTIONS, &[], capacity.limit());
        page.add(OVERLOADS, &[], capacity.refused.load(Ordering::Relaxed));
        page.add(COORDINATORS, &[], self.peers.others().len() + 1);
        self.overviews().await?.iter().for_each(|overview| page.add_cluster(overview));
        page.add_expiry(None, CertificateKind::CoordinatorCa, self.end_of_own_authority()?);
        let clusters = self.store().read().await?.clusters().await?;
        for (cluster, backup) in clusters.iter().zip(self.latest_backups(&clusters).await) {
            let name = cluster.name().as_str();
            page.add_expiry(Some(name), CertificateKind::ClusterCa, cluster.end_of_authorities()?);
            if let Some(taken_at) = backup {
                page.add(BACKUP, &[("cluster", name)], taken_at.map_or(0, seconds));
            }
        }
        if let Some(tally) = self.equipment.webhook.as_ref().map(|webhook| &webhook.tally) {
            for (metric, count) in
                [(DELIVERED, &tally.delivered), (FAILURES, &tally.failed_tries), (LOST, &tally.lost)]
            {
                page.add(metric, &[], count.load(Ordering::Relaxed));
            }
        }
        Ok(page.text())
    }
}
