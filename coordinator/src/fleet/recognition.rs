//! From a client certificate to the node that holds it, or to what its holder must be told.

use std::sync::Arc;

use muster_common::ids::{ClusterId, NodeName};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{LONG_POLL, RefusalCode};

use super::Coordinator;
use super::wakeups::Audience;
use crate::error::{Error, Result};
use crate::pki::NodeClaim;
use crate::planner::Change;
use crate::store::{Admission, Node};

pub(super) fn removed(name: &NodeName) -> Error {
    Error::refused(RefusalCode::NodeRemoved, format!("an operator removed {name} from its cluster"))
}

pub(super) fn cluster_is_gone() -> Error {
    Error::refused(
        RefusalCode::UnknownNode,
        "the coordinator does not know this node's cluster; was it deleted?",
    )
}

impl Coordinator {
    /// The node that holds this certificate, even if that has expired.
    pub async fn recognize(self: &Arc<Self>, claim: &NodeClaim) -> Result<Node> {
        let found = self.store().read().await?.node_with_key(claim.key).await?;
        match found {
            Some(node) if node.is_admitted() => Ok(node),
            Some(node) if matches!(node.admission, Admission::Removed | Admission::Rejected) => {
                Err(self.dismiss(&node).await?)
            }
            _ => Err(self.disown(&claim.cluster).await?),
        }
    }

    /// The node that holds this certificate, if it may do more than renew.
    pub async fn recognize_current(self: &Arc<Self>, claim: &NodeClaim) -> Result<Node> {
        let node = self.recognize(claim).await?;
        match node.admission {
            Admission::Admitted { certificate_expires } if certificate_expires > Timestamp::now() => Ok(node),
            _ => Err(Error::refused(
                RefusalCode::CertificateExpired,
                "the node's certificate has expired; renew it",
            )),
        }
    }

    /// A removed controller stops as soon as it hears of it. So it hears only once it has left etcd,
    /// which may need its vote for that.
    pub(super) async fn dismiss(&self, node: &Node) -> Result<Error> {
        let end = tokio::time::Instant::now() + LONG_POLL;
        loop {
            let mut wakeup = self.wakeups.subscribe(&node.cluster, Audience::Controllers);
            let cluster = self.store().read().await?.cluster(&node.cluster).await?;
            if !cluster.is_some_and(|cluster| cluster.state.control.is_leaving_etcd(&node.id)) {
                return Ok(removed(&node.name));
            }
            if tokio::time::timeout_at(end, wakeup.changed()).await.is_err() {
                return Ok(Error::unavailable(
                    "this node has been removed, and waits to be taken out of etcd",
                ));
            }
        }
    }

    /// A node's record goes only with its cluster. If the cluster is here, the store has lost history.
    async fn disown(self: &Arc<Self>, id: &ClusterId) -> Result<Error> {
        let Some(cluster) = self.store().read().await?.cluster(id).await? else {
            return Ok(cluster_is_gone());
        };
        // After a restore that is no news, but it still rules out a founding.
        let is_news = cluster.state.recovery.is_none() || !cluster.state.control.is_founded();
        if is_news && !cluster.state.control.is_outdated() {
            self.replan(id, Change::StoreIsOutdated).await?;
        }
        let message = "the coordinator does not know this node: its database is an old copy";
        Ok(Error::refused(RefusalCode::UnknownNode, message))
    }
}
