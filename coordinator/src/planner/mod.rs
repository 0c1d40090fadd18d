//! Decides who founds a cluster, who joins it, and who restarts or leaves when. It does no I/O and reads no
//! clock.
//!
//! [`plan`] takes one cluster's control plane, what changed and the time. Its result is committed
//! before any agent hears of it, and [`ControlPlane::order_for`] then reads each node's order off it.
//! Workers are part of this state only during their turns: otherwise they all have the same order.

mod backlog;
mod duties;
mod founding;
mod joining;
mod orders;
mod progress;
mod quorum;
mod restore;
mod rollout;
mod state;
#[cfg(test)]
mod tests;
mod turn;

pub use backlog::{Backlog, Due, Need};
use muster_common::distro::Distro;
use muster_common::ids::{BackupId, NodeId, NodeName, TaskId};
use muster_common::span::Span;
use muster_common::spec::{FoundingMode, RolloutPolicy, Spec};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Reason, Standing, TaskOutcome};
pub use orders::Gate;
pub use quorum::Shortfall;
pub use rollout::Delay;
pub use state::{Carrier, ControlPlane, Departure};
use state::{Controller, Membership, Phase};
use turn::BackupStage;
pub use turn::{Pause, Purpose, Stage, Turn};

/// What the spec says about founding and rollouts.
#[derive(Debug, Clone)]
pub struct Policy {
    /// The most controllers that may found together: 1, 3 or 5.
    largest_set: usize,
    external_datastore: bool,
    rollout: RolloutPolicy,
    /// The store may be behind the cluster, so nothing new is begun.
    held: bool,
}

impl Policy {
    pub fn of(spec: &Spec, held: bool) -> Self {
        // Two first starts on one database would race to make its tables and, on k3s, its keys.
        let external_datastore = spec.external_datastore().is_some();
        let together =
            spec.distro == Distro::K0s && spec.founding == FoundingMode::Together && !external_datastore;
        let largest_set = if together { founding::set_size(spec.controller_seats() as usize) } else { 1 };
        Self { largest_set, external_datastore, rollout: spec.rollout.clone(), held }
    }
}

#[derive(Debug, Clone)]
pub enum Change {
    Enrolled(NodeId, NodeName),
    /// From a controller, or from a worker that the rollout concerns.
    Reported(NodeId, Box<Standing>),
    /// A report from a node that has yet to give up the state of an earlier term.
    Lingers(NodeId),
    WentSilent(NodeId),
    /// An operator's word that the node is gone. Silence never counts as that for a controller.
    Removed(NodeId),
    /// The node is to be drained first.
    RemovalAsked {
        id: NodeId,
        name: NodeName,
        force: bool,
    },
    OfflineTooLong(NodeId, NodeName),
    /// A removed controller's etcd member has been cleared away.
    Forgotten(NodeId),
    /// Of one of [`ControlPlane::tasks`], or the sweep.
    TaskEnded(TaskId, TaskOutcome),
    /// `apply` changed what these controllers' distro is configured with, and perhaps that of a node that
    /// has joined.
    Reconfigured {
        controllers: Vec<NodeId>,
        restarts: bool,
        upgrades: bool,
    },
    /// A joiner that has stalled may try again.
    Retry(NodeId),
    /// By this operator.
    Paused(String),
    Resumed {
        force: bool,
        skip_backup: bool,
    },
    BackedUp(Result<(), String>),
    Restore(BackupId),
    StoreIsOutdated,
    /// From the coordinator's own backup.
    StoreWasRestored,
    /// An operator takes the store as it is.
    StoreIsAccepted,
    /// The coordinator's own downtime counts against no deadline.
    CoordinatorStarted,
    /// A deadline passed, or the backlog changed.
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
    JoinStalled(NodeName, Span),
    /// A serving controller must clear away this removed one.
    Forget(NodeId, Departure),
    /// The node's key is refused from now on.
    Remove(NodeId, Purpose),
    RemovalFailed(NodeName, String),
    /// The node is out of the cluster, and begins a new term.
    TakenOut(NodeId, Purpose),
    RolloutBegun,
    BackUp,
    TurnBegun(NodeName, Purpose),
    TurnEnded(NodeName, Purpose),
    Paused(String),
    RolloutFinished,
}

#[derive(Debug)]
pub struct Plan<'a> {
    pub control: ControlPlane,
    pub decisions: Vec<Decision>,
    /// When to plan again even if nothing changes.
    pub deadline: Option<Timestamp>,
    policy: &'a Policy,
    now: Timestamp,
    has_new_spec: bool,
}

pub fn plan<'a>(
    control: &ControlPlane,
    policy: &'a Policy,
    change: Change,
    backlog: &Backlog,
    now: Timestamp,
) -> Plan<'a> {
    let mut plan = Plan {
        control: control.clone(),
        decisions: Vec::new(),
        deadline: None,
        policy,
        now,
        has_new_spec: false,
    };
    plan.control.external_datastore = policy.external_datastore;
    plan.absorb(change);
    if !policy.held {
        plan.advance_founding();
        // Before the rollout, since a further controller makes restarts safer.
        plan.advance_joins();
        plan.advance_rollout(backlog);
        // A deadline may have removed a controller.
        plan.advance_joins();
    }
    plan
}

impl Plan<'_> {
    fn wake_at(&mut self, time: Timestamp) {
        self.deadline = Some(self.deadline.map_or(time, |earlier| earlier.min(time)));
    }

    fn absorb(&mut self, change: Change) {
        let control = &mut self.control;
        match change {
            Change::Enrolled(id, name) => {
                control.controllers.entry(id).or_insert_with(|| Controller::new(name));
            }
            Change::Reported(id, standing) => {
                self.follow_report(&id, &standing);
                self.absorb_report(&id, *standing);
            }
            Change::Lingers(id) => {
                control.controllers.entry(id).and_modify(|controller| controller.online = true);
            }
            Change::WentSilent(id) => {
                if let Some(controller) = control.controllers.get_mut(&id) {
                    controller.online = false;
                    controller.prepared_since = None;
                }
                self.follow_silence(&id);
            }
            Change::Removed(id) => self.absorb_removal(&id),
            Change::RemovalAsked { id, name, force } => {
                self.request_removal(id, name, Purpose::Remove, force)
            }
            Change::OfflineTooLong(id, name)
                if !control.rollout.turns.contains_key(&id) && !control.knows(&id) =>
            {
                self.request_removal(id, name, Purpose::Reap, false);
            }
            Change::Forgotten(id) => drop(control.departures.remove(&id)),
            Change::TaskEnded(id, outcome) if control.sweep().as_ref() == Some(&id) => match outcome {
                TaskOutcome::Done => control.restoring = None,
                TaskOutcome::Failed(why) => {
                    control.restoring.iter_mut().for_each(|restoring| restoring.obstacle = Some(why.clone()))
                }
            },
            Change::TaskEnded(id, outcome) => self.follow_task(&id, outcome),
            Change::Reconfigured { controllers, restarts, upgrades } => {
                self.absorb_new_spec(&controllers, restarts, upgrades)
            }
            Change::Retry(id) => {
                control.controllers.entry(id).and_modify(|controller| controller.stalled = false);
            }
            Change::Paused(operator) => {
                let reason =
                    Reason::new(format!("{operator} has paused it")).with_fix("run `muster rollout resume`");
                control.rollout.pause.get_or_insert(Pause { reason, by_failure: false }).by_failure = false;
            }
            Change::Resumed { force, skip_backup } => {
                let rollout = &mut control.rollout;
                (rollout.pause, rollout.force) = (None, force && rollout.since.is_some());
                let drains = rollout.turns.values_mut().filter(|turn| turn.purpose != Purpose::Remove);
                drains.for_each(|turn| turn.force = force);
                if skip_backup {
                    rollout.backup =
                        if rollout.since.is_some() { BackupStage::Done } else { BackupStage::NotNeeded };
                }
            }
            Change::BackedUp(outcome) if control.rollout.backup == BackupStage::Awaited => {
                control.rollout.backup = if outcome.is_ok() { BackupStage::Done } else { BackupStage::Due };
                if let Err(cause) = outcome {
                    let fix =
                        "`muster rollout resume` tries again; with `--skip-backup` it goes on without one";
                    self.pause_for(format!("the backup failed: {cause}"), fix);
                }
            }
            Change::Restore(backup) => self.begin_restore(backup),
            Change::StoreIsOutdated if !control.outdated => {
                control.outdated = true;
                self.decisions.push(Decision::Outdated);
                self.withdraw("the cluster may exist already".to_owned());
            }
            Change::StoreWasRestored => self.drop_old_turns(),
            Change::StoreIsAccepted => control.outdated &= !control.is_founded(),
            Change::CoordinatorStarted => {
                control.rollout.turns.values_mut().for_each(|turn| turn.since = self.now);
                let joiners = control.controllers.values_mut().filter(|c| c.membership == Membership::Joiner);
                joiners.for_each(|joiner| joiner.admitted_at = Some(self.now));
            }
            Change::OfflineTooLong(..)
            | Change::BackedUp(_)
            | Change::StoreIsOutdated
            | Change::Reconsider => {}
        }
    }

    fn absorb_removal(&mut self, id: &NodeId) {
        let control = &mut self.control;
        control.rollout.turns.remove(id);
        if let Some(gone) =
            control.controllers.remove(id).filter(|gone| gone.membership != Membership::Outside)
        {
            let fenced = gone.standing.address.filter(|_| gone.membership == Membership::Fenced);
            control.note_departure(id, gone.name, gone.etcd_address.or(fenced));
        }
        // What a restore fences was in another etcd.
        if control.restoring.is_some() && control.phase == Phase::Gathering {
            control.departures.clear();
        }
    }

    fn absorb_new_spec(&mut self, reconfigured: &[NodeId], restarts: bool, upgrades: bool) {
        self.has_new_spec = true;
        let control = &mut self.control;
        for (_, controller) in control.controllers.iter_mut().filter(|(id, _)| reconfigured.contains(id)) {
            controller.stalled = false;
        }
        let rollout = &mut control.rollout;
        if restarts {
            rollout.pause.take_if(|pause| pause.by_failure);
            rollout.for_spec = true;
        }
        rollout.backup = match rollout.backup {
            _ if !self.policy.rollout.backup => BackupStage::NotNeeded,
            BackupStage::NotNeeded if restarts => BackupStage::Due,
            BackupStage::Done if restarts && upgrades => BackupStage::Due,
            stage => stage,
        };
        // Its datastore may already hold the old version or address ranges.
        if control.with(Membership::Founder).any(|(id, _)| reconfigured.contains(id)) {
            self.withdraw("the spec changed, so the founders start over".to_owned());
        }
    }

    fn absorb_report(&mut self, id: &NodeId, standing: Standing) {
        let (control, now) = (&mut self.control, self.now);
        control.release_if_fenced(id);
        let Some(controller) = control.controllers.get_mut(id) else { return };
        let in_force = match &control.phase {
            Phase::Granted(grant) | Phase::Founded(Some(grant)) => Some(grant.id),
            _ => None,
        };
        let earned = match controller.membership {
            Membership::Founder => standing.serving && in_force.is_some() && standing.grant == in_force,
            // State from a withdrawn grant serves too, but it is another cluster.
            Membership::Joiner => standing.serving && standing.grant.is_none(),
            _ => false,
        };
        // `joined` without our record of it means that the store is older than the cluster.
        if earned || (standing.joined && controller.membership != Membership::Leaving) {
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
}
