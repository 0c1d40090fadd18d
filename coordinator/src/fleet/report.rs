//! Takes in a report that differs from the stored one.

use std::sync::Arc;

use muster_common::digest::Sha256;
use muster_common::text::printable;
use muster_common::wire::{Facts, NodeState, Reason, Report, Step, TaskOutcome, Work};

use super::Coordinator;
use super::edit::Edit;

use super::wakeups::Audience;
use crate::error::Result;
use crate::planner::Change;
use crate::store::{EventKind, Node};

const MOST_LOG_LINES: usize = 20;
const MOST_STEPS: usize = 32;
const LONGEST_LINE: usize = 600;
const LONGEST_WORD: usize = 253;

impl Coordinator {
    /// `digest` is of the report as it was sent.
    pub async fn take_report(self: &Arc<Self>, node: &Node, report: Report, digest: Sha256) -> Result<()> {
        let report = clean(report);
        let mut edit = self.edit(&node.cluster).await?;
        let mut node = edit.reread(node).await?;
        if !node.is_admitted() {
            drop(edit);
            return Err(self.dismiss(&node).await?);
        }
        edit.compare(&mut node, &report, self.epoch).await?;
        let is_current = node.is_current(&report.standing);
        edit.note_state(&mut node, &report);
        let (was_joined, earlier) = (node.joined, node.report.replace(report.clone()));
        node.report_digest = Some(digest);
        node.facts = report.facts.clone();
        // Its assignment may follow from the report, and its connection remembers the last one.
        edit.wake_node(&node);
        if std::mem::take(&mut node.offline) {
            self.absent.forget(&node);
        }
        // Before planning, which must not take the node for one that still needs the turn that it has had.
        edit.session.save_node(&node).await?;
        edit.assess(&node).await?;
        if edit.concerns_planner(&node) {
            let (id, standing) = (node.id.clone(), Box::new(report.standing.clone()));
            edit.plan(if is_current { Change::Reported(id, standing) } else { Change::Lingers(id) }).await?;
        }
        let is_member = edit.cluster.state.control.is_member(&node.id);
        if is_member {
            edit.settle_tasks(&report).await?;
        }
        // A decision may have removed this very node, or ended its term.
        let saved = edit.reread(&node).await?;
        let mut node = Node { report: earlier, ..saved.clone() };
        // A controller joins by the planner's record alone; that is what `node remove` relies on.
        node.joined |= is_member
            || (!edit.is_controller(&node)
                && node.is_current(&report.standing)
                && (report.standing.joined || report.state == NodeState::Ready));
        edit.note_drift(&node, &report);
        edit.request_labels(&mut node, &report).await?;
        node.report = Some(report);
        if node != saved {
            edit.session.save_node(&node).await?;
        }
        if node.joined != was_joined {
            edit.assess(&node).await?;
        }
        edit.commit_with_others().await
    }
}

impl Edit<'_> {
    fn note_state(&mut self, node: &mut Node, report: &Report) {
        if !node.offline && node.report.as_ref().is_some_and(|last| last.state == report.state) {
            return;
        }
        node.since = self.now;
        let cause = report.reason.as_ref().map_or("", |reason| &reason.cause);
        let (kind, message) = match report.state {
            NodeState::Ready => (EventKind::NodeReady, "ready".to_owned()),
            NodeState::Degraded => (EventKind::NodeDegraded, format!("degraded: {cause}")),
            NodeState::Failed => (EventKind::NodeFailed, format!("failed at {}: {cause}", report.step)),
            _ => return,
        };
        self.reported_event(kind, node, message);
    }

    /// One node must not push everyone's history out of the list.
    pub(super) fn reported_event(&mut self, kind: EventKind, node: &Node, message: String) {
        if let Some(last) = self.coordinator.limits.node_events.take(node.id.clone()) {
            let notice = if last { " (it changes so often that its next events are left out)" } else { "" };
            self.event(kind, Some(&node.name), message + notice);
        }
    }

    async fn settle_tasks(&mut self, report: &Report) -> Result<()> {
        for (id, outcome) in &report.tasks {
            if self.cluster.state.control.has_task(id) {
                self.plan(Change::TaskEnded(id.clone(), outcome.clone())).await?;
                continue;
            }
            let Some(mut stored) = self.session.task(self.cluster.id(), id).await? else { continue };
            if let TaskOutcome::Failed(cause) = outcome {
                stored.last_failure = Some(cause.clone());
                self.session.save_task(self.cluster.id(), &stored).await?;
                if let Work::Backup(task) = &stored.task.work {
                    self.note_backup_failure(task, cause).await?;
                }
                continue;
            }
            self.session.delete_task(id).await?;
            self.wake(Audience::Controllers);
            if matches!(stored.task.work, Work::Forget { .. }) {
                self.plan(Change::Forgotten(stored.node)).await?;
            }
        }
        Ok(())
    }
}

/// What a node says is bounded, and cannot steer a terminal, before it is stored or shown.
fn clean(mut report: Report) -> Report {
    let line = |text: &String| printable(text, LONGEST_LINE);
    let step = |step: &Step| Step(printable(&step.0, 32).into());
    report.step = step(&report.step);
    report.reason =
        report.reason.map(|reason| Reason { cause: line(&reason.cause), fix: reason.fix.as_ref().map(line) });
    report.log = report.log[report.log.len().saturating_sub(MOST_LOG_LINES)..].iter().map(line).collect();
    report.addons = report.addons.map(super::addons::clean);
    report.drift = super::labels::clean_drift(report.drift);
    for end in [&mut report.standing.restarted, &mut report.standing.updated].into_iter().flatten() {
        end.failure = end.failure.as_ref().map(line);
    }
    report.steps.truncate(MOST_STEPS);
    report.steps.iter_mut().for_each(|timing| timing.name = step(&timing.name));
    for outcome in report.tasks.values_mut() {
        if let TaskOutcome::Failed(cause) = outcome {
            *cause = line(cause);
        }
    }
    Report { facts: clean_facts(report.facts), ..report }
}

pub(super) fn clean_facts(mut facts: Facts) -> Facts {
    for text in [
        &mut facts.hostname,
        &mut facts.os,
        &mut facts.os_version,
        &mut facts.kernel,
        &mut facts.agent_version,
    ] {
        *text = printable(text, LONGEST_WORD);
    }
    if let Some(cloud) = &mut facts.cloud {
        cloud.words_mut().into_iter().flatten().for_each(|text| *text = printable(text, LONGEST_LINE));
        cloud.trouble = cloud.trouble.as_ref().map(|text| printable(text, LONGEST_LINE));
    }
    facts
}
