//! Has a Node's labels and taints follow the spec.

use muster_common::wire::{Drift, Labeling, Report, Work};

use super::edit::Edit;
use crate::error::Result;
use crate::store::Node;

impl Edit<'_> {
    /// Called with every changed report, while `node.report` is still the one before it.
    pub(super) async fn request_labels(&mut self, node: &mut Node, _report: &Report) -> Result<()> {
        if node.joined
            && !node.labels_requested
            && let Ok((_, labels)) = self.cluster.blueprint().settings(node.view())
        {
            node.labels_requested = true;
            if !labels.is_empty() {
                let work = Work::Label(Labeling { node: node.name.clone(), labels });
                self.add_task(&node.id, &node.name, work).await?;
            }
        }
        Ok(())
    }
}

pub(super) fn clean_drift(drift: Drift) -> Drift {
    drift
}
