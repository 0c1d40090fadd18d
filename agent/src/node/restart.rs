//! A member keeps the edition that it runs, until a turn lets it restart on the assignment's.

use std::time::Duration;

use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Hooks, Settings, Step, Turn, TurnEnd};

use super::order::Way;
use super::steps::{Stopped, at};
use super::trial::Stage;
use super::{Node, launch, run_hook};
use crate::distro::binary;
use crate::halt::{Halt, with_last_line};
use crate::kube::{self, Subject};
use crate::state::{Basis, Trial};

pub const STEP: Step = Step::named("restart");

impl Node<'_> {
    /// `wanted` is what preparing has come to, but with the installed binary.
    pub(super) async fn keep_up(
        &mut self,
        assignment: &Assignment,
        wanted: Basis,
        way: Way<'_>,
        fresh: bool,
    ) -> Result<(), Stopped> {
        let agent = self.agent;
        let life = agent.record().life;
        let (Some(present), Some(_)) = (life.as_ref().and_then(|life| life.basis.clone()), &wanted.running)
        else {
            return self.launch(assignment, &wanted, way).await;
        };
        let next = self.stage(assignment, &wanted.binary).await.inspect_err(|_| {
            agent.board.post(|posts| posts.standing.staged = None);
        })?;
        let next = next.map(|binary| Basis { binary, ..wanted.clone() });
        // An earlier agent kept no edition, but did keep what it started the distro with.
        let launched = life.and_then(|life| life.launched).map(|launched| launched.settings);
        let adopted = next.as_ref().filter(|next| {
            present.running.is_none() && launched == Some(launch::inputs(agent, assignment, next))
        });
        let present = if adopted.is_some() || present.running == wanted.running {
            Basis { binary: present.binary, ..wanted.clone() }
        } else {
            with_what_needs_no_restart(present, &wanted)
        };
        self.launch(assignment, &present, way).await?;

        let spare =
            next.as_ref().map(|next| next.binary.sha256).filter(|next| *next != present.binary.sha256);
        binary::remove_spares(&agent.root, &present.binary.path, spare).map_err(at(Step::INSTALL))?;
        agent.board.post(|posts| posts.standing.staged = next.as_ref().and(assignment.upkeep.edition));
        let ended = agent.record().restarted.map(|end| end.turn);
        // Never from disk: by now it may be another node's turn.
        let turn = assignment.upkeep.turn.as_ref().filter(|turn| fresh && Some(turn.id) > ended);
        if let (Some(turn), Some(next)) = (turn, next)
            && self.begin_trial(assignment, turn, present, &next).await?
        {
            self.launch(assignment, &next, way).await?;
        }
        Ok(())
    }

    /// Says whether the restart is to happen.
    async fn begin_trial(
        &mut self,
        assignment: &Assignment,
        turn: &Turn,
        earlier: Basis,
        next: &Basis,
    ) -> Result<bool, Stopped> {
        let agent = self.agent;
        let renews = agent.board.read(|posts| posts.standing.certificates.is_some_and(|own| own.renewal_due));
        // The spec has gone back to what the node runs.
        if earlier.running == next.running && !renews {
            return self.end_turn(turn, None).map(|()| false);
        }
        if earlier.binary != next.binary
            && let Err(failure) = self.run_upgrade_hook(assignment, turn, false).await
        {
            return self.end_turn(turn, Some(format!("{failure}; it was not restarted"))).map(|()| false);
        }
        // The coordinator notices a dead controller only after its reports have stayed away.
        let answering =
            kube::count_ready(agent, &Subject::of(agent, assignment), &turn.peers, &earlier.settings).await;
        if answering < turn.peers_needed {
            let cause = format!(
                "{answering} of the {} other controllers that the quorum needs are ready",
                turn.peers_needed
            );
            if self.stopwatch.read(turn.id, Stage::Peers) > turn.limit.0 {
                return self
                    .end_turn(turn, Some(format!("{cause}, so it was not restarted")))
                    .map(|()| false);
            }
            return Err(at(STEP)(Halt::waiting(
                Duration::from_secs(1),
                cause,
                "bring the other controllers up",
            )));
        }
        self.steps.check_news().map_err(at(STEP))?;
        if earlier.binary != next.binary {
            binary::keep_as_spare(&agent.root, &earlier.binary).await.map_err(at(STEP))?;
        }
        let trial =
            Trial { turn: turn.clone(), earlier, datastore_written: None, served: false, retreat: None };
        agent
            .remember_of_life(|life| {
                (life.basis, life.trial, life.restart_due) = (Some(next.clone()), Some(trial), true)
            })
            .map_err(at(STEP))?;
        Ok(true)
    }

    /// Begun at most once, since a hook may reboot the machine.
    pub(super) async fn run_upgrade_hook(
        &self,
        assignment: &Assignment,
        turn: &Turn,
        after: bool,
    ) -> Result<(), String> {
        let agent = self.agent;
        if agent.record().hooked >= Some((turn.id, after)) {
            return Ok(());
        }
        let (name, pick): (_, fn(&Hooks) -> &Vec<Secret>) = match after {
            false => ("upgrade.before", |hooks| &hooks.upgrade.before),
            true => ("upgrade.after", |hooks| &hooks.upgrade.after),
        };
        let run = async {
            agent.remember(|record| record.hooked = Some((turn.id, after)))?;
            run_hook(agent, self.link, assignment, name, pick).await
        };
        match tokio::time::timeout(turn.limit.0, run).await {
            Ok(outcome) => outcome.map_err(|error| with_last_line(&error)),
            Err(_) => Err(format!("`hooks.{name}` did not end within {}", turn.limit)),
        }
    }

    pub(super) fn end_turn(&self, turn: &Turn, failure: Option<String>) -> Result<(), Stopped> {
        let agent = self.agent;
        let failure = failure.map(|failure| agent.board.masked(&failure));
        failure.iter().for_each(|failure| agent.board.log(&format!("the restart failed: {failure}")));
        let ended = agent.remember(|record| {
            record.restarted = Some(TurnEnd { turn: turn.id, failure });
            record.life.iter_mut().for_each(|life| life.trial = None);
        });
        ended.map_err(at(STEP))
    }
}

fn with_what_needs_no_restart(present: Basis, wanted: &Basis) -> Basis {
    let (labels, taints) = (wanted.settings.labels.clone(), wanted.settings.taints.clone());
    let same_wish = present.settings.node_ip == wanted.settings.node_ip;
    Basis {
        address: if same_wish { wanted.address.clone() } else { present.address },
        settings: Settings { labels, taints, ..present.settings },
        mounts: wanted.mounts.clone(),
        ..present
    }
}
