//! What is on record about a cluster's controllers. Its serde form is how it is stored.

use std::collections::BTreeMap;
use std::net::IpAddr;

use muster_common::ids::{BackupId, GrantId, NodeId, NodeName, TurnId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Peer, Standing};
use serde::{Deserialize, Serialize};

use super::turn::Rollout;

/// A controller that is a member of its cluster, and so may carry its tunnel.
pub struct Carrier {
    pub id: NodeId,
    pub name: NodeName,
    pub online: bool,
    pub serving: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlane {
    pub(super) phase: Phase,
    pub(super) grants_made: u32,
    pub(super) controllers: BTreeMap<NodeId, Controller>,
    /// Removed controllers that etcd may still list.
    pub(super) departures: BTreeMap<NodeId, Departure>,
    /// A node has shown that the store lacks some of the cluster's history, which may hold a founding.
    pub(super) outdated: bool,
    /// The cluster's data is on none of its controllers, and there is no quorum to keep.
    #[serde(default)]
    pub(super) external_datastore: bool,
    #[serde(default)]
    pub(super) rollout: Rollout,
    #[serde(default)]
    pub(super) restoring: Option<Restoring>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Restoring {
    pub backup: BackupId,
    pub id: TurnId,
    /// Why the stale Nodes are not deleted yet.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Phase {
    /// Nobody has been told to start.
    #[default]
    Gathering,
    Granted(Grant),
    /// The grant cannot succeed. It stays on record until each founder has stopped or is removed.
    Withdrawing(Grant),
    /// Final, but for a restore. The grant is kept for founders that start late.
    Founded(Option<Grant>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Grant {
    pub id: GrantId,
    /// Frozen, because each founder's etcd is configured with all of them.
    pub founders: BTreeMap<NodeId, Peer>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Controller {
    pub name: NodeName,
    pub membership: Membership,
    /// The address at which it was told to found or join.
    pub etcd_address: Option<IpAddr>,
    pub online: bool,
    pub prepared_since: Option<Timestamp>,
    pub standing: Standing,
    /// When it was told to found or join.
    #[serde(default)]
    pub admitted_at: Option<Timestamp>,
    /// It did not finish joining, and is not let in again until something has changed.
    #[serde(default)]
    pub stalled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Membership {
    Outside,
    /// Named in the grant, and not yet seen serving.
    Founder,
    /// Told to join, and not yet seen serving.
    Joiner,
    Member,
    /// It runs on until it is out of etcd, which may need its vote for that.
    Leaving,
    /// Told to stop and set its state aside, and not yet heard to have done so.
    Fenced,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub name: NodeName,
    pub address: Option<IpAddr>,
    /// Whether a task has been made for it.
    pub(super) asked: bool,
}

impl Controller {
    pub fn new(name: NodeName) -> Self {
        Self {
            name,
            membership: Membership::Outside,
            etcd_address: None,
            online: true,
            prepared_since: None,
            standing: Standing::default(),
            admitted_at: None,
            stalled: false,
        }
    }

    pub fn admit_as(&mut self, membership: Membership, now: Timestamp) {
        (self.membership, self.admitted_at) = (membership, Some(now));
        self.etcd_address = self.standing.address;
    }

    pub fn peer(&self) -> Option<Peer> {
        let address = self.etcd_address.or(self.standing.address)?;
        Some(Peer { name: self.name.clone(), address, external_address: self.standing.external_address })
    }
}

impl ControlPlane {
    pub fn is_founded(&self) -> bool {
        matches!(self.phase, Phase::Founded(_))
    }

    /// Whether the founding waits for a controller that is at work.
    pub fn awaits_preparation(&self) -> bool {
        self.phase == Phase::Gathering
            && self.controllers.values().any(|controller| controller.online && !controller.standing.prepared)
    }

    pub fn knows(&self, id: &NodeId) -> bool {
        self.controllers.contains_key(id)
    }

    pub fn is_member(&self, id: &NodeId) -> bool {
        self.controllers.get(id).is_some_and(|controller| controller.membership == Membership::Member)
    }

    pub fn is_outdated(&self) -> bool {
        self.outdated
    }

    pub fn is_leaving_etcd(&self, id: &NodeId) -> bool {
        !self.external_datastore && self.is_founded() && self.departures.contains_key(id)
    }

    pub fn controller_count(&self) -> u32 {
        self.controllers.len() as u32
    }

    pub fn member_count(&self) -> usize {
        self.with(Membership::Member).count()
    }

    /// The controllers that a tunnel may lead to.
    pub fn carriers(&self) -> impl Iterator<Item = Carrier> {
        self.with(Membership::Member).map(|(id, member)| Carrier {
            id: id.clone(),
            name: member.name.clone(),
            online: member.online,
            serving: member.standing.serving,
        })
    }

    pub fn rollout(&self) -> &Rollout {
        &self.rollout
    }

    pub fn has_stalled(&self, id: &NodeId) -> bool {
        self.controllers.get(id).is_some_and(|controller| controller.stalled)
    }

    pub(super) fn serving(&self) -> impl Iterator<Item = &NodeId> {
        self.with(Membership::Member)
            .filter(|(_, member)| member.online && member.standing.serving)
            .map(|(id, _)| id)
    }

    /// The controller that is given the cluster's tasks: if possible, one that is not about to go down.
    pub fn task_runner(&self) -> Option<&NodeId> {
        self.serving().min_by_key(|id| self.rollout.turns.get(*id).is_some_and(|turn| turn.disturbs_etcd()))
    }

    pub(super) fn set_membership(&mut self, id: &NodeId, membership: Membership) {
        if let Some(controller) = self.controllers.get_mut(id) {
            controller.membership = membership;
        }
    }

    pub(super) fn fence(&mut self, id: &NodeId) {
        if let Some(controller) = self.controllers.get_mut(id) {
            (controller.membership, controller.prepared_since) = (Membership::Fenced, None);
            // Should it get back in before it stops, that address is cleared again.
            controller.standing.address = controller.etcd_address.take();
        }
    }

    /// A report of the present term is word that it has stopped.
    pub(super) fn release_if_fenced(&mut self, id: &NodeId) {
        let Some(fenced) = self.controllers.get_mut(id).filter(|c| c.membership == Membership::Fenced) else {
            return;
        };
        fenced.membership = Membership::Outside;
        let (name, address) = (fenced.name.clone(), fenced.standing.address);
        if self.restoring.is_none() {
            self.note_departure(id, name, address);
        }
    }

    /// Has whatever the controller may have left in the cluster cleared away.
    pub(super) fn note_departure(&mut self, id: &NodeId, name: NodeName, address: Option<IpAddr>) {
        let address = address.filter(|_| !self.external_datastore);
        self.departures.insert(id.clone(), Departure { address, name, asked: false });
    }

    /// The controller that a kubeconfig should name when there is no endpoint.
    pub fn best_known_peer(&self) -> Option<Peer> {
        let serving = self.task_runner().map(|id| &self.controllers[id]);
        let by_rank =
            [Membership::Member, Membership::Founder, Membership::Outside].map(|rank| self.with(rank));
        serving
            .into_iter()
            .chain(by_rank.into_iter().flatten().map(|(_, controller)| controller))
            .find_map(Controller::peer)
    }

    pub(super) fn with(&self, membership: Membership) -> impl Iterator<Item = (&NodeId, &Controller)> {
        self.controllers.iter().filter(move |(_, controller)| controller.membership == membership)
    }

    /// Controllers that could be told to found or join, longest waiting first.
    pub(super) fn candidates(&self) -> Vec<NodeId> {
        let mut found: Vec<_> = (self.with(Membership::Outside))
            .filter(|(id, controller)| {
                // An older agent would ignore the backup, and found an empty cluster.
                let able = self.restoring.is_none() || controller.standing.term.is_some();
                able && !controller.stalled
                    && controller.standing.address.is_some()
                    && self.address_rival(id).is_none()
            })
            .filter_map(|(id, controller)| Some((controller.prepared_since?, id.clone())))
            .collect();
        found.sort();
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// Another controller at this one's address. etcd could not tell the two apart.
    pub(super) fn address_rival(&self, id: &NodeId) -> Option<&Controller> {
        let address = self.controllers.get(id)?.standing.address?;
        let others = self.controllers.iter().filter(|(other, _)| *other != id).map(|(_, other)| other);
        others
            .filter(|other| other.online || other.membership != Membership::Outside)
            .find(|other| other.peer().is_some_and(|peer| peer.address == address))
    }

    /// Voids the grant: its founders are ordinary newcomers again, and its etcd is nobody's concern.
    pub(super) fn release_founders(&mut self) {
        for controller in self.controllers.values_mut().filter(|c| c.membership == Membership::Founder) {
            controller.membership = Membership::Outside;
            controller.etcd_address = None;
        }
        self.departures.clear();
    }
}
