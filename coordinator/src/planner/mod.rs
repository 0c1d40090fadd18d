//! Decides who founds a cluster and who joins it when. It does no I/O and reads no clock.
//!
//! [`plan`] takes one cluster's control plane, what changed and the time. Its result is committed
//! before any agent hears of it, and [`ControlPlane::order_for`] then reads each node's order off it.
//! Workers are not part of this state: they all have the same order.

mod founding;
mod orders;
mod state;
#[cfg(test)]
mod tests;

use muster_common::distro::Distro;
use muster_common::ids::{NodeId, NodeName};
use muster_common::spec::{FoundingMode, Spec};
use muster_common::timestamp::Timestamp;
use muster_common::wire::Standing;
pub use orders::Gate;
pub use state::{ControlPlane, Departure};
use state::{Controller, Membership, Phase};

/// What the spec says about founding.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// The most controllers that may found together: 1, 3 or 5.
    largest_set: usize,
    external_datastore: bool,
}

impl Policy {
    pub fn of(spec: &Spec) -> Self {
        // Two first starts on one database would race to make its tables and, on k3s, its keys.
        let external_datastore = spec.external_datastore().is_some();
        let together =
            spec.distro == Distro::K0s && spec.founding == FoundingMode::Together && !external_datastore;
        let largest_set = if together { founding::set_size(spec.controller_seats() as usize) } else { 1 };
        Self { largest_set, external_datastore }
    }
}

#[derive(Debug, Clone)]
pub enum Change {
    Enrolled(NodeId, NodeName),
    Reported(NodeId, Standing),
    WentSilent(NodeId),
    /// An operator's word that the controller is gone. Silence never counts as that.
    Removed(NodeId),
    /// A removed controller's etcd member has been cleared away.
    Forgotten(NodeId),
    /// `apply` changed what these controllers' distro is configured with.
    Reconfigured(Vec<NodeId>),
    StoreIsOutdated,
    /// A deadline passed, or the coordinator started.
    Reconsider,
}

/// What a plan decided, for the event log and for tasks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Granted(Vec<NodeName>),
    Withdrawn(String),
    Founded(NodeName),
    Outdated,
    JoinAdmitted(NodeName),
    /// A serving controller must clear away this removed one.
    Forget(NodeId, Departure),
}

#[derive(Debug)]
pub struct Plan {
    pub control: ControlPlane,
    pub decisions: Vec<Decision>,
    /// When to plan again even if nothing changes.
    pub deadline: Option<Timestamp>,
}

pub fn plan(control: &ControlPlane, policy: Policy, change: Change, now: Timestamp) -> Plan {
    let mut plan = Plan { control: control.clone(), decisions: Vec::new(), deadline: None };
    plan.control.external_datastore = policy.external_datastore;
    plan.absorb(change, now);
    plan.advance_founding(policy, now);
    plan.advance_joins();
    plan
}

impl Plan {
    fn absorb(&mut self, change: Change, now: Timestamp) {
        let control = &mut self.control;
        match change {
            Change::Enrolled(id, name) => {
                control.controllers.entry(id).or_insert_with(|| Controller::new(name));
            }
            Change::Reported(id, standing) => self.absorb_report(&id, standing, now),
            Change::WentSilent(id) => {
                if let Some(controller) = control.controllers.get_mut(&id) {
                    controller.online = false;
                    controller.prepared_since = None;
                }
            }
            Change::Removed(id) => {
                let removed = control.controllers.remove(&id);
                if let Some(controller) =
                    removed.filter(|controller| controller.membership != Membership::Outside)
                {
                    let address = controller.etcd_address.filter(|_| !control.external_datastore);
                    let departure = Departure { address, name: controller.name, asked: false };
                    control.departures.insert(id, departure);
                }
            }
            Change::Forgotten(id) => drop(control.departures.remove(&id)),
            Change::Reconfigured(ids) => {
                // Its datastore may already hold the old version or address ranges.
                if control.with(Membership::Founder).any(|(id, _)| ids.contains(id)) {
                    self.withdraw("the spec changed, so the founders start over".to_owned());
                }
            }
            Change::StoreIsOutdated if !control.outdated => {
                control.outdated = true;
                self.decisions.push(Decision::Outdated);
                self.withdraw("the cluster may exist already".to_owned());
            }
            Change::StoreIsOutdated | Change::Reconsider => {}
        }
    }

    fn absorb_report(&mut self, id: &NodeId, standing: Standing, now: Timestamp) {
        let control = &mut self.control;
        let Some(controller) = control.controllers.get_mut(id) else { return };
        let in_force = match &control.phase {
            Phase::Granted(grant) | Phase::Founded(Some(grant)) => Some(grant.id),
            _ => None,
        };
        let earned = match controller.membership {
            Membership::Founder => standing.serving && in_force.is_some() && standing.grant == in_force,
            // State from a withdrawn grant serves too, but it is another cluster.
            Membership::Joiner => standing.serving && standing.grant.is_none(),
            Membership::Outside | Membership::Member => false,
        };
        // `joined` without our record of it means that the store is older than the cluster.
        if earned || standing.joined {
            controller.membership = Membership::Member;
            controller.etcd_address = standing.address.or(controller.etcd_address);
        }
        controller.online = true;
        controller.prepared_since = controller.prepared_since.or(Some(now)).filter(|_| standing.prepared);
        controller.standing = standing;
        if controller.membership == Membership::Member && !control.is_founded() {
            let founder = control.controllers[id].name.clone();
            control.phase = match &control.phase {
                Phase::Granted(grant) if earned => Phase::Founded(Some(grant.clone())),
                _ => {
                    control.release_founders();
                    Phase::Founded(None)
                }
            };
            self.decisions.push(Decision::Founded(founder));
        }
    }

    /// One at a time: on k0s a joiner votes at once, so two at once can cost quorum.
    fn advance_joins(&mut self) {
        let control = &mut self.control;
        if !control.is_founded() {
            return;
        }
        let in_use: Vec<_> =
            control.controllers.values().filter_map(|controller| controller.etcd_address).collect();
        for (id, departure) in control.departures.iter_mut().filter(|(_, departure)| !departure.asked) {
            departure.asked = true;
            // etcd members are removed by address, which must never hit one that stays.
            departure.address = departure.address.filter(|address| !in_use.contains(address));
            self.decisions.push(Decision::Forget(id.clone(), departure.clone()));
        }
        if control.obstacle_to_joining().is_none()
            && let Some(next) = control.candidates().first()
            && let Some(joiner) = control.controllers.get_mut(next)
        {
            joiner.admit_as(Membership::Joiner);
            self.decisions.push(Decision::JoinAdmitted(joiner.name.clone()));
        }
    }
}
