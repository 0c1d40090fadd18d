//! Carrying a changed spec to nodes that have joined.

mod assess;
mod rules;
mod status;

use std::sync::Arc;

use muster_common::spec::Blueprint;
pub(super) use rules::check;
use serde::{Deserialize, Serialize};
pub use status::{RolloutState, RolloutStatus, RolloutTurn};
use utoipa::ToSchema;

use super::Coordinator;
use super::edit::Edit;
use crate::error::{Error, Result};
use crate::planner::Change;
use crate::store::{EventKind, Node};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Resumption {
    /// Until the rollout ends, drains delete the pods that disruption budgets protect.
    pub force: bool,
    pub skip_backup: bool,
}

impl Edit<'_> {
    /// Stores the blueprint, and plans what follows from it.
    pub(super) async fn roll_out(&mut self, blueprint: Blueprint, nodes: &[Node]) -> Result<()> {
        let before = self.cluster.clone();
        self.session.redefine_cluster(&mut self.cluster, blueprint).await?;
        let (mut controllers, mut restarts) = (Vec::new(), false);
        for node in nodes.iter().filter(|node| node.is_admitted()) {
            let Some(mut node) = self.session.node(&node.id).await? else { continue };
            let earlier = before.edition_for(&node);
            if earlier.is_some() && earlier != self.cluster.edition_for(&node) {
                controllers.extend(self.is_controller(&node).then(|| node.id.clone()));
                restarts |= node.joined;
                if node.joined && node.standing().is_some_and(|standing| standing.term.is_none()) {
                    node.left_behind = true;
                    self.session.save_node(&node).await?;
                }
            }
            self.assess(&node).await?;
        }
        // Corrections during a rollout are undone with it. A later change is not to be lost to an undo.
        let id = before.id();
        let under_way = before.state.control.rollout().for_spec;
        if !under_way || self.session.earlier_blueprint(id).await?.is_none() {
            self.session.set_earlier_blueprint(id, Some(before.blueprint()).filter(|_| restarts)).await?;
        }
        let upgrades = before.blueprint().version != self.cluster.blueprint().version;
        self.plan(Change::Reconfigured { controllers, restarts, upgrades }).await
    }
}

impl Coordinator {
    /// Turns that have begun are finished.
    pub async fn pause_rollout(self: &Arc<Self>, cluster: &str, operator: &str) -> Result<()> {
        let mut edit = self.edit(self.cluster_named(cluster).await?.id()).await?;
        edit.event(EventKind::RolloutPaused, None, format!("{operator} paused the rollout"));
        edit.plan(Change::Paused(operator.to_owned())).await?;
        edit.commit().await
    }

    pub async fn resume_rollout(
        self: &Arc<Self>,
        cluster: &str,
        how: Resumption,
        operator: &str,
    ) -> Result<()> {
        let mut edit = self.edit(self.cluster_named(cluster).await?.id()).await?;
        let Resumption { force, skip_backup } = how;
        let (forced, skipped) = (
            if force { ", with forced drains" } else { "" },
            if skip_backup { ", with no backup" } else { "" },
        );
        edit.event(
            EventKind::RolloutResumed,
            None,
            format!("{operator} resumed the rollout{forced}{skipped}"),
        );
        edit.plan(Change::Resumed { force, skip_backup }).await?;
        edit.commit().await
    }

    /// Puts back the spec from before the latest rollout, which then reaches the nodes like any other.
    pub async fn undo_rollout(self: &Arc<Self>, cluster: &str, operator: &str) -> Result<()> {
        let mut edit = self.edit(self.cluster_named(cluster).await?.id()).await?;
        edit.refuse_if_held()?;
        let earlier = edit.session.earlier_blueprint(edit.cluster.id()).await?;
        let earlier = earlier.filter(|earlier| earlier != edit.cluster.blueprint()).ok_or_else(|| {
            Error::conflict(
                "there is nothing to undo: the latest change restarts no node, or was an undo itself",
            )
        })?;
        let message = format!("{operator} put back the spec from before the rollout, at {}", earlier.version);
        edit.event(EventKind::RolloutUndone, None, message);
        edit.redefine(earlier).await?;
        edit.session.set_earlier_blueprint(edit.cluster.id(), None).await?;
        // A cluster that needs an undo may be in no state for a backup.
        edit.plan(Change::Resumed { force: false, skip_backup: true }).await?;
        edit.commit().await
    }
}
