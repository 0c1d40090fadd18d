//! The loop that makes the machine what its assignment says.
//!
//! Each pass starts from the top and skips the steps that it has already done with the same input.
//! A step that must wait ends the pass, so no wait can hide a new assignment.

mod address;
mod hooks;
mod launch;
mod order;
mod prepare;
mod restart;
mod retire;
mod server;
mod staging;
mod steps;
mod surroundings;
mod trial;

use std::time::Duration;

pub use hooks::run_hook;
use muster_common::distro::Role;
use muster_common::wire::{Assignment, NodeState, Order, Reason, Step};
use order::{Action, Way, decide};
use steps::{Steps, Stopped, at};

use crate::agent::{Agent, Inbox, announce};
use crate::backoff::{Backoff, PATIENT};
use crate::distro::Layout;
use crate::halt::{Halt, RARELY, SOON};
use crate::host::{Waits, volumes};
use crate::kube::Subject;
use crate::link::Link;
use crate::progress::Condition;

pub async fn reconcile(agent: &Agent, link: &Link) {
    let waits = Waits::default();
    let mut node = Node {
        agent,
        link,
        waits: &waits,
        steps: Steps::new(agent),
        staging: false,
        stopwatch: Default::default(),
    };
    let mut downloaded = agent.downloaded.subscribe();
    let mut backoff = Backoff::default();
    loop {
        let at_work = link.at_work.lock().await;
        let inbox = node.steps.begin_pass();
        node.staging = false;
        downloaded.mark_unchanged();
        let stopped = node.pass(&inbox).await.err();
        let downloading =
            node.staging || stopped.as_ref().is_some_and(|stopped| stopped.step == Step::DOWNLOAD);
        let superseded = matches!(stopped, Some(Stopped { halt: Halt::Superseded, .. }));
        let on_trial = agent.record().life.is_some_and(|life| life.trial.is_some());
        let finished = stopped.is_none() && !inbox.disowned && !on_trial;
        crate::drift::end_of_pass(agent, finished);
        let pause = node.steps.end_pass(stopped, || backoff.next(PATIENT));
        // The server that a joiner was started with may die, and no assignment need tell of it.
        let joining = agent.record().life.is_some_and(|life| !life.joined && life.server.is_some());
        let pause = pause.or(joining.then_some(RARELY)).or(on_trial.then_some(SOON));
        // Not before: `ready` with this generation tells `muster wait` that the change has been made.
        if let Some(delivery) = inbox.delivery.filter(|_| !superseded && !on_trial) {
            agent.board.post(|posts| posts.generation = delivery.generation);
        }
        drop(at_work);
        tokio::select! {
            () = node.steps.news() => backoff.reset(),
            () = agent.recheck.notified() => node.steps.forget(),
            () = node.ready_for_after_apply(), if finished => {}
            _ = downloaded.changed(), if downloading => {}
            () = tokio::time::sleep(pause.unwrap_or(Duration::MAX)) => {}
        }
    }
}

struct Node<'a> {
    agent: &'a Agent,
    link: &'a Link,
    waits: &'a Waits,
    steps: Steps<'a>,
    /// This pass waits for a binary that the next turn will need.
    staging: bool,
    stopwatch: trial::Stopwatch,
}

impl Node<'_> {
    async fn pass(&mut self, inbox: &Inbox) -> Result<(), Stopped> {
        let agent = self.agent;
        let record = agent.record();
        if record.removed {
            return self.leave().await;
        }
        let Some(delivery) = &inbox.delivery else { return Ok(()) };
        let assignment = &delivery.assignment;
        agent.board.post(|posts| posts.name = Some(assignment.name.clone()));
        if record.life.as_ref().is_some_and(|life| life.ending) {
            self.set_aside().await?;
        }
        self.check_sameness(assignment)?;
        if assignment.upkeep.term > record.term {
            self.begin_term(assignment).await?;
        }
        if agent.record().life.is_some_and(|life| life.launched.is_some() && !life.restart_due) {
            announce(&agent.watched, Some(Subject::of(agent, assignment)));
        }
        if inbox.disowned {
            announce(&agent.wanted, None);
            return Ok(());
        }

        self.note_after_apply(assignment);

        // What keeps a cluster from being founded twice comes first, since preparing may be held up.
        if assignment.role != Role::Worker && matches!(assignment.order, Order::Serve { .. }) {
            agent.remember_of_life(|life| life.joined = true).map_err(at(Step::CONFIGURE))?;
        }
        let decide = || {
            let in_etcd = Layout::of(assignment.distro).has_whole_etcd_data(&agent.root);
            decide(&assignment.order, assignment.role, &agent.record(), inbox.fresh, in_etcd)
        };
        // The distro's state may be on a volume.
        let basis = agent.record().life.and_then(|life| life.basis);
        let mounted = volumes::restore(&agent.root, basis.as_ref().map_or(&[], |basis| &basis.mounts)).await;
        let lacks_volume = mounted.is_err();
        if lacks_volume {
            // What was done while the volume was there must not count as done.
            self.steps.forget();
        }
        let action = loop {
            match decide() {
                Action::SetAside => self.set_aside().await?,
                Action::Acknowledge(grant) => {
                    agent.remember(|record| record.stood_down = Some(grant)).map_err(at(Step::WAITING))?
                }
                action => break action,
            }
        };
        if let Action::Refuse(reason) = &action {
            agent.board.alert(reason);
        }

        if agent.credentials_lapsed.take() && agent.record().joined() {
            agent
                .remember_of_life(|life| (life.restart_due, life.untie_due) = (true, true))
                .map_err(at(Step::START))?;
        }
        self.judge_trial(assignment).await?;

        // A member runs on what it had, so that no fault in a newer assignment can keep it down.
        let resumed = match (&action, agent.record().life.and_then(|life| life.basis)) {
            (Action::Launch(way @ (Way::Stay(_) | Way::Rejoin)), Some(basis)) => match mounted {
                Ok(()) => self.launch(assignment, &basis, *way).await,
                Err(halt) => Err(at(Step::VOLUMES)(halt)),
            },
            _ => Ok(()),
        };

        // A slow step must not keep the node from going back in time.
        if agent.record().life.is_some_and(|life| life.trial.is_some()) {
            return resumed;
        }

        // Even if that failed, since the newer assignment may be the cure.
        let prepared = self.prepare(assignment).await;
        if !matches!(prepared, Err(Stopped { halt: Halt::Superseded, .. })) {
            agent.board.post(|posts| {
                posts.standing.prepared = prepared.is_ok();
                posts.standing.staged = posts.standing.staged.filter(|_| prepared.is_ok());
            });
        }
        let prepared = prepared.map_err(|stopped| match stopped.halt {
            Halt::Superseded => stopped,
            // Only the step knows how long a disk has been awaited.
            Halt::Failed { .. } if stopped.step == Step::VOLUMES && lacks_volume => stopped,
            _ => resumed.err().unwrap_or(stopped),
        })?;
        // Again, since preparing may have mounted etcd's data, or taken long.
        match decide() {
            Action::Hold(reason) => Err(at(Step::WAITING)(Halt::until_told(reason))),
            Action::Refuse(reason) => Err(at(Step::WAITING)(Halt::Failed { reason, log: Vec::new() })),
            Action::Launch(way) => {
                if agent.record().joined() {
                    self.keep_up(assignment, prepared, way, inbox.fresh).await?;
                } else {
                    self.launch(assignment, &prepared, way).await?;
                }
                self.after_apply(assignment).await
            }
            Action::SetAside | Action::Acknowledge(_) => unreachable!("the loop above acts on these"),
        }
    }

    /// State that one cluster, distro or role left is never run as another's.
    fn check_sameness(&self, assignment: &Assignment) -> Result<(), Stopped> {
        let Some(life) = self.agent.record().life else { return Ok(()) };
        if (&life.cluster, life.distro, life.role)
            == (&assignment.cluster, assignment.distro, assignment.role)
        {
            return Ok(());
        }
        let cause = format!(
            "this machine is a {} {} of cluster {}, and cannot become a {} {} of cluster {}",
            life.distro, life.role, life.cluster, assignment.distro, assignment.role, assignment.cluster
        );
        Err(at(Step::PREFLIGHT)(Halt::failed(
            cause,
            "undo the change, or remove the node and enroll it again",
        )))
    }

    async fn leave(&mut self) -> Result<(), Stopped> {
        announce(&self.agent.wanted, None);
        self.set_aside().await?;
        let why = if self.agent.record().cloned {
            "this machine is a clone of a live node, and would be taken for it"
        } else {
            "this node was removed"
        };
        let reason = Reason::new(format!("{why}; its distro is stopped and any state is set aside"))
            .with_fix("run user-data again to enroll this machine as a new node");
        self.agent
            .board
            .post(|posts| posts.health = Some(Condition::new(NodeState::Removing, retire::STEP, reason)));
        Ok(())
    }
}
