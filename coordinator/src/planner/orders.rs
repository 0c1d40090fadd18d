//! Reads each node's order off the control plane, and says in words why a gate is shut.

use muster_common::ids::{NodeId, NodeName};
use muster_common::wire::{Order, Peer, Reason};

use super::state::{ControlPlane, Membership, Phase};

/// What a node that may not start is waiting for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gate {
    NoController,
    OutdatedStore,
    /// No controller is prepared, or those that are wait a moment for others.
    Gathering,
    Founders(Vec<NodeName>),
    StandingDown(Vec<NodeName>),
    Joiner(NodeName),
    Departure(NodeName),
    /// With an external datastore: its Node must go before a newcomer can have the name.
    Clearing(NodeName),
    NoServingController,
    /// With an external datastore: these are on record, and none of them serves.
    SilentMembers(Vec<NodeName>),
    SameAddress(NodeName),
    /// etcd takes a new member only while all that it lists are up.
    MemberDown(NodeName),
    /// A controller restarts or leaves.
    Turn(NodeName),
    Fenced(Vec<NodeName>),
    /// A restore has no controller that can start from the backup.
    NoRestorer,
    Sweep(Option<String>),
    Leaving,
    Stalled(NodeName),
    /// Its turn has come as soon as it is prepared.
    OwnPreparation,
}

impl Gate {
    pub fn reason(&self) -> Reason {
        let list = |names: &[NodeName]| names.iter().map(NodeName::as_str).collect::<Vec<_>>().join(", ");
        let if_lost = |names: &[NodeName]| match names {
            [name] => format!(
                "if {name} is lost for good, make sure that it is off and run `muster node remove {name}`"
            ),
            _ => "if one is lost for good, make sure that it is off and run `muster node remove NAME`"
                .to_owned(),
        };
        match self {
            Self::NoController => Reason::new("no controller has enrolled")
                .with_fix("boot a machine with a controller pool's user-data"),
            Self::OutdatedStore => Reason::new(
                "the coordinator's database is an old copy, and the cluster may exist already",
            )
            .with_fix(
                "put the latest copy back; or, if the cluster is gone, `muster delete` it and apply it again",
            ),
            Self::Gathering => Reason::new("waiting for controllers to be prepared"),
            Self::Founders(names) => Reason::new(format!("waiting for {} to found the cluster", list(names)))
                .with_fix(if_lost(names)),
            Self::StandingDown(names) => {
                Reason::new(format!("the founding grant is withdrawn; waiting for {} to stop", list(names)))
                    .with_fix(if_lost(names))
            }
            Self::Joiner(name) => Reason::new(format!("controllers join one at a time; waiting for {name}"))
                .with_fix(format!("if {name} cannot be brought up, run `muster node remove {name}`")),
            Self::Departure(name) => Reason::new(format!("waiting until the removed {name} has left etcd")),
            Self::Clearing(name) => Reason::new(format!("waiting until the removed {name} is cleared away")),
            Self::SilentMembers(names) => Reason::new(format!("waiting for {} to serve", list(names)))
                .with_fix(format!("check the datastore; {}", if_lost(names))),
            Self::NoServingController => {
                Reason::new("no controller is serving, and the cluster is never founded twice")
                    .with_fix("bring a controller back; `muster get nodes` shows what is wrong with each")
            }
            Self::SameAddress(name) => Reason::new(format!("{name} has the same address"))
                .with_fix("give each controller an address of its own, or choose another with `nodeIP`"),
            Self::MemberDown(name) => Reason::new(format!("etcd takes no member while {name} is down"))
                .with_fix(format!("bring it back, or run `muster node remove {name}`")),
            Self::Turn(name) => Reason::new(format!("waiting until {name} has restarted or left")),
            Self::Fenced(names) => Reason::new(format!("waiting for {} to stop", list(names))).with_fix(if_lost(names)),
            Self::NoRestorer => Reason::new("the restore waits for a controller to be prepared").with_fix(
                "boot a machine with a controller pool's user-data, and approve it with `muster node approve`",
            ),
            Self::Sweep(None) => Reason::new("the restored cluster's stale Nodes are being deleted"),
            Self::Sweep(Some(why)) => Reason::new(format!("cannot delete the restored cluster's stale Nodes: {why}")),
            Self::Leaving => Reason::new("it is being taken out of the cluster"),
            Self::Stalled(name) => Reason::new("it did not finish joining in time, and was taken out again").with_fix(
                format!("read its distro's log, mend the cause, and run `muster node retry {name}`"),
            ),
            Self::OwnPreparation => Reason::new("waiting until this node is prepared"),
        }
    }
}

impl ControlPlane {
    /// The order of the controller with this id, or else of any worker.
    pub fn order_for(&self, id: &NodeId) -> Order {
        let Some(controller) = self.controllers.get(id) else { return self.workers_order() };
        match (controller.membership, &self.phase) {
            (Membership::Member, _) => {
                let others: Vec<_> =
                    self.members().into_iter().filter(|peer| peer.name != controller.name).collect();
                Order::Serve { servers: if others.is_empty() { self.members() } else { others } }
            }
            (Membership::Leaving, _) => Order::Wait { reason: Gate::Leaving.reason() },
            _ if controller.stalled => {
                Order::Wait { reason: Gate::Stalled(controller.name.clone()).reason() }
            }
            (Membership::Joiner, _) => Order::Join { servers: self.members() },
            (Membership::Founder, Phase::Withdrawing(grant)) => Order::StandDown { grant: grant.id },
            (Membership::Founder, Phase::Granted(grant) | Phase::Founded(Some(grant))) => {
                Order::Found { grant: grant.id, founders: grant.founders.values().cloned().collect() }
            }
            _ => {
                let rival = self.address_rival(id).map(|rival| Gate::SameAddress(rival.name.clone()));
                let gate = rival.or_else(|| self.obstacle_to_joining());
                Order::Wait { reason: gate.unwrap_or(Gate::OwnPreparation).reason() }
            }
        }
    }

    pub fn workers_order(&self) -> Order {
        match self.obstacle_to_founding() {
            Some(gate) => Order::Wait { reason: gate.reason() },
            None => Order::Join { servers: self.members() },
        }
    }

    /// Why there is no cluster yet.
    pub fn obstacle_to_founding(&self) -> Option<Gate> {
        match &self.phase {
            Phase::Gathering if self.outdated => Some(Gate::OutdatedStore),
            Phase::Gathering if self.restoring.is_some() => Some(match self.names(Membership::Fenced) {
                names if names.is_empty() => Gate::NoRestorer,
                names => Gate::Fenced(names),
            }),
            Phase::Gathering if self.controllers.is_empty() => Some(Gate::NoController),
            Phase::Gathering => Some(Gate::Gathering),
            Phase::Granted(_) => Some(Gate::Founders(self.names(Membership::Founder))),
            Phase::Withdrawing(grant) => {
                let running =
                    self.with(Membership::Founder).filter(|(_, c)| c.standing.stood_down != Some(grant.id));
                Some(Gate::StandingDown(running.map(|(_, founder)| founder.name.clone()).collect()))
            }
            Phase::Founded(_) => {
                self.restoring.as_ref().map(|restoring| Gate::Sweep(restoring.obstacle.clone()))
            }
        }
    }

    pub(super) fn obstacle_to_joining(&self) -> Option<Gate> {
        let late = self.names(Membership::Founder);
        let down =
            self.with(Membership::Member).find(|(id, _)| !self.serving().any(|serving| serving == *id));
        if let Some(gate) = self.obstacle_to_founding() {
            Some(gate)
        } else if let Some(turn) = self.rollout.busy_controller() {
            Some(Gate::Turn(turn.name.clone()))
        } else if let Some((_, fenced)) = self.with(Membership::Fenced).find(|(_, c)| c.online || c.stalled) {
            Some(Gate::Fenced(vec![fenced.name.clone()]))
        } else if self.external_datastore {
            self.obstacle_to_sharing_datastore()
        } else if self.task_runner().is_none() {
            Some(Gate::NoServingController)
        } else if !late.is_empty() {
            Some(Gate::Founders(late))
        } else if let Some(departure) = self.departures.values().next() {
            Some(Gate::Departure(departure.name.clone()))
        } else {
            let joiner = self.names(Membership::Joiner).pop().map(Gate::Joiner);
            joiner.or(down.map(|(_, member)| Gate::MemberDown(member.name.clone())))
        }
    }

    /// Once every member has been removed, a newcomer takes the cluster up from the datastore alone.
    fn obstacle_to_sharing_datastore(&self) -> Option<Gate> {
        let members = self.names(Membership::Member);
        match (self.task_runner(), self.departures.values().next()) {
            (None, _) if !members.is_empty() => Some(Gate::SilentMembers(members)),
            (Some(_), Some(departure)) => Some(Gate::Clearing(departure.name.clone())),
            _ => self.names(Membership::Joiner).pop().map(Gate::Joiner),
        }
    }

    fn members(&self) -> Vec<Peer> {
        self.with(Membership::Member).filter_map(|(_, member)| member.peer()).collect()
    }

    fn names(&self, membership: Membership) -> Vec<NodeName> {
        let mut names: Vec<_> =
            self.with(membership).map(|(_, controller)| controller.name.clone()).collect();
        names.sort();
        names
    }
}
