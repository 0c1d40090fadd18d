//! Forgetting a cluster.

use std::sync::Arc;

use super::Coordinator;
use super::wakeups::Audience;
use crate::error::Result;
use crate::store::EventKind;

impl Coordinator {
    /// Forgets a cluster. Its backups stay, its machines keep running, and their user-data stops working.
    pub async fn delete(self: &Arc<Self>, name: &str, operator: &str) -> Result<()> {
        let cluster = self.cluster_named(name).await?;
        let mut edit = self.edit(cluster.id()).await?;
        edit.session.forget_returned(cluster.id()).await?;
        edit.session.delete_cluster(cluster.id()).await?;
        edit.event(EventKind::ClusterDeleted, None, format!("deleted by {operator}"));
        edit.wake(Audience::Controllers);
        edit.wake(Audience::Workers);
        edit.commit().await
    }
}
