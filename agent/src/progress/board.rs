//! Where every loop posts what it knows, and from which reports and the status are made.

use std::cell::RefCell;
use std::collections::BTreeMap;

use muster_common::ids::{NodeName, TaskId};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    AddonReport, Assignment, Check, Drift, Facts, Generation, NodeState, Reason, Report, Standing, Step,
    StepState, TaskOutcome,
};
use tokio::sync::watch;

use super::Status;
use super::console::{self, Console};
use super::mask::Mask;
use super::timings::Timings;
use crate::agent::announce;
use crate::diagnosis::Cause;
use crate::state::{self, Record, Store};
use crate::system::Root;

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub state: NodeState,
    pub step: Step,
    pub reason: Option<Reason>,
    pub log: Vec<String>,
    /// What the distro's log points to. It is added to `reason`.
    pub known: Option<&'static Cause>,
}

impl Condition {
    pub fn new(state: NodeState, step: Step, reason: Reason) -> Self {
        Self { state, step, reason: Some(reason), log: Vec::new(), known: None }
    }
}

#[derive(Default)]
pub struct Posts {
    pub name: Option<NodeName>,
    pub generation: Generation,
    /// Why the latest assignment could not be stored. It is shown in place of all else.
    pub unstored: Option<Condition>,
    /// What the agent is doing or held up by. It is shown in place of `health`.
    pub work: Option<Condition>,
    /// How the distro is, once it has been started.
    pub health: Option<Condition>,
    /// The distro exits over and over, or does not start at all.
    pub hopeless: bool,
    /// What pre-flight's checks find wrong while the distro is unready. It is added to `health`.
    pub suspicion: Option<Reason>,
    /// The checks behind `suspicion` that fail, and do not merely warn.
    pub failed_checks: Vec<Check>,
    /// What is left to do once the distro is ready. It is shown in place of `ready`.
    pub closing: Option<Condition>,
    /// What is wrong between the node and its coordinator.
    pub link: Option<Reason>,
    pub wrong_clock: bool,
    pub standing: Standing,
    pub tasks: BTreeMap<TaskId, TaskOutcome>,
    pub addons: Option<AddonReport>,
    pub spec_revision: u64,
    pub drift: Drift,
}

impl Posts {
    fn closing_now(&self) -> Option<&Condition> {
        self.closing
            .as_ref()
            .filter(|_| self.health.as_ref().is_some_and(|health| health.state == NodeState::Ready))
    }

    fn condition(&self) -> Condition {
        let shown =
            self.unstored.as_ref().or(self.work.as_ref()).or(self.closing_now()).or(self.health.as_ref());
        let mut condition = shown.cloned().unwrap_or_else(|| {
            let (state, step, cause) = match self.name {
                None => (NodeState::Pending, Step::ENROLL, "enrolling with the coordinator"),
                Some(_) => (NodeState::Preparing, Step::PREFLIGHT, "fetching the assignment"),
            };
            Condition::new(state, step, self.link.clone().unwrap_or(Reason::new(cause)))
        });
        let known = condition.known.filter(|known| !known.is_told_by(&self.failed_checks));
        if let Some((known, reason)) = known.zip(condition.reason.as_mut()) {
            *reason = known.explain(&reason.cause);
        }
        if let (None, Some(reason), Some(suspicion)) = (&self.work, &mut condition.reason, &self.suspicion)
            && condition.step == Step::READY
        {
            reason.cause += &format!("; {}", suspicion.cause);
            let mut fixes: Vec<&str> = suspicion.fix.iter().chain(&reason.fix).map(String::as_str).collect();
            if known.is_some() {
                fixes.reverse();
            }
            reason.fix = Some(fixes.join("; "));
        }
        // The coordinator hears of no other trouble with the link, and this one blocks every order.
        if self.wrong_clock {
            condition.reason.clone_from(&self.link);
            if condition.state == NodeState::Preparing {
                condition.state = NodeState::Waiting;
            }
        }
        condition
    }
}

struct Inner {
    posts: Posts,
    facts: Facts,
    timings: Timings,
    mask: Mask,
    console: Console,
    status: Option<Status>,
}

pub struct Board {
    root: Root,
    store: Store,
    inner: RefCell<Inner>,
    /// Changes only when there is news.
    pub report: watch::Sender<Option<Report>>,
}

impl Board {
    pub fn new(root: &Root, store: &Store, facts: Facts, name: Option<NodeName>) -> Self {
        let timings = Timings::resume(store.load(state::TIMINGS).ok().flatten().unwrap_or_default());
        let inner = Inner {
            posts: Posts { name, ..Posts::default() },
            facts,
            timings,
            mask: Mask::default(),
            console: Console::default(),
            status: None,
        };
        Self {
            root: root.clone(),
            store: store.clone(),
            inner: inner.into(),
            report: watch::Sender::default(),
        }
    }

    pub fn post(&self, change: impl FnOnce(&mut Posts)) {
        change(&mut self.inner.borrow_mut().posts);
        self.publish();
    }

    pub fn read<T>(&self, look: impl FnOnce(&Posts) -> T) -> T {
        look(&self.inner.borrow().posts)
    }

    /// For text that is stored or sent outside a reason.
    pub fn masked(&self, text: &str) -> String {
        self.inner.borrow().mask.apply(text)
    }

    /// The distro is ready, and something is left to do.
    pub fn is_closing(&self) -> bool {
        self.inner.borrow().posts.closing_now().is_some()
    }

    pub fn take_facts(&self, facts: Facts) {
        self.inner.borrow_mut().facts = facts;
        self.publish();
    }

    pub fn take_record(&self, record: &Record) {
        if let Some(password) = &record.node_password {
            self.inner.borrow_mut().mask.learn(password.expose());
        }
        self.post(|posts| {
            posts.standing.grant = record.life.as_ref().and_then(|life| life.grant);
            posts.standing.joined = record.joined();
            posts.standing.stood_down = record.stood_down;
            let life = record.life.as_ref();
            // Its hook may take the machine down before the restart does.
            let hooked = record
                .hooked
                .map(|(turn, _)| turn)
                .filter(|turn| Some(*turn) > record.restarted.as_ref().map(|end| end.turn));
            posts.standing.term = Some(record.term);
            posts.standing.running = life.and_then(|life| life.basis.as_ref()?.running.clone());
            posts.standing.restarting = life.and_then(|life| Some(life.trial.as_ref()?.turn.id)).or(hooked);
            posts.standing.restarted.clone_from(&record.restarted);
        });
    }

    pub fn hide_secrets_of(&self, assignment: &Assignment) {
        self.inner.borrow_mut().mask.learn_assignment(assignment);
    }

    pub fn take_assignment(&self, assignment: &Assignment) {
        self.hide_secrets_of(assignment);
        self.post(|posts| posts.spec_revision = assignment.upkeep.spec_revision);
    }

    pub fn mark(&self, step: &Step, state: StepState) {
        let mut inner = self.inner.borrow_mut();
        if inner.timings.mark(step, state) {
            self.store.note(state::TIMINGS, &inner.timings.steps);
            drop(inner);
            self.publish();
        }
    }

    /// Puts something that needs a person in the log and on the console.
    pub fn alert(&self, reason: &Reason) {
        let inner = &mut *self.inner.borrow_mut();
        inner.console.alert(&self.root, sentence(&inner.mask.apply_to(reason)));
    }

    /// Puts an alert on the console once more.
    pub fn remind(&self, reason: &Reason) {
        console::write(&self.root, &sentence(&self.inner.borrow().mask.apply_to(reason)));
    }

    pub fn log(&self, line: &str) {
        let inner = &mut *self.inner.borrow_mut();
        inner.console.log(inner.mask.apply(line));
    }

    fn publish(&self) {
        let Inner { posts, facts, timings, mask, console, status: last } = &mut *self.inner.borrow_mut();
        let Condition { state, step, reason, log, .. } = posts.condition();
        let reason = reason.map(|reason| mask.apply_to(&reason));
        let log: Vec<String> = log.iter().map(|line| mask.apply(line)).collect();
        let unmoved = last.as_ref().filter(|last| last.state == state && last.step == step);
        let status = Status {
            name: posts.name.clone(),
            state,
            step: step.clone(),
            reason: reason.as_ref().map(|reason| reason.cause.clone()),
            fix: reason.as_ref().and_then(|reason| reason.fix.clone()),
            since: unmoved.map_or_else(Timestamp::now, |last| last.since),
            coordinator: posts.link.as_ref().map(|reason| mask.apply_to(reason)),
            steps: timings.steps.clone(),
            log: log.clone(),
            agent_pid: std::process::id(),
        };
        if last.as_ref() != Some(&status) {
            let why = reason.as_ref().map(sentence);
            let line =
                format!("{state} ({step}){}", why.as_ref().map(|why| format!(": {why}")).unwrap_or_default());
            match state {
                _ if why.is_some_and(|why| console.has_told(&why)) => {}
                NodeState::Failed | NodeState::Removing => console.alert(&self.root, line),
                _ => console.log(line),
            }
            if let Err(error) = status.write(&self.root) {
                console.alert(&self.root, format!("cannot write the status: {error:#}"));
            }
            *last = Some(status);
        }
        let tasks = posts.tasks.iter().map(|(id, outcome)| match outcome {
            TaskOutcome::Done => (id.clone(), TaskOutcome::Done),
            TaskOutcome::Failed(why) => (id.clone(), TaskOutcome::Failed(mask.apply(why))),
        });
        let mut addons = posts.addons.clone();
        for addon in addons.iter_mut().flat_map(|addons| &mut addons.unfinished) {
            addon.reason = mask.apply(&addon.reason);
        }
        let report = Report {
            generation: posts.generation,
            state,
            step,
            reason,
            steps: timings.steps.clone(),
            log,
            facts: facts.clone(),
            standing: posts.standing.clone(),
            tasks: tasks.collect(),
            addons,
            spec_revision: posts.spec_revision,
            drift: posts.drift.clone(),
        };
        announce(&self.report, Some(report));
    }
}

pub fn sentence(reason: &Reason) -> String {
    reason.fix.as_ref().map_or_else(|| reason.cause.clone(), |fix| format!("{}. To fix: {fix}", reason.cause))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::Evidence;

    #[test]
    fn a_failed_check_is_more_exact_than_the_log_and_a_warning_comes_after_it() {
        let mut evidence = Evidence::default();
        evidence.take_in(&["failed to find memory cgroup (v2)".to_owned()], std::time::Instant::now());
        let health = Condition {
            known: evidence.verdict(false).map(|(known, _)| known),
            ..Condition::new(NodeState::Failed, Step::READY, Reason::new("k3s keeps exiting"))
        };
        let shown = |failed_checks| {
            let suspicion = Some(Reason::new("a finding").with_fix("its fix"));
            let posts = Posts { health: Some(health.clone()), suspicion, failed_checks, ..Posts::default() };
            sentence(&posts.condition().reason.unwrap())
        };
        assert_eq!(shown(vec![Check::Cgroups]), "k3s keeps exiting; a finding. To fix: its fix");
        assert_eq!(
            shown(Vec::new()),
            "k3s keeps exiting, because the kernel was booted without the memory cgroup; a finding. To fix: add \
             `cgroup_enable=memory cgroup_memory=1` to the kernel's command line, and reboot; its fix"
        );
    }
}
