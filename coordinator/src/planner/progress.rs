//! Moves the turns that have begun: on reports, on tasks' outcomes and on deadlines.

use std::time::Duration;

use muster_common::ids::{NodeId, NodeName, TaskId};
use muster_common::span::Span;
use muster_common::wire::{Reason, Standing, TaskOutcome};

use super::state::Membership;
use super::turn::{Pause, Purpose, Stage, Turn};
use super::{Decision, Plan};

/// On top of a node's own limits, for hooks and for its report to arrive.
const GRACE: Duration = Duration::from_secs(120);

impl Plan<'_> {
    pub(super) fn follow_report(&mut self, id: &NodeId, standing: &Standing) {
        let Some(turn) = self.control.rollout.turns.get_mut(id) else { return };
        let end = match (turn.stage, turn.purpose) {
            (Stage::Confirming, _) => return self.close(id),
            (Stage::Working, Purpose::UpdateAgent) => &standing.updated,
            (Stage::Working, _) => &standing.restarted,
            _ => return,
        };
        turn.begun |= standing.restarting == Some(turn.id);
        let Some(end) = end.as_ref().filter(|end| end.turn == turn.id) else { return };
        let (name, purpose) = (turn.name.clone(), turn.purpose);
        match &end.failure {
            None => self.decisions.push(Decision::TurnEnded(name, purpose)),
            Some(failure) if purpose == Purpose::UpdateAgent => self.pause_for(
                format!("{name} could not update its agent: {failure}"),
                "`muster rollout resume` tries again; `rollout.updateAgent: false` leaves agents as they are",
            ),
            Some(failure) => self.pause_for(
                format!("{name} failed its restart: {failure}"),
                "correct the spec and apply it, or run `muster rollout undo`; `muster rollout resume` tries again",
            ),
        }
        self.close(id);
    }

    pub(super) fn follow_silence(&mut self, id: &NodeId) {
        let Some(turn) = self.control.rollout.turns.get(id) else { return };
        match (turn.purpose, turn.stage) {
            (Purpose::Remove, Stage::Queued | Stage::Draining) => self.finish_drain(id),
            (Purpose::UpdateAgent, _) => self.close(id),
            // It catches up when it is back. A controller may be restarting all the same.
            (Purpose::Restart, Stage::Draining | Stage::Working) if !turn.begun && !turn.controller => {
                self.close(id)
            }
            _ => {}
        }
    }

    pub(super) fn follow_task(&mut self, task: &TaskId, outcome: TaskOutcome) {
        let mut turns = self.control.rollout.turns.iter_mut();
        let Some((id, turn)) = turns.find(|(_, turn)| turn.task().as_ref() == Some(task)) else { return };
        let id = &id.clone();
        match (outcome, turn.stage) {
            (TaskOutcome::Failed(cause), _) => turn.obstacle = Some(cause),
            (TaskOutcome::Done, Stage::Confirming | Stage::Draining) => self.finish_drain(id),
            (TaskOutcome::Done, Stage::Clearing) => {
                let purpose = turn.purpose;
                self.control.rollout.turns.remove(id);
                self.control.fence(id);
                self.decisions.push(Decision::TakenOut(id.clone(), purpose));
            }
            (TaskOutcome::Done, _) => drop(self.control.rollout.turns.remove(id)),
        }
    }

    pub(super) fn request_removal(&mut self, id: NodeId, name: NodeName, purpose: Purpose, force: bool) {
        let controller = self.control.knows(&id);
        let mut turn = self.control.rollout.open(name, controller, purpose, self.now);
        turn.force = force;
        match self.control.rollout.turns.get(&id) {
            // It keeps its place, since it may be cordoned or down already.
            Some(earlier) if earlier.cordoned && earlier.stage != Stage::Uncordoning => {
                turn.enter(Stage::Draining, self.now)
            }
            Some(earlier) if earlier.disturbs_etcd() => turn.enter(Stage::Draining, self.now),
            Some(earlier) => turn.cordoned = earlier.cordoned,
            None => {}
        }
        if purpose == Purpose::Reap {
            turn.enter(Stage::Confirming, self.now);
        }
        self.control.rollout.turns.insert(id, turn);
    }

    /// Time has passed since the quorum was checked.
    fn finish_drain(&mut self, id: &NodeId) {
        let Some(Turn { purpose, name, .. }) = self.control.rollout.turns.get(id).cloned() else { return };
        if purpose != Purpose::Restart && self.control.check_departure(id).is_err() {
            return self.give_up(id, format!("etcd would lose its quorum without {name}"), false);
        }
        if matches!(purpose, Purpose::Remove | Purpose::Reap) {
            self.decisions.push(Decision::Remove(id.clone(), purpose));
            return self.absorb_removal(id);
        }
        if purpose == Purpose::Disable {
            self.control.set_membership(id, Membership::Leaving);
        }
        let next = if purpose == Purpose::Restart { Stage::Working } else { Stage::Clearing };
        self.control.rollout.turns.entry(id.clone()).and_modify(|turn| turn.enter(next, self.now));
    }

    pub(super) fn watch_deadlines(&mut self) {
        let policy = &self.policy.rollout;
        let limit = |turn: &Turn| match turn.stage {
            Stage::Draining => Some(policy.drain_timeout),
            // One limit for the new edition, and one for the way back.
            Stage::Working => Some(Span(policy.ready_timeout.0.saturating_mul(2).saturating_add(GRACE))),
            _ => None,
        };
        let timed = self.control.rollout.turns.iter().filter_map(|(id, turn)| Some((id, turn, limit(turn)?)));
        let timed: Vec<_> = timed.map(|(id, turn, limit)| (id.clone(), turn.clone(), limit)).collect();
        for (id, Turn { name, stage, since, obstacle, purpose, force, .. }, limit) in timed {
            if self.now < since + limit.0 {
                self.wake_at(since + limit.0);
            } else if stage == Stage::Working {
                self.pause_for(
                    format!("{name} has not finished its turn in {limit}"),
                    "see `muster describe` of it; `muster rollout resume` goes on, without it while it is offline",
                );
                self.close(&id);
            } else if force && purpose == Purpose::Remove {
                self.finish_drain(&id);
            } else {
                let why = obstacle.unwrap_or_else(|| "no controller has taken up the drain".to_owned());
                self.give_up(&id, format!("{name} was not drained within {limit}: {why}"), true);
            }
        }
    }

    fn give_up(&mut self, id: &NodeId, cause: String, force_helps: bool) {
        let turn = &self.control.rollout.turns[id];
        match (turn.purpose, force_helps) {
            (Purpose::Remove, true) => {
                let cause = format!("{cause}; `--force` deletes the pods");
                self.decisions.push(Decision::RemovalFailed(turn.name.clone(), cause));
            }
            (Purpose::Remove, false) => {
                self.decisions.push(Decision::RemovalFailed(turn.name.clone(), cause))
            }
            (_, true) => self.pause_for(
                cause,
                "make room for the pods and run `muster rollout resume`; with `--force` it deletes them",
            ),
            (_, false) => self.pause_for(cause, "bring the controllers up, and run `muster rollout resume`"),
        }
        self.close(id);
    }

    /// Each has most likely ended, and its name or address may be a newer node's by now.
    pub(super) fn drop_old_turns(&mut self) {
        let in_turn: Vec<NodeId> = self.control.rollout.turns.keys().cloned().collect();
        in_turn.iter().for_each(|id| self.close(id));
        let control = &mut self.control;
        // A report makes a member of one that is.
        for leaving in control.controllers.values_mut().filter(|c| c.membership == Membership::Leaving) {
            leaving.membership = Membership::Outside;
        }
        if control.is_founded() {
            control.restoring = None;
        }
    }

    /// A cordoned node counts as unavailable until its cordon is known to be gone.
    pub(super) fn close(&mut self, id: &NodeId) {
        match self.control.rollout.turns.get_mut(id) {
            Some(turn) if turn.cordoned => turn.enter(Stage::Uncordoning, self.now),
            _ => drop(self.control.rollout.turns.remove(id)),
        }
    }

    /// The first failure is the one to tell of.
    pub(super) fn pause_for(&mut self, cause: String, fix: &str) {
        self.decisions.push(Decision::Paused(cause.clone()));
        let pause = Pause { reason: Reason::new(cause).with_fix(fix), by_failure: true };
        self.control.rollout.pause.get_or_insert(pause);
    }
}
