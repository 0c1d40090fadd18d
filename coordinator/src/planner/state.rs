//! What is on record about a cluster's controllers. Its serde form is how it is stored.

use std::collections::BTreeMap;
use std::net::IpAddr;

use muster_common::ids::{GrantId, NodeId, NodeName};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Peer, Standing};
use serde::{Deserialize, Serialize};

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
    /// Final. The grant is kept for founders that start late.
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
        }
    }

    pub fn admit_as(&mut self, membership: Membership) {
        self.membership = membership;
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

    /// Whether a controller that has yet to report that it serves may be what etcd's quorum rests on.
    pub fn needs_for_quorum(&self, id: &NodeId) -> bool {
        let voters = self.with(Membership::Member).count() + self.with(Membership::Founder).count();
        match self.controllers.get(id).map(|controller| controller.membership) {
            _ if self.external_datastore => false,
            Some(Membership::Founder) => {
                self.is_founded() && (voters - 1) * 2 <= voters + self.departures.len()
            }
            // On k0s it votes from the moment that it is added.
            Some(Membership::Joiner) => self.task_runner().is_none(),
            _ => false,
        }
    }

    /// The controller that is given the cluster's tasks.
    pub fn task_runner(&self) -> Option<&NodeId> {
        let mut members = self.with(Membership::Member);
        members.find(|(_, member)| member.online && member.standing.serving).map(|(id, _)| id)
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
                controller.standing.address.is_some() && self.address_rival(id).is_none()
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
