//! Has a Node's labels and taints follow the spec, and takes in what nodes say of drift.

use muster_common::digest::Sha256;
use muster_common::spec::Blueprint;
use muster_common::text::printable;
use muster_common::wire::{Deviation, Drift, Labeling, Marks, NodeState, Report, Work};

use super::edit::Edit;
use crate::error::Result;
use crate::store::{EventKind, Node};

const LONGEST_LINE: usize = 300;

/// `None` while a template lacks a value.
fn marks_of(blueprint: &Blueprint, node: &Node) -> Option<Marks> {
    let (settings, mut labels) = blueprint.settings(node.view()).ok()?;
    labels.extend(settings.labels);
    Some(Marks::new(labels, &settings.taints))
}

/// `None` for none, which is what a new Node has.
fn digest(marks: &Marks) -> Option<Sha256> {
    (!marks.is_empty()).then(|| Sha256::of(serde_json::to_vec(marks).expect("marks are valid JSON")))
}

impl Edit<'_> {
    /// Like the next, it is called with every changed report, while `node.report` is still the one before it.
    pub(super) fn note_drift(&mut self, node: &Node, report: &Report) {
        let before = node.report.as_ref().map(|report| report.drift.clone()).unwrap_or_default();
        for repair in report.drift.repaired.iter().filter(|repair| !before.repaired.contains(repair)) {
            self.reported_event(
                EventKind::DriftRepaired,
                node,
                format!("repaired {}", repair.what.join("; ")),
            );
        }
    }

    pub(super) async fn request_labels(&mut self, node: &mut Node, report: &Report) -> Result<()> {
        if !node.joined {
            // Should it join again, its Node is a new one.
            (node.labels_requested, node.labeled) = (false, None);
            return Ok(());
        }
        let Some(marks) = marks_of(self.cluster.blueprint(), node) else { return Ok(()) };
        let before = node.report.as_ref().and_then(|report| report.drift.labels.as_ref());
        let drifted = report.drift.labels.as_ref().is_some_and(|labels| Some(labels) != before);
        if drifted || node.labeled != digest(&marks) || (!node.labels_requested && !marks.is_empty()) {
            self.order_marks(node, marks, Marks::default()).await?;
        }
        node.labels_requested = true;
        Ok(())
    }

    /// In the transaction that stores `new`, so that the cluster is not ready before its Nodes have followed.
    pub(super) async fn relabel(&mut self, new: &Blueprint, nodes: &mut [Node]) -> Result<()> {
        for node in nodes.iter_mut().filter(|node| node.joined) {
            let former = marks_of(self.cluster.blueprint(), node);
            if let Some(marks) = marks_of(new, node).filter(|marks| Some(marks) != former.as_ref()) {
                self.order_marks(node, marks, former.unwrap_or_default()).await?;
                self.session.save_node(node).await?;
            }
        }
        Ok(())
    }

    /// Takes the place of any earlier order, since tasks are done in no order.
    async fn order_marks(&mut self, node: &mut Node, marks: Marks, mut former: Marks) -> Result<()> {
        let state = node.report.as_ref().map(|report| report.state);
        let has_registered = matches!(state, Some(NodeState::Ready | NodeState::Degraded));
        let if_present = node.labels_requested && (node.offline || has_registered);
        for stored in self.session.tasks_about(self.cluster.id(), &node.name).await? {
            if let Work::Label(earlier) = stored.task.work {
                self.session.delete_task(&stored.task.id).await?;
                former.extend(earlier.former);
                former.extend(earlier.marks);
            }
        }
        (node.labels_requested, node.labeled) = (true, digest(&marks));
        let labeling = Labeling { node: node.name.clone(), marks, former, if_present };
        self.add_task(&node.id, &node.name, Work::Label(labeling)).await
    }
}

pub(super) fn clean_drift(mut drift: Drift) -> Drift {
    drift.repaired.drain(..drift.repaired.len().saturating_sub(Drift::MOST_REPAIRS));
    for deviation in drift.repaired.iter_mut().chain(&mut drift.labels) {
        let lines = deviation.what.iter().take(Deviation::MOST_LINES);
        deviation.what = lines.map(|line| printable(line, LONGEST_LINE)).collect();
    }
    drift
}
