//! A cluster of model agents around the planner, with the little that the coordinator adds to it.

use std::collections::{BTreeMap, BTreeSet};

use muster_common::digest::Sha256;
use muster_common::distro::Version;
use muster_common::ids::{BackupId, TaskId, Term};
use muster_common::spec::Allowance;
use muster_common::wire::{Edition, Running, TaskOutcome, TurnEnd, Work};

use super::*;
use crate::planner::{Delay, Due, Need};

/// Lower numbers are controllers.
pub const FIRST_WORKER: u8 = 11;

pub fn name(n: u8) -> String {
    format!("{}{n}", if n < FIRST_WORKER { 'c' } else { 'w' })
}

fn version() -> Version {
    "v1.34.3+k0s.0".parse().unwrap()
}

#[derive(Default)]
pub struct Node {
    pub standing: Standing,
    /// It has been started, and is not up yet.
    starting: bool,
    pub off: bool,
    /// Its next restart fails, and it goes back.
    pub doomed: bool,
    sent: Vec<Standing>,
    /// The rest is the coordinator's record of it.
    heard: Standing,
    offline: bool,
    joined: bool,
    term: Term,
}

pub struct Model {
    pub bench: Bench,
    pub nodes: BTreeMap<u8, Node>,
    pub removed: BTreeSet<u8>,
    pub cordoned: BTreeSet<String>,
    /// Drains of these fail unless they are forced.
    pub guarded: BTreeSet<String>,
    pub disabled: BTreeSet<u8>,
    pub story: Vec<Decision>,
    edition: u32,
    forgets: Vec<NodeId>,
    outcomes: Vec<(TaskId, TaskOutcome)>,
    backing_up: bool,
}

impl Model {
    pub fn new(largest_set: usize, allowed: u32) -> Self {
        let mut bench = Bench::new(largest_set);
        bench.policy.rollout.max_unavailable = Allowance::Nodes(allowed);
        let (nodes, removed, cordoned, guarded, disabled, story, forgets, outcomes) = Default::default();
        Self {
            bench,
            nodes,
            removed,
            cordoned,
            guarded,
            disabled,
            story,
            edition: 0,
            forgets,
            outcomes,
            backing_up: false,
        }
    }

    /// With everyone joined.
    pub fn running(controllers: u8, workers: u8, allowed: u32) -> Self {
        let mut model = Self::new(1, allowed);
        (1..=controllers).chain(FIRST_WORKER..FIRST_WORKER + workers).for_each(|n| model.act(n));
        model.rounds(20);
        model.story.clear();
        model
    }

    pub fn wanted(&self) -> Edition {
        Edition(Sha256::of(self.edition.to_be_bytes()))
    }

    pub fn is_current(&self, n: u8) -> bool {
        self.nodes[&n].standing.running.as_ref().is_some_and(|running| running.edition == self.wanted())
    }

    fn due(&self, n: u8, node: &Node) -> Option<Due> {
        let stale = node.heard.running.as_ref().map(|running| running.edition) != Some(self.wanted());
        let need = match () {
            () if !node.joined => return None,
            () if self.disabled.contains(&n) => Need::Leave,
            () if !stale => return None,
            () if node.offline => Need::Offline,
            () if node.heard.staged == Some(self.wanted()) => Need::Restart,
            () => Need::Download,
        };
        let controller = n < FIRST_WORKER;
        let ready = node.heard.serving || !controller;
        Some(Due { id: id(n), name: name(n).parse().unwrap(), controller, ready, need })
    }

    fn read_backlog(&mut self) {
        let mut due: Vec<_> = self.nodes.iter().filter_map(|(n, node)| self.due(*n, node)).collect();
        due.sort_by_key(Due::place);
        let workers = self.nodes.range(FIRST_WORKER..).count() as u32;
        due.truncate(self.bench.control.backlog_needed(&self.bench.policy, workers));
        self.bench.backlog = Backlog { due, workers };
    }

    pub fn change(&mut self, change: Change) {
        self.read_backlog();
        let (number, mut again) = (|id: &NodeId| id.as_str().parse::<u8>().unwrap(), false);
        for decision in self.bench.change(change) {
            match &decision {
                Decision::Forget(id, _) => self.forgets.push(id.clone()),
                Decision::BackUp => self.backing_up = true,
                Decision::Remove(id, _) => self.strike_off(number(id)),
                Decision::TakenOut(id, _) => self.end_term(number(id)),
                _ => {}
            }
            again |= matches!(decision, Decision::Remove(..) | Decision::TakenOut(..));
            self.story.push(decision);
        }
        if again {
            self.change(Change::Reconsider);
        }
    }

    fn strike_off(&mut self, n: u8) {
        self.nodes.remove(&n);
        self.removed.insert(n);
        self.cordoned.remove(&name(n));
    }

    fn end_term(&mut self, n: u8) {
        self.nodes.entry(n).and_modify(|node| (node.term, node.joined) = (Term(node.term.0 + 1), false));
    }

    pub fn apply(&mut self) {
        self.edition += 1;
        self.change(Change::Reconfigured { controllers: Vec::new(), restarts: true, upgrades: false });
    }

    pub fn restore(&mut self) {
        self.nodes.keys().copied().collect::<Vec<_>>().into_iter().for_each(|n| self.end_term(n));
        // The snapshot has no cordon.
        (self.forgets, self.cordoned) = Default::default();
        self.change(Change::Restore(BackupId::random()));
    }

    /// Says whether the coordinator would take the request.
    pub fn remove(&mut self, n: u8) -> bool {
        let (control, Some(node)) = (&self.bench.control, self.nodes.get(&n)) else { return false };
        if control.check_departure(&id(n)).is_err() || control.needs_for_quorum(&id(n)) {
            return false;
        }
        if node.joined && !node.offline {
            self.change(Change::RemovalAsked { id: id(n), name: name(n).parse().unwrap(), force: false });
        } else {
            self.strike_off(n);
            self.change(Change::Removed(id(n)));
        }
        true
    }

    pub fn fall_silent(&mut self, n: u8) {
        if let Some(node) = self.nodes.get_mut(&n) {
            node.offline = true;
            self.change(Change::WentSilent(id(n)));
        }
    }

    pub fn power_off(&mut self, n: u8) {
        self.nodes.entry(n).and_modify(|node| node.off = true);
        self.fall_silent(n);
    }

    /// The report of `age` reports ago arrives.
    pub fn report(&mut self, n: u8, age: usize) {
        let Some(node) = self.nodes.get_mut(&n).filter(|node| !node.off) else { return };
        node.sent.push(node.standing.clone());
        let standing = node.sent[node.sent.len().saturating_sub(1 + age)].clone();
        (node.heard, node.offline) = (standing.clone(), false);
        if standing.term < Some(node.term) {
            return self.change(Change::Lingers(id(n)));
        }
        let joined = n >= FIRST_WORKER && standing.joined;
        self.change(Change::Reported(id(n), Box::new(standing)));
        if joined || self.bench.control.is_member(&id(n)) {
            self.nodes.entry(n).and_modify(|node| node.joined = true);
            self.change(Change::Reconsider);
        }
    }

    pub fn restart_turn(&self, n: u8) -> Option<muster_common::wire::Turn> {
        self.bench.control.restart_turn(&id(n), &self.bench.policy, &version())
    }

    /// The agent takes its assignment, and does one step of it.
    pub fn act(&mut self, n: u8) {
        let (order, turn, wanted) = (self.bench.order(n), self.restart_turn(n), self.wanted());
        let started = |grant| self.nodes.values().filter(|node| node.standing.grant == Some(grant)).count();
        let quorum =
            matches!(&order, Order::Found { grant, founders } if started(*grant) * 2 > founders.len());
        let fresh =
            |term| Standing { term: Some(term), prepared: !self.disabled.contains(&n), ..prepared(n) };
        let Some(node) = self.nodes.get_mut(&n) else {
            if !self.removed.contains(&n) {
                self.nodes.insert(n, Node { standing: fresh(Term(0)), ..Node::default() });
                if n < FIRST_WORKER {
                    self.change(Change::Enrolled(id(n), name(n).parse().unwrap()));
                }
            }
            return;
        };
        let (standing, running) = (&mut node.standing, Some(Running { edition: wanted, version: version() }));
        match order {
            _ if node.off => {}
            _ if standing.term < Some(node.term) => (*standing, node.starting) = (fresh(node.term), false),
            _ if standing.restarting.is_some() => {
                let failure = std::mem::take(&mut node.doomed).then(|| "it went back".to_owned());
                standing.running = if failure.is_none() { running } else { standing.running.take() };
                standing.restarted = standing.restarting.take().map(|turn| TurnEnd { turn, failure });
                standing.serving = n < FIRST_WORKER;
            }
            _ if standing.joined => {
                let ended = standing.restarted.as_ref().map(|end| end.turn);
                standing.restarting = turn.map(|turn| turn.id).filter(|turn| Some(*turn) > ended);
                standing.serving &= standing.restarting.is_none();
                standing.staged = Some(wanted);
            }
            Order::Serve { .. } => (standing.joined, standing.serving) = (true, true),
            Order::StandDown { grant } => {
                *standing = Standing { stood_down: Some(grant), ..fresh(node.term) }
            }
            Order::Found { grant, .. } => {
                standing.serving = standing.grant == Some(grant) && quorum;
                (standing.grant, standing.running) = (Some(grant), running);
            }
            Order::Join { .. } if n < FIRST_WORKER => {
                (standing.serving, standing.running) = (std::mem::replace(&mut node.starting, true), running);
            }
            Order::Join { .. } if !self.disabled.contains(&n) => {
                (standing.joined, standing.running) = (true, running)
            }
            _ => standing.prepared = !self.disabled.contains(&n),
        }
    }

    /// Their outcomes are not reported yet.
    pub fn do_tasks(&mut self) {
        let control = &self.bench.control;
        if control.task_runner().is_none() {
            return;
        }
        self.outcomes.extend(control.sweep().map(|id| (id, TaskOutcome::Done)));
        for task in control.tasks() {
            let mut outcome = TaskOutcome::Done;
            match task.work {
                Work::Drain { node, force } => {
                    if self.guarded.contains(node.as_str()) && !force {
                        outcome = TaskOutcome::Failed("a budget is in the way".to_owned());
                    }
                    self.cordoned.insert(node.to_string());
                }
                Work::Uncordon { node } | Work::Forget { node, .. } => {
                    _ = self.cordoned.remove(node.as_str())
                }
                _ => {}
            }
            self.outcomes.push((task.id, outcome));
        }
    }

    /// With `again`, they will arrive once more.
    pub fn report_tasks(&mut self, again: bool) {
        let outcomes = if again { self.outcomes.clone() } else { std::mem::take(&mut self.outcomes) };
        outcomes.into_iter().for_each(|(id, outcome)| self.change(Change::TaskEnded(id, outcome)));
        if self.bench.control.task_runner().is_some() {
            std::mem::take(&mut self.forgets).into_iter().for_each(|id| self.change(Change::Forgotten(id)));
        }
    }

    pub fn end_backup(&mut self, outcome: Result<(), String>) {
        if std::mem::take(&mut self.backing_up) {
            self.change(Change::BackedUp(outcome));
        }
    }

    pub fn pass(&mut self, seconds: u64) {
        self.bench.now = self.bench.now + Duration::from_secs(seconds);
        self.change(Change::Reconsider);
    }

    /// In each, everything that can happen by itself happens once.
    pub fn rounds(&mut self, count: usize) {
        for _ in 0..count {
            for n in self.nodes.keys().copied().collect::<Vec<_>>() {
                self.act(n);
                self.report(n, 0);
                self.check_safety();
            }
            self.do_tasks();
            self.check_safety();
            self.report_tasks(false);
            self.end_backup(Ok(()));
            self.pass(5);
        }
    }

    pub fn delay(&mut self) -> Option<Delay> {
        self.read_backlog();
        self.bench.control.delay(&self.bench.policy, &self.bench.backlog, self.bench.now)
    }

    pub fn check_safety(&self) {
        let controllers = || self.nodes.range(..FIRST_WORKER);
        let grants: BTreeSet<_> = controllers().filter_map(|(_, node)| node.standing.grant).collect();
        assert!(grants.len() <= 1, "two clusters run: {grants:?}");
        let moving = controllers().filter(|(n, _)| {
            matches!(self.bench.order(**n), Order::Join { .. }) || self.restart_turn(**n).is_some()
        });
        assert!(moving.count() <= 1, "two controllers join or restart at once");
        let allowed = self.bench.policy.rollout.max_unavailable.of(0);
        let restarting = self.nodes.range(FIRST_WORKER..).filter(|(n, _)| self.restart_turn(**n).is_some());
        let unavailable: BTreeSet<_> =
            restarting.map(|(n, _)| name(*n)).chain(self.cordoned.clone()).collect();
        assert!(unavailable.len() <= allowed, "{unavailable:?} are cordoned or restarting");
    }
}
