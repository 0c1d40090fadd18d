//! Reads off the control plane what a turn asks of its node, and of the controller that does the tasks.

use muster_common::distro::Version;
use muster_common::ids::{NodeId, TaskId, TurnId};
use muster_common::wire::{self, Task, Work};

use super::Policy;
use super::state::{ControlPlane, Membership};
use super::turn::{Purpose, Stage};

/// Keeps an assignment small. Uncordoning comes first, since it makes room.
const MOST_TASKS: usize = 100;

impl ControlPlane {
    pub fn tasks(&self) -> Vec<Task> {
        let mut turns: Vec<_> = self.rollout.turns.iter().collect();
        turns.sort_by_key(|(_, turn)| (turn.stage != Stage::Uncordoning, turn.stage == Stage::Confirming));
        let tasks = turns.into_iter().filter_map(|(id, turn)| {
            let node = turn.name.clone();
            let work = match turn.stage {
                Stage::Confirming => Work::ConfirmDead { node },
                Stage::Draining => Work::Drain { node, force: turn.force },
                Stage::Uncordoning => Work::Uncordon { node },
                _ => {
                    let address = self.controllers.get(id).and_then(|controller| controller.etcd_address);
                    Work::Forget { node, etcd_address: address.filter(|_| !self.external_datastore) }
                }
            };
            Some(Task { id: turn.task()?, work })
        });
        tasks.take(MOST_TASKS).collect()
    }

    pub fn has_task(&self, id: &TaskId) -> bool {
        self.sweep().as_ref() == Some(id)
            || self.rollout.turns.values().any(|turn| turn.task().as_ref() == Some(id))
    }

    fn working_on(&self, id: &NodeId, purpose: Purpose) -> Option<TurnId> {
        let turn = self.rollout.turns.get(id)?;
        (turn.stage == Stage::Working && turn.purpose == purpose).then_some(turn.id)
    }

    pub fn agent_turn(&self, id: &NodeId) -> Option<TurnId> {
        self.working_on(id, Purpose::UpdateAgent)
    }

    pub fn restart_turn(&self, id: &NodeId, policy: &Policy, target: &Version) -> Option<wire::Turn> {
        let turn = self.working_on(id, Purpose::Restart)?;
        let mut order = wire::Turn {
            id: turn,
            limit: policy.rollout.ready_timeout,
            reversible: true,
            peers: Vec::new(),
            peers_needed: 0,
        };
        if self.knows(id) {
            let others =
                || self.with(Membership::Member).filter(|(other, _)| *other != id).map(|(_, other)| other);
            // etcd and Kubernetes keep to the older formats for as long as one member needs them.
            order.reversible = others()
                .filter_map(|other| other.standing.running.as_ref())
                .any(|running| running.version.minor() < target.minor());
            order.peers = others().filter_map(|other| other.peer()).collect();
            order.peers_needed = self.peers_needed(id);
        }
        Some(order)
    }

    /// A controller that does not say what it runs is taken to run `usual`.
    pub fn runs(&self, version: &Version, usual: &Version) -> bool {
        let mut members = self.with(Membership::Member).map(|(_, member)| member.standing.running.as_ref());
        members.any(|running| running.map_or(usual, |running| &running.version) == version)
    }

    /// No node may run a later version, and a backup is of this one.
    pub fn oldest_version(&self) -> Option<&Version> {
        let members = self.with(Membership::Member);
        let versions = members.filter_map(|(_, member)| Some(&member.standing.running.as_ref()?.version));
        versions.min_by_key(|version| version.numbers())
    }
}
