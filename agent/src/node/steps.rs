//! Running a step once for its input, and showing how it went.

use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::wire::{NodeState, Reason, Step, StepState};
use serde::Serialize;
use tokio::sync::watch;

use crate::agent::{Agent, Inbox};
use crate::drift;
use crate::halt::Halt;
use crate::host::Stage;
use crate::progress::Condition;

/// Where and why a pass ended early.
pub struct Stopped {
    pub step: Step,
    pub halt: Halt,
}

pub fn at<E: Into<Halt>>(step: Step) -> impl FnOnce(E) -> Stopped {
    |error| Stopped { step, halt: error.into() }
}

pub fn fingerprint(input: &impl Serialize) -> Sha256 {
    Sha256::of(serde_json::to_vec(input).expect("a step's input is valid JSON"))
}

pub struct Steps<'a> {
    agent: &'a Agent,
    inbox: watch::Receiver<Inbox>,
    /// In memory only: after a restart, every step checks the machine again.
    done: Vec<(Step, Sha256)>,
    /// The step that ended the last pass. Its reason stays on show while it is tried again.
    stuck: Option<Step>,
}

impl<'a> Steps<'a> {
    pub fn new(agent: &'a Agent) -> Self {
        Self { agent, inbox: agent.inbox.subscribe(), done: Vec::new(), stuck: None }
    }

    pub fn begin_pass(&mut self) -> Inbox {
        let inbox = self.inbox.borrow_and_update().clone();
        if drift::begin_pass(self.agent, &inbox) {
            // Not the start: a distro that someone has stopped is reported, and left so.
            let can_drift = |step: &Step| {
                *step == Step::CONFIGURE || Stage::ALL.iter().any(|stage| stage.describe().0 == *step)
            };
            self.done.retain(|(step, _)| !can_drift(step));
        }
        inbox
    }

    /// Ends once there is newer word than this pass began with or, between passes, a look for drift is due.
    pub async fn news(&self) {
        let mut inbox = self.inbox.clone();
        tokio::select! {
            _ = inbox.changed() => {}
            () = drift::look_is_due(self.agent) => {}
        }
    }

    pub fn check_news(&self) -> Result<(), Halt> {
        if self.inbox.has_changed().unwrap_or(false) { Err(Halt::Superseded) } else { Ok(()) }
    }

    pub fn forget(&mut self) {
        self.done.clear();
    }

    /// Runs `work` unless it has succeeded with this `input`. News never interrupts it.
    pub async fn run(
        &mut self,
        step: Step,
        doing: &str,
        input: &impl Serialize,
        work: impl Future<Output = Result<(), Halt>>,
    ) -> Result<(), Stopped> {
        let key = (step.clone(), fingerprint(input));
        if self.done.contains(&key) {
            return Ok(());
        }
        self.check_news().map_err(at(step.clone()))?;
        self.done.retain(|(done, _)| *done != step);
        self.begin(&step, doing);
        work.await.map_err(at(step.clone()))?;
        self.agent.board.mark(&step, StepState::Done);
        if self.stuck.take_if(|stuck| *stuck == step).is_some() && self.agent.watched.borrow().is_some() {
            self.agent.board.post(|posts| posts.work = None);
        }
        self.done.push(key);
        Ok(())
    }

    /// Like [`Self::run`], for a step that is shown only if it goes wrong.
    pub async fn run_unseen(
        &mut self,
        step: Step,
        input: &impl Serialize,
        work: impl Future<Output = Result<(), Halt>>,
    ) -> Result<(), Stopped> {
        let key = (step.clone(), fingerprint(input));
        if self.stuck.as_ref() == Some(&step) {
            return self.run(step, "trying again", input, work).await;
        }
        if !self.done.contains(&key) {
            self.done.retain(|(done, _)| *done != step);
            work.await.map_err(at(step))?;
            self.done.push(key);
        }
        Ok(())
    }

    pub fn begin(&self, step: &Step, doing: &str) {
        let board = &self.agent.board;
        board.mark(step, StepState::Running);
        // Once the distro has been started, its health says more than the agent's routine does.
        if self.stuck.as_ref() != Some(step) && self.agent.watched.borrow().is_none() {
            let state = match step {
                step if *step == Step::CONNECT => NodeState::Waiting,
                step if [Step::CONFIGURE, Step::START].contains(step) => NodeState::Starting,
                _ => NodeState::Preparing,
            };
            board.post(|posts| posts.work = Some(Condition::new(state, step.clone(), Reason::new(doing))));
        }
    }

    /// Shows how the pass ended, and returns how long until the next is due even without news.
    pub fn end_pass(
        &mut self,
        stopped: Option<Stopped>,
        backoff: impl FnOnce() -> Duration,
    ) -> Option<Duration> {
        let board = &self.agent.board;
        let Some(Stopped { step, halt }) = stopped else {
            self.stuck = None;
            board.post(|posts| posts.work = None);
            return None;
        };
        let (state, reason, log, pause) = match halt {
            Halt::Superseded => return None,
            Halt::Working(reason) => (NodeState::Preparing, reason, Vec::new(), None),
            Halt::Waiting { reason, recheck } => (NodeState::Waiting, reason, Vec::new(), recheck),
            Halt::Failed { reason, log } => (NodeState::Failed, reason, log, Some(backoff())),
        };
        board.mark(&step, if state == NodeState::Failed { StepState::Failed } else { StepState::Running });
        // The gate opens by itself; any other wait that names a fix is for a person to end.
        if state == NodeState::Waiting
            && reason.fix.is_some()
            && ![Step::WAITING, Step::CONNECT].contains(&step)
        {
            board.alert(&reason);
        }
        board.post(|posts| {
            posts.work = Some(Condition { log, ..Condition::new(state, step.clone(), reason) })
        });
        self.stuck = Some(step);
        pause
    }
}
