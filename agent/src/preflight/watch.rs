//! The loop that looks for why a started distro is not ready. It only explains: who starts, and when,
//! never depends on it.

use std::time::{Duration, Instant};

use muster_common::wire::{Check, NodeState, Pending, Report, Step};
use tokio::time::sleep;

use super::finding::summary;
use super::{Candidate, Finding, Outcome, controllers};
use crate::agent::{Agent, follow};

const PACE: Duration = Duration::from_secs(5);
/// How long a distro may be unready before mere warnings are offered as the cause.
const SLOW: Duration = Duration::from_secs(45);
/// Some checks run programs, so they are repeated less often.
const MACHINE_PACE: Duration = Duration::from_secs(60);

pub async fn watch(agent: &Agent) {
    follow(&agent.watched, async |subject| {
        let mut watcher = Watcher { agent, unready_since: None, machine: None, told: Vec::new() };
        agent.board.post(|posts| (posts.suspicion, posts.failed_checks) = (None, Vec::new()));
        if subject.is_none() {
            return;
        }
        // Once in any case: a node can be ready although it cannot reach every port.
        let mut first = true;
        loop {
            Box::pin(watcher.look(std::mem::take(&mut first))).await;
            sleep(PACE).await;
        }
    })
    .await
}

struct Watcher<'a> {
    agent: &'a Agent,
    unready_since: Option<Instant>,
    /// What the checks of the machine itself last found, and when.
    machine: Option<(Instant, Vec<Finding>)>,
    told: Vec<String>,
}

impl Watcher<'_> {
    async fn look(&mut self, first: bool) {
        let agent = self.agent;
        let unready = |report: &&Report| report.step == Step::READY && report.state != NodeState::Ready;
        let state = agent.board.report.borrow().as_ref().filter(unready).map(|report| report.state);
        if state.is_none() && !first {
            (self.unready_since, self.machine) = (None, None);
            return self.post(&[]);
        }
        let Some(delivery) = agent.inbox.borrow().delivery.clone() else { return };
        let assignment = &delivery.assignment;
        let Pending::Ready(setup) = &assignment.setup else { return };
        let candidate = Candidate::assigned(&agent.root, assignment, setup, true);
        let mut findings = Vec::new();
        if !candidate.skips(Check::Controllers) {
            let targets = controllers::targets(&candidate, assignment, &agent.record());
            findings = controllers::check(&candidate, &targets).await;
        }
        let slow = self.unready_since.get_or_insert_with(Instant::now).elapsed() > SLOW;
        if (slow || state == Some(NodeState::Failed))
            && self.machine.as_ref().is_none_or(|(at, _)| at.elapsed() > MACHINE_PACE)
        {
            self.machine = Some((Instant::now(), candidate.examine().await));
        }
        findings.extend(self.machine.iter().flat_map(|(_, found)| found).cloned());
        self.post(&findings);
    }

    fn post(&mut self, findings: &[Finding]) {
        let troubles: Vec<&Finding> = findings.iter().filter(|finding| finding.is_trouble()).collect();
        let lines: Vec<String> = troubles.iter().map(|finding| finding.log_line()).collect();
        if lines != self.told {
            lines.iter().filter(|line| !self.told.contains(line)).for_each(|line| self.agent.board.log(line));
            let failed =
                troubles.iter().filter(|it| it.outcome == Outcome::Failure).map(|it| it.check).collect();
            self.agent
                .board
                .post(|posts| (posts.suspicion, posts.failed_checks) = (summary(&troubles), failed));
            self.told = lines;
        }
    }
}
