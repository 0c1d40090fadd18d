//! Work that waits for a controller's agent.

use anyhow::Result;
use muster_common::ids::{ClusterId, NodeId, NodeName, TaskId};
use muster_common::wire::Task;
use serde::{Deserialize, Serialize};

use super::sql::query;
use super::{Session, json};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredTask {
    pub task: Task,
    /// The node that it is about.
    pub node: NodeId,
    pub node_name: NodeName,
    pub last_failure: Option<String>,
}

impl Session<'_> {
    pub async fn save_task(&mut self, cluster: &ClusterId, task: &StoredTask) -> Result<()> {
        let upsert = query(
            "INSERT INTO tasks VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET document = excluded.document",
        );
        let upsert = upsert.bind(task.task.id.as_str()).bind(cluster.as_str()).bind(task.node_name.as_str());
        self.execute(upsert.bind(json(task)?)).await.map(drop)
    }

    pub async fn delete_task(&mut self, id: &TaskId) -> Result<()> {
        self.execute(query("DELETE FROM tasks WHERE id = $1").bind(id.as_str())).await.map(drop)
    }

    pub async fn delete_tasks(&mut self, cluster: &ClusterId) -> Result<()> {
        self.execute(query("DELETE FROM tasks WHERE cluster_id = $1").bind(cluster.as_str())).await.map(drop)
    }

    /// One batch, which keeps an assignment small.
    pub async fn tasks(&mut self, cluster: &ClusterId) -> Result<Vec<StoredTask>> {
        let select = query("SELECT document FROM tasks WHERE cluster_id = $1 ORDER BY id LIMIT 100");
        self.documents(select.bind(cluster.as_str())).await
    }

    pub async fn task(&mut self, cluster: &ClusterId, id: &TaskId) -> Result<Option<StoredTask>> {
        let select = query("SELECT document FROM tasks WHERE cluster_id = $1 AND id = $2");
        self.document(select.bind(cluster.as_str()).bind(id.as_str())).await
    }

    pub async fn tasks_about(&mut self, cluster: &ClusterId, node: &NodeName) -> Result<Vec<StoredTask>> {
        let select = query("SELECT document FROM tasks WHERE cluster_id = $1 AND node_name = $2");
        self.documents(select.bind(cluster.as_str()).bind(node.as_str())).await
    }
}
