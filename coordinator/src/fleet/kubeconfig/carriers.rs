//! Which nodes may carry a tunnel, and for how long.

use muster_common::ids::{ClusterId, NodeId};

use crate::error::Result;
use crate::fleet::wakeups::Audience;
use crate::fleet::{Coordinator, log_failure};

impl Coordinator {
    pub async fn may_carry(&self, cluster: &ClusterId, node: &NodeId) -> Result<bool> {
        let cluster = self.store().read().await?.cluster(cluster).await?;
        Ok(cluster.is_some_and(|cluster| {
            cluster.state.control.carriers().any(|carrier| carrier.id == *node && carrier.online)
        }))
    }

    /// Ends once the node is removed, disabled or offline, or its cluster is deleted.
    pub async fn loss_of_carrier(&self, cluster: &ClusterId, node: &NodeId) {
        loop {
            // Subscribed before reading, so that no change falls between the two.
            let mut wakeup = self.wakeups.subscribe(cluster, Audience::Controllers);
            match self.may_carry(cluster, node).await {
                Ok(true) => _ = wakeup.changed().await,
                lost => return log_failure("keep a tunnel open", lost.map(drop)),
            }
        }
    }
}
