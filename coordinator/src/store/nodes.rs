//! Machines that have shown a good token: those admitted, those waiting to be, and those rejected or removed.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;
use muster_common::ids::{ClusterId, NodeId, NodeName, PoolName, Term, TokenId};
use muster_common::spec::{NodeView, Vars};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{ApprovalCode, AwsInstanceId, Facts, Reason, Report, Standing};
use serde::{Deserialize, Serialize};

use super::Session;
use super::sql::query;
use crate::planner::Due;

/// Sealed, since variables can be secrets.
pub(super) const KIND: &str = "node";
pub const NODES_AT_ONCE: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub id: NodeId,
    pub cluster: ClusterId,
    pub pool: PoolName,
    pub name: NodeName,
    /// Of its public key, which is its identity.
    pub key: Sha256,
    pub token: TokenId,
    pub vars: Vars,
    pub admission: Admission,
    pub facts: Facts,
    pub enrolled_at: Timestamp,
    /// When it entered its present state.
    pub since: Timestamp,
    pub offline: bool,
    /// Whether it has been part of the cluster in this term.
    pub joined: bool,
    /// Whether a task has been made for its labels and taints.
    pub labels_requested: bool,
    pub report: Option<Report>,
    /// Of that report as it was sent, by which its agent says that nothing has changed.
    #[serde(default)]
    pub report_digest: Option<Sha256>,
    #[serde(default)]
    pub term: Term,
    /// For an agent that cannot say what it runs: the spec has since asked for something else.
    #[serde(default)]
    pub left_behind: bool,
    /// What its Node was last to be labeled and tainted with.
    #[serde(default)]
    pub labeled: Option<Sha256>,
    /// Where it asked to enroll from, as the coordinator saw it.
    #[serde(default)]
    pub source: Option<IpAddr>,
    /// The EC2 instance that it has proved to be.
    #[serde(default)]
    pub instance: Option<AwsInstanceId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Admission {
    /// It holds no seat and no certificate.
    Waiting {
        reason: Reason,
        approved: bool,
    },
    Admitted {
        certificate_expires: Timestamp,
    },
    /// Kept, so that the machine is told to stop if it returns.
    Removed,
    /// Turned away while it waited. Like a removed one it is not listed and holds no name.
    Rejected,
}

impl Node {
    pub fn view(&self) -> NodeView<'_> {
        NodeView { id: &self.id, name: &self.name, pool: &self.pool, vars: &self.vars, facts: &self.facts }
    }

    /// What it last said of itself, unless that was of a term that is over.
    pub fn standing(&self) -> Option<&Standing> {
        self.report.as_ref().map(|report| &report.standing).filter(|standing| self.is_current(standing))
    }

    pub fn is_current(&self, standing: &Standing) -> bool {
        standing.term.unwrap_or_default() >= self.term
    }

    /// From now on it is outside the cluster, whatever it still runs.
    pub fn begin_term(&mut self) {
        (self.term, self.joined) = (Term(self.term.0 + 1), false);
        (self.labels_requested, self.labeled, self.left_behind) = (false, None, false);
    }

    pub fn is_admitted(&self) -> bool {
        matches!(self.admission, Admission::Admitted { .. })
    }

    pub fn code(&self) -> ApprovalCode {
        ApprovalCode::of(self.key)
    }

    /// Its code, for as long as an operator can approve it.
    pub fn open_code(&self) -> Option<ApprovalCode> {
        matches!(self.admission, Admission::Waiting { approved: false, .. }).then(|| self.code())
    }
}

impl Session<'_> {
    pub async fn save_node(&mut self, node: &Node) -> Result<()> {
        let admission = match node.admission {
            Admission::Waiting { .. } => "waiting",
            Admission::Admitted { .. } => "admitted",
            Admission::Removed | Admission::Rejected => "removed",
        };
        let upsert = query(
            "INSERT INTO nodes VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE SET \
             name = excluded.name, admission = excluded.admission, sealed_document = excluded.sealed_document",
        );
        let upsert = upsert.bind(node.id.as_str()).bind(node.cluster.as_str()).bind(node.pool.as_str());
        let upsert = upsert
            .bind(node.name.as_str())
            .bind(node.key.to_string())
            .bind(admission)
            .bind(self.sealed(KIND, node.id.as_str(), node)?);
        self.touch(&node.cluster, Some(&node.id));
        self.execute(upsert).await.map(drop)
    }

    pub async fn delete_node(&mut self, id: &NodeId) -> Result<()> {
        let cluster = query("SELECT cluster_id FROM nodes WHERE id = $1").bind(id.as_str());
        if let Some(cluster) = self.text(cluster).await? {
            self.touch(&cluster.parse::<ClusterId>()?, Some(id));
        }
        self.execute(query("DELETE FROM nodes WHERE id = $1").bind(id.as_str())).await.map(drop)
    }

    pub async fn node(&mut self, id: &NodeId) -> Result<Option<Node>> {
        Ok(self
            .unsealed(KIND, query("SELECT id, sealed_document FROM nodes WHERE id = $1").bind(id.as_str()))
            .await?
            .pop())
    }

    pub async fn node_with_key(&mut self, key: Sha256) -> Result<Option<Node>> {
        Ok(self
            .unsealed(
                KIND,
                query("SELECT id, sealed_document FROM nodes WHERE key_digest = $1").bind(key.to_string()),
            )
            .await?
            .pop())
    }

    /// In all clusters, without removed ones.
    pub async fn nodes_named(&mut self, name: &str) -> Result<Vec<Node>> {
        self.unsealed(
            KIND,
            query("SELECT id, sealed_document FROM nodes WHERE name = $1 AND admission <> 'removed'")
                .bind(name),
        )
        .await
    }

    pub async fn node_named(&mut self, cluster: &ClusterId, name: &NodeName) -> Result<Option<Node>> {
        let select = query(
            "SELECT id, sealed_document FROM nodes WHERE name = $1 AND cluster_id = $2 AND admission <> 'removed'",
        );
        Ok(self.unsealed(KIND, select.bind(name.as_str()).bind(cluster.as_str())).await?.pop())
    }

    /// Without removed ones, by pool and name.
    pub async fn nodes(&mut self, cluster: &ClusterId) -> Result<Vec<Node>> {
        let select = query(
            "SELECT id, sealed_document FROM nodes WHERE cluster_id = $1 AND admission <> 'removed' ORDER BY pool, name",
        );
        self.unsealed(KIND, select.bind(cluster.as_str())).await
    }

    /// Without removed ones.
    pub async fn node_ids(&mut self, cluster: &ClusterId) -> Result<Vec<NodeId>> {
        let select = query("SELECT id FROM nodes WHERE cluster_id = $1 AND admission <> 'removed'");
        self.parsed(select.bind(cluster.as_str())).await
    }

    /// Those of them that are not removed, each with its row of the backlog as of the same moment.
    pub async fn nodes_with_due(&mut self, ids: &[NodeId]) -> Result<Vec<(Node, Option<Due>)>> {
        ensure!(ids.len() <= NODES_AT_ONCE, "too many nodes for one query");
        // Padded, so that a few prepared statements serve any number.
        let width = ids.len().next_power_of_two();
        let slots: Vec<_> = (1..=width).map(|slot| format!("${slot}")).collect();
        let mut select = query(format!(
            "SELECT id, sealed_document, COALESCE(document, 'null') FROM nodes LEFT JOIN backlog ON node_id = id \
             WHERE id IN ({}) AND admission <> 'removed'",
            slots.join(", ")
        ));
        for slot in 0..width {
            select = select.bind(ids.get(slot).map_or("", NodeId::as_str));
        }
        let mut found = Vec::new();
        for row in self.rows(select).await? {
            let node = self.store.key.open(&format!("{KIND} {}", row.text(0)?), row.text(1)?)?;
            found.push((node, serde_json::from_str(row.text(2)?).context("a stored record is damaged")?));
        }
        Ok(found)
    }

    /// Those that wait, in all clusters.
    pub async fn newcomers(&mut self) -> Result<Vec<Node>> {
        self.unsealed(KIND, query("SELECT id, sealed_document FROM nodes WHERE admission = 'waiting'")).await
    }

    pub async fn newcomers_to(&mut self, cluster: &ClusterId, pool: &PoolName) -> Result<Vec<Node>> {
        let select = query(
            "SELECT id, sealed_document FROM nodes WHERE cluster_id = $1 AND admission = 'waiting' AND pool = $2",
        );
        self.unsealed(KIND, select.bind(cluster.as_str()).bind(pool.as_str())).await
    }

    /// In all clusters.
    pub async fn rejected_as(&mut self, name: &str) -> Result<Vec<Node>> {
        let select = query("SELECT id, sealed_document FROM nodes WHERE name = $1 AND admission = 'removed'");
        let mut nodes: Vec<Node> = self.unsealed(KIND, select.bind(name)).await?;
        nodes.retain(|node| node.admission == Admission::Rejected);
        Ok(nodes)
    }

    pub async fn admitted_nodes(&mut self, cluster: &ClusterId) -> Result<u32> {
        let count = query("SELECT count(*) FROM nodes WHERE cluster_id = $1 AND admission = 'admitted'");
        self.count(count.bind(cluster.as_str())).await
    }

    pub async fn seats_taken(&mut self, cluster: &ClusterId, pool: &PoolName) -> Result<u32> {
        let count = query(
            "SELECT count(*) FROM nodes WHERE cluster_id = $1 AND admission = 'admitted' AND pool = $2",
        );
        self.count(count.bind(cluster.as_str()).bind(pool.as_str())).await
    }

    pub async fn newcomers_waiting(&mut self, cluster: &ClusterId, pool: &PoolName) -> Result<u32> {
        let count =
            query("SELECT count(*) FROM nodes WHERE cluster_id = $1 AND admission = 'waiting' AND pool = $2");
        self.count(count.bind(cluster.as_str()).bind(pool.as_str())).await
    }
}
