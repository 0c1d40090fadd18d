//! Watching a restarted node, and taking it back to what it ran before. This needs no coordinator.

use std::time::{Duration, Instant};

use muster_common::distro::Role;
use muster_common::ids::TurnId;
use muster_common::wire::{Assignment, NodeState, Step};

use super::Node;
use super::restart::STEP;
use super::steps::{Stopped, at};
use crate::distro::Layout;
use crate::progress::{Board, Posts};
use crate::state::{Basis, Life, Retreat, Trial};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Waiting for the controllers that the quorum needs.
    Peers,
    Forth,
    Back,
}

/// Times one stage of one turn, on a clock that no correction of the date can move.
#[derive(Default)]
pub struct Stopwatch(Option<(TurnId, Stage, Instant)>);

impl Stopwatch {
    pub fn read(&mut self, turn: TurnId, stage: Stage) -> Duration {
        self.0.take_if(|(timed, of, _)| (*timed, *of) != (turn, stage));
        self.0.get_or_insert((turn, stage, Instant::now())).2.elapsed()
    }
}

fn is_ready(posts: &Posts) -> bool {
    posts.health.as_ref().is_some_and(|health| health.state == NodeState::Ready)
}

fn trouble(board: &Board) -> String {
    let Some(shown) = board.read(|posts| posts.work.clone().or(posts.health.clone())) else {
        return "it has not started".to_owned();
    };
    let cause = shown.reason.map(|reason| reason.cause).unwrap_or_default();
    // The init system's remarks follow the distro's own last word.
    let is_own = |line: &&String| !line.contains(".service: ") && !line.starts_with("modprobe");
    match shown.log.iter().rfind(is_own) {
        // Masked before it is cut, since half a secret would not be recognized.
        Some(line) => format!("{cause}: {:.250}", board.masked(line)),
        None => cause,
    }
}

impl Node<'_> {
    pub(super) async fn judge_trial(&mut self, assignment: &Assignment) -> Result<(), Stopped> {
        let agent = self.agent;
        let Some(Life { trial: Some(trial), basis: Some(basis), restart_due, .. }) = agent.record().life
        else {
            return Ok(());
        };
        let turn = &trial.turn;
        let (ready, serving, hopeless) =
            agent.board.read(|posts| (is_ready(posts), posts.standing.serving, posts.hopeless));
        let (ready, hopeless) = (ready && !restart_due, hopeless && !restart_due);
        let late =
            self.stopwatch.read(turn.id, if trial.retreat.is_some() { Stage::Back } else { Stage::Forth })
                > turn.limit.0;
        let overtaken = assignment.upkeep.edition.is_some()
            && assignment.upkeep.edition != basis.running.as_ref().map(|running| running.edition);
        if serving && !restart_due && !trial.served {
            return self.amend_trial(|trial| trial.served = true);
        }
        let trouble = || trouble(&agent.board);
        match &trial.retreat {
            None if ready => {
                let upgraded = basis.binary != trial.earlier.binary;
                let hook =
                    if upgraded { self.run_upgrade_hook(assignment, turn, true).await } else { Ok(()) };
                self.end_turn(
                    turn,
                    hook.err().map(|failure| format!("it is ready on the new version, but {failure}")),
                )
            }
            None if hopeless || late => {
                let cause = if hopeless {
                    trouble()
                } else {
                    format!("not ready after {}, since {}", turn.limit, trouble())
                };
                if self.can_go_back(assignment, &trial, &basis) {
                    return self.go_back(trial, Retreat::Failed(cause));
                }
                let stays = "It stays on the new version, which has written to the datastore; `muster restore` is the way back";
                self.end_turn(turn, Some(format!("{cause}. {stays}")))
            }
            None if overtaken && self.can_go_back(assignment, &trial, &basis) => {
                self.go_back(trial, Retreat::Overtaken)
            }
            Some(Retreat::Overtaken) if ready => self.end_turn(turn, None),
            Some(Retreat::Failed(cause)) if ready => self.end_turn(
                turn,
                Some(format!("{cause}. It went back to {}, and is ready", what_it_ran(&trial, assignment))),
            ),
            Some(retreat) if hopeless || late => {
                let first =
                    if let Retreat::Failed(cause) = retreat { format!("{cause}. ") } else { String::new() };
                let earlier = what_it_ran(&trial, assignment);
                self.end_turn(
                    turn,
                    Some(format!("{first}It went back to {earlier}, and is not ready: {}", trouble())),
                )
            }
            _ => Ok(()),
        }
    }

    fn can_go_back(&self, assignment: &Assignment, trial: &Trial, tried: &Basis) -> bool {
        let minor = |basis: &Basis| basis.running.as_ref().map(|running| running.version.minor());
        let written = Layout::of(assignment.distro).datastore_written(&self.agent.root);
        assignment.role == Role::Worker
            || trial.turn.reversible
            || tried.binary == trial.earlier.binary
            || minor(tried) == minor(&trial.earlier)
            || (!trial.served && trial.datastore_written.is_none_or(|before| before == written))
    }

    fn go_back(&self, trial: Trial, retreat: Retreat) -> Result<(), Stopped> {
        self.agent.board.log("going back to the earlier binary and configuration");
        let remembered = self.agent.remember_of_life(|life| {
            (life.basis, life.restart_due) = (Some(trial.earlier.clone()), true);
            life.trial = Some(Trial { retreat: Some(retreat), ..trial });
        });
        remembered.map_err(at(STEP))
    }

    pub(super) fn amend_trial(&self, change: impl FnOnce(&mut Trial)) -> Result<(), Stopped> {
        self.agent.remember_of_life(|life| life.trial.as_mut().map_or((), change)).map_err(at(Step::START))
    }
}

fn what_it_ran(trial: &Trial, assignment: &Assignment) -> String {
    let version = trial.earlier.running.as_ref().map(|running| &running.version);
    match version.filter(|version| **version != assignment.version) {
        Some(version) => version.to_string(),
        None => "its earlier configuration".to_owned(),
    }
}
