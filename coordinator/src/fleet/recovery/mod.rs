//! A coordinator that was restored from its backup, and must undo nothing that is newer.

use muster_common::wire::{Generation, Report};

use super::Coordinator;
use super::edit::Edit;
use crate::error::Result;
use crate::planner::Change;
use crate::store::{Cluster, Node};

#[derive(Default)]
pub(super) struct Memory;

impl Coordinator {
    /// Whether the node must keep the assignment that it has.
    pub(super) fn withholds(&self, _cluster: &Cluster, _node: &Node) -> bool {
        false
    }
}

impl Edit<'_> {
    /// Holds a report against the store, before anything else is made of it.
    pub(super) async fn compare(&mut self, _node: &mut Node, report: &Report, epoch: u64) -> Result<()> {
        if report.generation > (Generation { epoch, number: self.cluster.state.revision }) {
            self.plan(Change::StoreIsOutdated).await?;
        }
        Ok(())
    }
}

impl Cluster {
    /// Why nothing may be founded, restarted, removed or applied, while that is so.
    pub fn hold(&self) -> Option<String> {
        None
    }
}
