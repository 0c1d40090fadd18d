//! What a connection remembers of its node from one request for an assignment to the next.
//!
//! Until it is woken, a request that says nothing new is answered without the store.

use std::sync::Arc;
use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::ids::{ClusterId, NodeId, NodeName};
use muster_common::random_bytes;
use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;
use tokio::time::Instant;

use super::Coordinator;
use super::assignment::EncodedDelivery;
use super::wakeups::{Audience, SMALL_CROWD, Wakeup, time_to_serve};
use crate::capacity::Share;
use crate::error::{Error, Result};
use crate::pki::NodeClaim;
use crate::store::Admission;

/// What no wake-up announces, such as a cached file that was deleted, is noticed within twice this.
const TRUSTED_FOR: Duration = Duration::from_secs(300);

pub struct Vigil {
    pub node: NodeId,
    pub name: NodeName,
    pub cluster: ClusterId,
    pub is_controller: bool,
    pub share: Share,
    /// Of the stored report, unless the node is offline and must send a new one.
    report: Option<Sha256>,
    /// Of its assignment, unless that is withheld.
    tag: Option<Sha256>,
    certificate_expires: Timestamp,
    trusted_until: Instant,
    for_all: Wakeup,
    for_it: Wakeup,
}

/// From 0 to 1.
fn chance() -> f64 {
    f64::from(u16::from_le_bytes(random_bytes())) / f64::from(u16::MAX)
}

impl Vigil {
    /// Whether the store would say that the node has this assignment, and has made this report.
    pub fn confirms(&self, have: Option<Sha256>, reported: Option<Sha256>) -> bool {
        let is_quiet = |wakeup: &Wakeup| matches!(wakeup.has_changed(), Ok(false));
        is_quiet(&self.for_all)
            && is_quiet(&self.for_it)
            && self.tag.is_some_and(|tag| have == Some(tag))
            && (reported.is_none() || self.has_report(reported))
            && Instant::now() < self.trusted_until
            && Timestamp::now() < self.certificate_expires
    }

    pub fn has_report(&self, reported: Option<Sha256>) -> bool {
        reported.is_some() && reported == self.report
    }

    pub async fn woken(&mut self) {
        tokio::select! {
            _ = self.for_all.changed() => {}
            _ = self.for_it.changed() => {}
        }
    }

    /// For how long the node should keep quiet after a wake-up of very many: until all have been served, and
    /// then so that about 500 report each second.
    pub fn quiet_time(&self) -> Option<Duration> {
        let crowd = Some(*self.for_all.borrow()).filter(|crowd| *crowd > SMALL_CROWD)?;
        Some(time_to_serve(crowd) + Duration::from_secs_f64(chance() * crowd as f64 / 500.0))
    }
}

impl Coordinator {
    /// Reads the node and its assignment. `earlier` is of the same connection.
    pub async fn look(
        self: &Arc<Self>,
        claim: &NodeClaim,
        earlier: Option<Vigil>,
    ) -> Result<(Vigil, Option<EncodedDelivery>)> {
        let (id, cluster, is_controller) = match earlier {
            Some(earlier) => (earlier.node, earlier.cluster, earlier.is_controller),
            None => {
                let node = self.recognize_current(claim).await?;
                let is_controller = self.cluster_of(&node).await?.is_controller(&node);
                (node.id, node.cluster, is_controller)
            }
        };
        // Subscribed before reading, so that no change falls between the two.
        let audience = if is_controller { Audience::Controllers } else { Audience::Workers };
        let for_all = self.wakeups.subscribe(&cluster, audience);
        let for_it = self.wakeups.subscribe(&cluster, Audience::Node(id.clone()));
        // The node is read before the cluster is: an old order in a new term would be obeyed.
        let node = self.recognize_current(claim).await?;
        if node.id != id {
            return Err(Error::unavailable("this key has just become another node's"));
        }
        let cluster = self.cluster_of(&node).await?;
        let delivery = self.delivery(&cluster, &node).await?;
        let is_at_rest = node.report.as_ref().is_some_and(|report| report.state == NodeState::Ready)
            && !cluster.state.control.rollout().turns.contains_key(&id)
            && delivery.as_ref().is_some_and(|delivery| !delivery.has_tasks);
        let vigil = Vigil {
            share: match (is_at_rest, is_controller) {
                (false, _) => Share::BusyNode,
                (true, true) => Share::ReadyController,
                (true, false) => Share::ReadyWorker,
            },
            report: node.report_digest.filter(|_| !node.offline),
            tag: delivery.as_ref().map(|delivery| delivery.tag),
            certificate_expires: match node.admission {
                Admission::Admitted { certificate_expires } => certificate_expires,
                _ => Timestamp::now(),
            },
            trusted_until: Instant::now() + TRUSTED_FOR.mul_f64(1.0 + chance()),
            node: id,
            name: node.name,
            cluster: node.cluster,
            is_controller,
            for_all,
            for_it,
        };
        Ok((vigil, delivery))
    }
}
