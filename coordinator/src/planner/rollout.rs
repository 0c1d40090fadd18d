//! Gives out turns: agents first, then, once all have downloaded and there is a backup, controllers one at a
//! time, and last the workers.

use muster_common::ids::{NodeId, NodeName};
use muster_common::timestamp::Timestamp;
use muster_common::wire::Reason;

use super::backlog::{Backlog, Due, Need};
use super::quorum::Shortfall;
use super::state::{ControlPlane, Membership};
use super::turn::{BackupStage, Purpose, Stage};
use super::{Decision, Plan, Policy};

/// Why no further turn begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delay {
    Paused(Reason),
    Window(Timestamp),
    Download(NodeName),
    OldAgent(NodeName),
    Backup,
    Quorum(NodeName, Shortfall),
    /// A controller joins or leaves.
    Membership(NodeName),
    NoServingController,
    /// Those under way must end first.
    Turns,
}

impl Delay {
    pub fn reason(&self) -> Option<Reason> {
        let see = |name: &NodeName| format!("if this lasts, see `muster describe {name}`");
        Some(match self {
            Self::Paused(reason) => reason.clone(),
            Self::Window(opening) => Reason::new(format!("the maintenance window opens at {opening}")),
            Self::Download(name) => {
                Reason::new(format!("{name} has yet to download and prepare")).with_fix(see(name))
            }
            Self::OldAgent(name) => Reason::new(format!("the agent of {name} is too old for rollouts"))
                .with_fix("run the user-data of a new token on it (`muster token create`), which replaces only the agent"),
            Self::Backup => Reason::new("a backup is being taken"),
            Self::Quorum(name, Shortfall { serving, needed }) => Reason::new(format!(
                "{name} can be spared only while {needed} other controllers serve, and {serving} do"
            ))
            .with_fix("bring the others back, or replace them; if it does not serve itself, `muster rollout resume --force` restarts it"),
            Self::Membership(name) => {
                Reason::new(format!("{name} is joining or leaving the controllers")).with_fix(see(name))
            }
            Self::NoServingController => Reason::new("no controller is serving"),
            Self::Turns => return None,
        })
    }
}

impl ControlPlane {
    /// Enough for every free place, beside those in their turn and all controllers.
    pub fn backlog_needed(&self, policy: &Policy, workers: u32) -> usize {
        let in_turn = self.rollout.turns.len();
        policy.rollout.max_unavailable.of(workers).max(in_turn) + self.controllers.len() + 1
    }

    pub fn delay(&self, policy: &Policy, backlog: &Backlog, now: Timestamp) -> Option<Delay> {
        self.next_turn(policy, backlog, now).err()
    }

    fn next_turn<'a>(
        &self,
        policy: &Policy,
        backlog: &'a Backlog,
        now: Timestamp,
    ) -> Result<Option<&'a Due>, Delay> {
        if let Some(pause) = &self.rollout.pause {
            return Err(Delay::Paused(pause.reason.clone()));
        }
        // A node in its turn stays in the backlog, and so keeps later kinds of work waiting.
        let Some(first) = backlog.due.first().filter(|due| due.holds_up_rollout()) else { return Ok(None) };
        let alike = |due: &&Due| {
            due.need == first.need && (due.controller || !first.controller || due.need != Need::Restart)
        };
        let mut waiting =
            backlog.due.iter().filter(alike).filter(|due| {
                self.rollout.turns.get(&due.id).is_none_or(|turn| turn.purpose == Purpose::Reap)
            });
        let opening = policy.rollout.window.as_ref().and_then(|window| window.next_opening(now));
        match (first.need, opening) {
            (Need::Download, _) => return Err(Delay::Download(first.name.clone())),
            (Need::OldAgent, _) => return Err(Delay::OldAgent(first.name.clone())),
            (Need::AgentUpdate | Need::Restart, Some(opening)) => return Err(Delay::Window(opening)),
            (Need::Restart, _) if matches!(self.rollout.backup, BackupStage::Due | BackupStage::Awaited) => {
                return Err(Delay::Backup);
            }
            _ => {}
        }
        let next = waiting.next().ok_or(Delay::Turns)?;
        let short = |shortfall| Delay::Quorum(next.name.clone(), shortfall);
        match (next.need, next.controller) {
            (Need::Restart, true) => {
                self.check_controllers_are_still()?;
                self.check_restart(&next.id).map_err(short)?;
            }
            (Need::Restart, false) if self.rollout.busy_controller().is_some() => return Err(Delay::Turns),
            // It could neither be drained nor be seen to come back.
            (Need::Restart | Need::Leave, _) if self.task_runner().is_none() => {
                return Err(Delay::NoServingController);
            }
            (Need::Leave, true) => {
                self.check_controllers_are_still()?;
                self.check_departure(&next.id).map_err(short)?;
                self.check_room(policy, backlog)?;
            }
            _ => self.check_room(policy, backlog)?,
        }
        Ok(Some(next))
    }

    fn check_room(&self, policy: &Policy, backlog: &Backlog) -> Result<(), Delay> {
        let room = self.rollout.unavailable() < policy.rollout.max_unavailable.of(backlog.workers);
        room.then_some(()).ok_or(Delay::Turns)
    }

    fn check_controllers_are_still(&self) -> Result<(), Delay> {
        if self.rollout.busy_controller().is_some() {
            return Err(Delay::Turns);
        }
        let moving = self.controllers.values().find(|controller| match controller.membership {
            Membership::Joiner => true,
            Membership::Founder | Membership::Fenced => controller.online,
            _ => false,
        });
        moving.map_or(Ok(()), |controller| Err(Delay::Membership(controller.name.clone())))
    }
}

impl Plan<'_> {
    pub(super) fn advance_rollout(&mut self, backlog: &Backlog) {
        if !self.control.is_founded() || self.control.restoring.is_some() {
            return;
        }
        self.watch_deadlines();
        self.begin_removals(backlog);
        self.note_beginning_or_end(backlog);
        loop {
            match self.control.next_turn(self.policy, backlog, self.now) {
                // The backlog was read before this node's turn ended.
                Ok(Some(due)) if self.has_dealt_with(due) => break,
                Ok(Some(due)) => self.begin_turn(due),
                Err(Delay::Backup) if self.control.rollout.backup == BackupStage::Due => {
                    self.control.rollout.backup = BackupStage::Awaited;
                    self.decisions.push(Decision::BackUp);
                }
                Err(Delay::Window(opening)) => break self.wake_at(opening),
                Ok(None) | Err(_) => break,
            }
        }
        self.watch_deadlines();
    }

    fn has_dealt_with(&self, due: &Due) -> bool {
        let is_gone = |decision: &Decision| matches!(decision, Decision::Remove(id, _) | Decision::TakenOut(id, _) if *id == due.id);
        self.decisions.iter().any(is_gone)
    }

    fn note_beginning_or_end(&mut self, backlog: &Backlog) {
        let rollout = &mut self.control.rollout;
        let own = |purpose| matches!(purpose, Purpose::Restart | Purpose::UpdateAgent | Purpose::Disable);
        let is_due = backlog.due.first().is_some_and(Due::holds_up_rollout);
        // The new spec no longer asks for what has failed.
        rollout.pause.take_if(|pause| pause.by_failure && self.has_new_spec && !is_due);
        let has_work = is_due
            || rollout.turns.values().any(|turn| own(turn.purpose))
            || rollout.pause.as_ref().is_some_and(|pause| pause.by_failure);
        match (rollout.since, has_work) {
            (None, true) => {
                rollout.since = Some(self.now);
                self.decisions.push(Decision::RolloutBegun);
            }
            (Some(_), false) => {
                (rollout.since, rollout.force, rollout.for_spec) = (None, false, false);
                // One that is still due is for the nodes that are offline.
                if rollout.backup == BackupStage::Done {
                    rollout.backup = BackupStage::NotNeeded;
                }
                self.decisions.push(Decision::RolloutFinished);
            }
            (None, false) => rollout.for_spec = false,
            (Some(_), true) => {}
        }
    }

    /// An operator's removal waits for room, but not for a pause or a window.
    fn begin_removals(&mut self, backlog: &Backlog) {
        let queued = self.control.rollout.turns.iter().filter(|(_, turn)| turn.stage == Stage::Queued);
        let queued: Vec<(NodeId, bool, bool)> =
            queued.map(|(id, turn)| (id.clone(), turn.controller, turn.cordoned)).collect();
        for (id, controller, cordoned) in queued {
            let control = &mut self.control;
            if (cordoned || control.check_room(self.policy, backlog).is_ok())
                && (!controller || control.check_controllers_are_still().is_ok())
            {
                control.rollout.turns.entry(id).and_modify(|turn| turn.enter(Stage::Draining, self.now));
            }
        }
    }

    fn begin_turn(&mut self, due: &Due) {
        let (purpose, stage) = match due.need {
            Need::Leave => (Purpose::Disable, Stage::Draining),
            Need::AgentUpdate => (Purpose::UpdateAgent, Stage::Working),
            _ if self.policy.rollout.drain && !due.controller => (Purpose::Restart, Stage::Draining),
            _ => (Purpose::Restart, Stage::Working),
        };
        let mut turn = self.control.rollout.open(due.name.clone(), due.controller, purpose, self.now);
        turn.enter(stage, self.now);
        self.control.rollout.turns.insert(due.id.clone(), turn);
        self.decisions.push(Decision::TurnBegun(due.name.clone(), purpose));
    }
}
