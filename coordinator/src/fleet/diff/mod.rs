//! What applying a spec would change, node by node.

pub(crate) mod redact;

mod cluster;
mod items;
mod lines;
mod node;

use std::collections::BTreeMap;

use muster_common::distro::Version;
use muster_common::ids::{ClusterName, NodeName, PoolName};
use muster_common::spec::{Blueprint, Problem, Spec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use super::apply::revisions::{Authorship, Seen};
use super::apply::{Proposal, revisions};
use super::{ApplyRequest, Coordinator, Outcome, change_rules};
use crate::error::{Error, Result};
use crate::store::Node;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub cluster: ClusterName,
    /// Absent for Talos.
    pub version: Option<Version>,
    /// What `apply` would answer.
    pub outcome: Outcome,
    /// The spec that it was held against.
    #[serde(flatten)]
    pub seen: Seen,
    /// Absent if the cluster does not exist.
    pub present: Option<Authorship>,
    /// It would replace a spec that was applied after the request's `lastSeen`.
    pub overwrites_unseen: bool,
    /// To the cluster as a whole.
    pub changes: Vec<Change>,
    pub nodes: Vec<NodeGroup>,
    pub unchanged_nodes: usize,
    pub warnings: Vec<Problem>,
}

/// Nodes to which the same would happen.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeGroup {
    pub names: Vec<NodeName>,
    /// In place of `names`, for a pool that has no node yet.
    pub new_in_pool: Option<PoolName>,
    /// A rollout would restart their distro.
    pub restart: bool,
    pub restart_reasons: Vec<String>,
    /// They would be drained and taken out of the cluster.
    pub leaves: bool,
    /// Why they could not take the spec up yet.
    pub waits: Option<String>,
    pub changes: Vec<Change>,
}

/// It never holds a secret value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = SpecChange)]
pub struct Change {
    pub action: Action,
    /// Such as `file`, `label` or `chart`.
    pub kind: String,
    pub name: String,
    pub detail: String,
    /// For a plain file, a unified diff.
    pub lines: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SpecAction)]
pub enum Action {
    Add,
    Change,
    Remove,
}

impl Coordinator {
    pub async fn diff(&self, request: &ApplyRequest) -> Result<Difference> {
        let request = &*self.with_kept_sources(request).await?;
        if let Some(difference) = self.diff_talos(request).await? {
            return Ok(difference);
        }
        // Archives need not have been uploaded.
        let pin = |spec: &mut Spec| {
            for image in spec.local_images() {
                image.sha256 = image.sha256.or(request.archives.get(&image.source).copied());
            }
            Ok(())
        };
        let Proposal { blueprint: new, existing, warnings } = self.propose(request, pin).await?;
        let (mut nodes, mut present, mut outcome) = (Vec::new(), None, Outcome::Created);
        if let Some(cluster) = &existing {
            change_rules::check_hold(cluster).map_err(Error::conflict)?;
            let mut session = self.store().read().await?;
            nodes = session.nodes(cluster.id()).await?;
            present = Some(Authorship::of(cluster, &mut session).await?);
            outcome = if *cluster.blueprint() == new { Outcome::Unchanged } else { Outcome::Changed };
            if outcome == Outcome::Changed {
                change_rules::check_restore(cluster, &new).map_err(Error::conflict)?;
                change_rules::check(cluster, &new, &nodes).map_err(Error::conflict)?;
            }
        }
        revisions::check_expected(request, present.as_ref())?;
        nodes.retain(Node::is_admitted);
        let old = existing.as_ref().map(|cluster| cluster.blueprint());
        let (mut changes, mut groups) = (Vec::new(), Vec::new());
        if outcome != Outcome::Unchanged {
            groups = grouped(old, &new, &nodes);
            changes = cluster::changes(old, &new, !groups.is_empty());
        }
        let is_news = match (&existing, &present, request.last_seen) {
            (Some(cluster), Some(present), Some(seen)) => present.is_news(cluster.state.created_at, seen),
            _ => false,
        };
        Ok(Difference {
            cluster: new.spec.name.clone(),
            version: Some(new.version.clone()),
            outcome,
            seen: existing.as_ref().map(Seen::of).unwrap_or_default(),
            present,
            overwrites_unseen: is_news && outcome == Outcome::Changed,
            changes,
            unchanged_nodes: nodes.len() - groups.iter().map(|group| group.names.len()).sum::<usize>(),
            nodes: groups,
            warnings,
        })
    }
}

/// Those that restart come first.
fn grouped(old: Option<&Blueprint>, new: &Blueprint, nodes: &[Node]) -> Vec<NodeGroup> {
    let mut alike: BTreeMap<NodeGroup, Vec<NodeName>> = BTreeMap::new();
    for (old, node) in old.into_iter().flat_map(|old| nodes.iter().map(move |node| (old, node))) {
        alike.entry(node::effect_on(node, old, new)).or_default().push(node.name.clone());
    }
    alike.remove(&NodeGroup::default());
    let mut groups: Vec<_> = alike.into_iter().map(|(group, names)| NodeGroup { names, ..group }).collect();
    groups.sort_by_key(|group| (!group.restart, group.names.first().cloned()));
    let empty = new.spec.pools.keys().filter(|pool| nodes.iter().all(|node| node.pool != **pool));
    groups.extend(empty.filter_map(|pool| node::effect_on_newcomer(pool, old, new)));
    groups
}
