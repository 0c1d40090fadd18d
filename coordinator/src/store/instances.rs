//! The EC2 instances that have enrolled, in any cluster.

use anyhow::Result;
use muster_common::ids::ClusterName;
use muster_common::wire::AwsInstanceId;

use super::sql::query;
use super::{Node, Session};

impl Session<'_> {
    /// Spends the node's instance, if it has one. False if another node has spent it.
    pub async fn spend_instance(&mut self, cluster: &ClusterName, node: &Node) -> Result<bool> {
        let Some(instance) = &node.instance else { return Ok(true) };
        let insert = query("INSERT INTO aws_instances VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert =
            insert.bind(instance.as_str()).bind(node.id.as_str()).bind(format!("{cluster}/{}", node.name));
        Ok(self.execute(insert).await? == 1)
    }

    /// `CLUSTER/NODE`, whether or not these still exist.
    pub async fn instance_enrolled_as(&mut self, instance: &AwsInstanceId) -> Result<Option<String>> {
        self.text(query("SELECT enrolled_as FROM aws_instances WHERE id = $1").bind(instance.as_str())).await
    }

    /// False while its node is admitted.
    pub async fn release_instance(&mut self, instance: &AwsInstanceId) -> Result<bool> {
        let delete = query(
            "DELETE FROM aws_instances WHERE id = $1 AND NOT EXISTS \
             (SELECT 1 FROM nodes WHERE nodes.id = aws_instances.node_id AND admission = 'admitted')",
        );
        Ok(self.execute(delete.bind(instance.as_str())).await? == 1)
    }
}
