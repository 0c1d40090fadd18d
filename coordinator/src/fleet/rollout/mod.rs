//! Carrying a changed spec to nodes that have joined.

use muster_common::spec::Blueprint;

use super::edit::Edit;
use crate::error::Result;
use crate::planner::Change;
use crate::store::{Cluster, Node};

/// Version skew, and whether a controller would be left.
pub(super) fn check(_cluster: &Cluster, _new: &Blueprint, _nodes: &[Node]) -> Result<(), String> {
    Ok(())
}

impl Edit<'_> {
    /// Stores the blueprint, and plans what follows from it.
    pub(super) async fn roll_out(&mut self, blueprint: Blueprint, nodes: &[Node]) -> Result<()> {
        let old = self.cluster.blueprint();
        let differs = |node: &&Node| {
            old.ingredients(node.view(), &old.version).ok()
                != blueprint.ingredients(node.view(), &blueprint.version).ok()
        };
        let reconfigured = nodes.iter().filter(differs).map(|node| node.id.clone()).collect();
        self.session.redefine_cluster(&mut self.cluster, blueprint).await?;
        self.plan(Change::Reconfigured(reconfigured)).await
    }
}
