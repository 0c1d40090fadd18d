//! The whole store as one document, and what a restored one has yet to learn.

mod snapshot;
mod state;

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::distro::Role;
use muster_common::ids::{ClusterId, ClusterName, NodeId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Reason, Standing, Step};
use serde::{Deserialize, Serialize};
pub use snapshot::{Snapshot, Tenant};
pub use state::{Difference, Recovery};

use super::{Cluster, Node, Session, Store, StoredTask};
use crate::store::sql::query;

/// Marks a stored report as one from before the restore. The node's next one then differs from it,
/// and is not taken for a heartbeat.
const RESTORED: Step = Step::named("restored");
const RETURNED: &str = "returned";

/// What a node is given with each certificate, sealed, for a coordinator that has lost its record.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Voucher {
    pub node: Node,
    pub role: Role,
    pub cluster_name: ClusterName,
    /// The coordinator's, when it made this.
    pub epoch: u64,
    /// What the node said of itself when it returned with this.
    #[serde(default)]
    pub standing: Standing,
}

impl Store {
    pub fn seal_voucher(&self, voucher: &Voucher) -> Result<String> {
        self.key.seal(&format!("voucher of {}", voucher.node.key), voucher)
    }

    /// Only for the key that it was made for.
    pub fn open_voucher(&self, key: Sha256, sealed: &str) -> Option<Voucher> {
        self.key.open(&format!("voucher of {key}"), sealed).ok()
    }
}

impl Recovery {
    /// Whether what the node holds has yet to be compared with the store.
    pub fn awaits(&self, node: &Node) -> bool {
        node.is_admitted()
            && node.report.as_ref().map_or(node.enrolled_at < self.since, |report| report.step == RESTORED)
    }
}

/// Returned nodes are not among the nodes until they are accepted: their names may be taken.
fn returned_row(cluster: &ClusterId, node: &str) -> String {
    format!("{cluster} {RETURNED} {node}")
}

/// What a sealed row of `settings` is bound to.
pub(super) fn place_of_setting(name: &str) -> String {
    if name.split(' ').nth(1) == Some(RETURNED) { format!("{RETURNED} {name}") } else { name.to_owned() }
}

impl Session<'_> {
    /// From now on the store is taken to be behind this cluster. The caller saves the cluster.
    pub async fn begin_recovery(&mut self, cluster: &mut Cluster, epoch: u64, now: Timestamp) -> Result<()> {
        let (mut recovery, nodes) = (Recovery::of(cluster, epoch, now), self.nodes(cluster.id()).await?);
        recovery.absent.extend(nodes.iter().filter(|node| node.offline).map(|node| node.id.clone()));
        let tokens = self.tokens(cluster.id()).await?.into_iter().filter(|token| !token.revoked);
        recovery.unconfirmed_tokens.extend(tokens.map(|token| token.id));
        cluster.state.recovery = Some(recovery);
        for mut node in nodes {
            if let Some(report) = &mut node.report {
                let cause = "the coordinator was restored, and has yet to hear from it";
                (report.state, report.step) = (NodeState::Pending, RESTORED);
                report.reason = Some(Reason::new(cause));
            }
            node.report_digest = None;
            // An offline node may have been back since, so its silence is counted anew.
            node.since = now;
            self.save_node(&node).await?;
            self.set_due(&node.cluster, &node.id, None).await?;
        }
        Ok(())
    }

    /// Goes past every revision that lost history can have used, so that no number gets a second meaning.
    pub async fn skip_revisions(&mut self, cluster: &mut Cluster, beyond: u64) -> Result<()> {
        cluster.state.revision = cluster.state.revision.max(beyond);
        let update = query("UPDATE clusters SET revision = $1 WHERE id = $2");
        self.execute(update.bind(i64::try_from(cluster.state.revision)?).bind(cluster.id().as_str())).await?;
        self.save_cluster(cluster).await
    }

    pub async fn all_tasks(&mut self, cluster: &ClusterId) -> Result<Vec<StoredTask>> {
        self.documents(query("SELECT document FROM tasks WHERE cluster_id = $1").bind(cluster.as_str())).await
    }

    pub async fn save_returned(&mut self, voucher: &Voucher) -> Result<()> {
        let row = returned_row(&voucher.node.cluster, voucher.node.id.as_str());
        self.set_setting(&row, self.sealed(RETURNED, &row, voucher)?).await
    }

    pub async fn returned_node(&mut self, cluster: &ClusterId, id: &NodeId) -> Result<Option<Voucher>> {
        let select = query("SELECT name, value FROM settings WHERE name = $1");
        Ok(self.unsealed(RETURNED, select.bind(returned_row(cluster, id.as_str()))).await?.pop())
    }

    /// In the order in which they enrolled.
    pub async fn returned_nodes(&mut self, cluster: &ClusterId) -> Result<Vec<Voucher>> {
        let select = query("SELECT name, value FROM settings WHERE name LIKE $1");
        let mut found: Vec<Voucher> =
            self.unsealed(RETURNED, select.bind(returned_row(cluster, "%"))).await?;
        found.sort_by_key(|voucher| voucher.node.enrolled_at);
        Ok(found)
    }

    pub async fn forget_returned(&mut self, cluster: &ClusterId) -> Result<()> {
        let delete = query("DELETE FROM settings WHERE name LIKE $1").bind(returned_row(cluster, "%"));
        self.execute(delete).await.map(drop)
    }
}
