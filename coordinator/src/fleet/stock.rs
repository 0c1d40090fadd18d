//! Taking up where the store left off: at the start, and when another coordinator has gone.

use std::sync::Arc;
use std::time::Duration;

use muster_common::ids::ClusterId;
use muster_common::timestamp::Timestamp;

use super::{Coordinator, log_failure};
use crate::error::{Error, Result};
use crate::planner::Change;
use crate::store::NODES_AT_ONCE;

const PAUSE: Duration = Duration::from_secs(2);

impl Coordinator {
    pub(super) async fn take_stock(self: &Arc<Self>) -> Result<()> {
        let excused = self.rest_of_absences().await?;
        let clusters = self.store().read().await?.cluster_ids().await?;
        for id in clusters {
            match self.take_stock_of(&id, excused).await {
                // Another coordinator has deleted it meanwhile.
                Ok(()) | Err(Error::Refused(_)) => {}
                failure => return failure,
            }
        }
        // Nobody could be heard while this took its time.
        self.presence.start_afresh();
        Ok(())
    }

    /// For how long nodes may yet stay away because they were told to.
    pub(super) async fn rest_of_absences(&self) -> Result<Duration> {
        let end = self.store().read().await?.end_of_absences().await?;
        Ok(end.map(|end| end.since(Timestamp::now())).unwrap_or_default())
    }

    async fn take_stock_of(self: &Arc<Self>, id: &ClusterId, excused: Duration) -> Result<()> {
        let Some(cluster) = self.store().read().await?.cluster(id).await? else { return Ok(()) };
        let (ids, mut misjudged) = (self.store().read().await?.node_ids(id).await?, Vec::new());
        for ids in ids.chunks(NODES_AT_ONCE) {
            let nodes = self.store().read().await?.nodes_with_due(ids).await?;
            for (node, due) in nodes {
                // Everyone gets a full period of grace: a coordinator's downtime is no node's silence.
                if node.offline {
                    self.absent.note(&node)
                } else {
                    self.presence.expect(&node.id, excused)
                }
                // This release may carry another agent.
                if self.due_of(&cluster, &node) != due {
                    misjudged.push(node.id);
                }
            }
        }
        let mut edit = self.edit(id).await?;
        for id in misjudged {
            if let Some(node) = edit.session.node(&id).await? {
                edit.assess(&node).await?;
            }
        }
        edit.plan(Change::CoordinatorStarted).await?;
        edit.commit().await
    }

    /// The one that has gone may have had the only alarm for a deadline, and the only watch over a node.
    pub(crate) async fn take_over(self: Arc<Self>) {
        while let failure @ Err(_) = self.take_stock().await {
            log_failure("take over from another coordinator", failure);
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// After notices may have been missed, nothing in memory is trusted.
    pub(crate) async fn start_over(self: Arc<Self>) {
        self.forget_overviews().await;
        self.wake_everyone();
        while let failure @ Err(_) = self.greet_peers().await {
            log_failure("greet the other coordinators", failure);
            tokio::time::sleep(PAUSE).await;
        }
        self.take_over().await;
    }
}
