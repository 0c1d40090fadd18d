//! What an operator can do to one node.

use std::sync::Arc;

use muster_common::distro::Role;
use muster_common::text::unknown;
use muster_common::wire::Work;

use super::Coordinator;
use crate::error::{Error, Result};
use crate::planner::Change;
use crate::store::{Admission, EventKind, Node};

impl Coordinator {
    /// By name, within `cluster` if one is given.
    pub async fn node_named(&self, name: &str, cluster: Option<&str>) -> Result<Node> {
        let within = match cluster {
            Some(cluster) => Some(self.cluster_named(cluster).await?.id().clone()),
            None => None,
        };
        let mut found = self.store().read().await?.nodes_named(name).await?;
        found.retain(|node| within.as_ref().is_none_or(|id| node.cluster == *id));
        match (found.pop(), found.is_empty()) {
            (Some(node), true) => Ok(node),
            (Some(_), false) => {
                Err(Error::conflict(format!("several clusters have a node {name}; write CLUSTER/{name}")))
            }
            (None, _) => {
                let nodes = self.node_statuses(cluster).await?;
                let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
                Err(Error::not_found(unknown("node", name, &names)))
            }
        }
    }

    pub async fn approve(self: &Arc<Self>, node: &Node, operator: &str) -> Result<()> {
        let mut edit = self.edit(&node.cluster).await?;
        let mut node = edit.reread(node).await?;
        let Admission::Waiting { approved, .. } = &mut node.admission else {
            return Err(Error::conflict(format!("{} is not waiting to be admitted", node.name)));
        };
        *approved = true;
        edit.session.save_node(&node).await?;
        edit.event(EventKind::NodeApproved, Some(&node.name), format!("approved by {operator}"));
        edit.commit().await
    }

    /// Frees the seat of a node that never joined, or of a controller that holds none of the cluster's
    /// data. Its key is refused from now on.
    pub async fn remove(self: &Arc<Self>, node: &Node, operator: &str) -> Result<()> {
        let mut edit = self.edit(&node.cluster).await?;
        let mut node = edit.reread(node).await?;
        let spec = edit.cluster.spec();
        let holds_no_data = spec.external_datastore().is_some()
            && spec
                .pools
                .get(&node.pool)
                .is_some_and(|pool| ![Role::Single, Role::Worker].contains(&pool.role));
        if node.joined && !holds_no_data {
            return Err(Error::conflict(format!(
                "{} has joined the cluster, and this release can remove or replace only a node that never did",
                node.name
            )));
        }
        if edit.cluster.state.control.needs_for_quorum(&node.id) {
            return Err(Error::conflict(format!(
                "etcd may need {} for its quorum; bring it or the other controllers up first",
                node.name
            )));
        }
        if edit.is_controller(&node) {
            edit.plan(Change::Removed(node.id.clone())).await?;
        } else if node.is_admitted() && edit.cluster.state.control.is_founded() {
            // It may have registered without living to report it.
            edit.add_task(&node.id, &node.name, Work::Forget { node: node.name.clone(), etcd_address: None })
                .await?;
        }
        node.admission = Admission::Removed;
        edit.session.save_node(&node).await?;
        edit.revoke_tokens(
            |token| token.id == node.token && token.terms.name.is_some() && token.uses > 0,
            "its node was removed",
        )
        .await?;
        edit.event(EventKind::NodeRemoved, Some(&node.name), format!("removed by {operator}"));
        edit.wake_node(&node);
        edit.commit().await
    }
}
