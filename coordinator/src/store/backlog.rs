//! The nodes that need a turn of a rollout.

use anyhow::Result;
use muster_common::ids::{ClusterId, NodeId};

use super::sql::query;
use super::{Session, json};
use crate::planner::Due;

impl Session<'_> {
    /// Says whether that changed anything.
    pub async fn set_due(&mut self, cluster: &ClusterId, node: &NodeId, due: Option<&Due>) -> Result<bool> {
        let change = match due {
            None => query("DELETE FROM backlog WHERE node_id = $1").bind(node.as_str()),
            Some(due) => query(
                "INSERT INTO backlog VALUES ($1, $2, $3, $4, $5) ON CONFLICT (node_id) DO UPDATE SET \
                 place = excluded.place, document = excluded.document WHERE backlog.document <> excluded.document",
            )
            .bind(node.as_str())
            .bind(cluster.as_str())
            .bind(due.place())
            .bind(due.name.as_str())
            .bind(json(due)?),
        };
        let changed = self.execute(change).await? > 0;
        if changed {
            self.touch(cluster, Some(node));
        }
        Ok(changed)
    }

    pub async fn due_of(&mut self, node: &NodeId) -> Result<Option<Due>> {
        self.document(query("SELECT document FROM backlog WHERE node_id = $1").bind(node.as_str())).await
    }

    /// In the order of their places.
    pub async fn due(&mut self, cluster: &ClusterId, limit: usize) -> Result<Vec<Due>> {
        let select =
            query("SELECT document FROM backlog WHERE cluster_id = $1 ORDER BY place, name LIMIT $2");
        self.documents(select.bind(cluster.as_str()).bind(i64::try_from(limit).unwrap_or(i64::MAX))).await
    }
}
