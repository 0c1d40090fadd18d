//! The hooks that wait for the distro: `apply.after`, `upgrade`, `backup` and `reset`.

use std::borrow::Cow;
use std::time::Duration;

use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Hooks, Host, NodeState, Pending, Reason, Step, StepState};

use super::Node;
use super::steps::{Stopped, at};
use super::surroundings::Enrolled;
use crate::agent::Agent;
use crate::host::scripts::{self, Moment};
use crate::host::{Job, Waits};
use crate::link::Link;
use crate::progress::Condition;

const AFTER_APPLY: Step = Step(Cow::Borrowed("after-apply"));
const RESET_LIMIT: Duration = Duration::from_secs(60);

fn host_of(assignment: &Assignment) -> Option<&Host> {
    match &assignment.setup {
        Pending::Ready(setup) => Some(&setup.host),
        Pending::Awaited(_) => None,
    }
}

/// Runs the list that `pick` chooses, which messages call `name`.
pub async fn run_hook(
    agent: &Agent,
    link: &Link,
    assignment: &Assignment,
    name: &str,
    pick: impl FnOnce(&Hooks) -> &Vec<Secret>,
) -> anyhow::Result<()> {
    let Some(host) = host_of(assignment) else { return Ok(()) };
    let (surroundings, waits) = (&Enrolled { agent, link, assignment }, &Waits::default());
    let job = Job { root: &agent.root, store: &agent.store, host, dry_run: false, waits, surroundings };
    scripts::run_hook(&job, name, pick(&host.hooks)).await
}

impl Node<'_> {
    /// Keeps the node from being shown as ready while `apply.after` is due.
    pub(super) fn note_after_apply(&self, assignment: &Assignment) {
        let due =
            host_of(assignment).is_some_and(|host| scripts::after_apply_is_due(&self.agent.store, host));
        if !due && host_of(assignment).is_some_and(|host| !host.hooks.apply.after.is_empty()) {
            // The run that finished it may have been cut off before it noted that.
            self.agent.board.mark(&AFTER_APPLY, StepState::Done);
        }
        let doing = || {
            Condition::new(
                NodeState::Starting,
                AFTER_APPLY,
                Reason::new("`hooks.apply.after` has yet to finish"),
            )
        };
        self.agent.board.post(|posts| posts.closing = due.then(doing));
    }

    /// A controller's membership comes first, since word of it would interrupt the script.
    fn may_run_after_apply(&self) -> bool {
        self.agent.board.is_closing() && self.agent.record().joined()
    }

    /// Ends when a pass could run `apply.after`.
    pub(super) async fn ready_for_after_apply(&self) {
        let mut reports = self.agent.board.report.subscribe();
        let _ = reports.wait_for(|_| self.may_run_after_apply()).await;
    }

    pub(super) async fn after_apply(&mut self, assignment: &Assignment) -> Result<(), Stopped> {
        let Some(host) = host_of(assignment).filter(|_| self.may_run_after_apply()) else { return Ok(()) };
        let (agent, waits) = (self.agent, self.waits);
        self.steps.check_news().map_err(at(AFTER_APPLY))?;
        agent.board.mark(&AFTER_APPLY, StepState::Running);
        let surroundings = &Enrolled { agent, link: self.link, assignment };
        let job = Job { root: &agent.root, store: &agent.store, host, dry_run: false, waits, surroundings };
        scripts::after_apply(&job).await.map_err(at(AFTER_APPLY))?;
        agent.board.mark(&AFTER_APPLY, StepState::Done);
        agent.board.post(|posts| posts.closing = None);
        Ok(())
    }

    /// Cannot fail: no script may keep a distro from being stopped.
    pub(super) async fn around_reset(&self, moment: Moment) {
        let (agent, waits) = (self.agent, self.waits);
        let Some(delivery) = agent.inbox.borrow().delivery.clone() else { return };
        let assignment = &delivery.assignment;
        // A clone's scripts would act in the name of the live node.
        let Some(host) = host_of(assignment).filter(|_| !agent.record().cloned) else { return };
        let surroundings = &Enrolled { agent, link: self.link, assignment };
        let job = Job { root: &agent.root, store: &agent.store, host, dry_run: false, waits, surroundings };
        for failure in scripts::around_reset(&job, moment, RESET_LIMIT).await {
            let fix = "read its output in /var/lib/muster/run, and do its work by hand";
            agent.board.alert(&Reason::new(format!("{failure:#}")).with_fix(fix));
        }
    }
}
