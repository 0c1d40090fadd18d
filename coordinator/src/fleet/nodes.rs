//! What an operator can do to one node.

use std::sync::Arc;

use muster_common::distro::Role;
use muster_common::ids::ClusterId;
use muster_common::text::unknown;
use muster_common::wire::Work;

use super::Coordinator;
use super::edit::Edit;
use crate::error::{Error, Result};
use crate::planner::{Change, Shortfall};
use crate::store::{Admission, Cluster, EventKind, Node};

impl Coordinator {
    /// By name, within `cluster` if one is given.
    pub async fn node_named(&self, name: &str, cluster: Option<&str>) -> Result<Node> {
        let within = self.id_of_cluster(cluster).await?;
        let mut found = self.store().read().await?.nodes_named(name).await?;
        found.retain(|node| within.as_ref().is_none_or(|id| node.cluster == *id));
        match (found.pop(), found.is_empty()) {
            (Some(node), true) => Ok(node),
            (Some(_), false) => {
                Err(Error::conflict(format!("several clusters have a node {name}; write CLUSTER/{name}")))
            }
            (None, _) => {
                let nodes = self.nodes_matching(cluster).await?;
                let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
                Err(Error::not_found(unknown("node", name, &names)))
            }
        }
    }

    pub(super) async fn id_of_cluster(&self, name: Option<&str>) -> Result<Option<ClusterId>> {
        match name {
            Some(name) => Ok(Some(self.cluster_named(name).await?.id().clone())),
            None => Ok(None),
        }
    }

    /// Lets a controller that did not finish joining try again.
    pub async fn retry(self: &Arc<Self>, node: &Node, operator: &str) -> Result<()> {
        let mut edit = self.edit(&node.cluster).await?;
        if !edit.cluster.state.control.has_stalled(&node.id) {
            return Err(Error::conflict(format!(
                "{} has not been given up on: its agent tries failed steps again by itself, and `muster rollout resume` \
                 tries a failed restart again",
                node.name
            )));
        }
        edit.event(
            EventKind::NodeApproved,
            Some(&node.name),
            format!("{operator} lets it try to join again"),
        );
        edit.plan(Change::Retry(node.id.clone())).await?;
        edit.commit().await
    }

    /// Frees a node's seat and refuses its key from then on. One that may have pods is drained first, and is
    /// `removing` until then.
    pub async fn remove(self: &Arc<Self>, node: &Node, force: bool, operator: &str) -> Result<()> {
        let mut edit = self.edit(&node.cluster).await?;
        edit.refuse_if_held()?;
        let node = edit.reread(node).await?;
        check_quorum(&edit.cluster, &node).map_err(Error::conflict)?;
        let (control, name) = (&edit.cluster.state.control, &node.name);
        let runs_pods = edit.cluster.spec().pools.get(&node.pool).is_some_and(|pool| pool.role.runs_pods());
        let in_etcd = control.is_member(&node.id) && edit.cluster.spec().external_datastore().is_none();
        let alive = node.joined && !node.offline && (runs_pods || in_etcd);
        if alive && control.task_runner().is_some() {
            edit.event(
                EventKind::RemovalBegun,
                Some(name),
                format!("{operator} removes it, once it is drained"),
            );
            edit.plan(Change::RemovalAsked { id: node.id, name: node.name, force }).await?;
        } else if alive && !force && !edit.is_controller(&node) {
            return Err(Error::conflict(format!(
                "no controller is serving, so {name} cannot be drained; `--force` removes it all the same"
            )));
        } else {
            let id = node.id.clone();
            edit.strike_off(node, &format!("removed by {operator}")).await?;
            edit.plan(Change::Removed(id)).await?;
        }
        edit.commit().await
    }
}

fn check_quorum(cluster: &Cluster, node: &Node) -> Result<(), String> {
    let (spec, control, name) = (cluster.spec(), &cluster.state.control, &node.name);
    let single = spec.pools.get(&node.pool).is_some_and(|pool| pool.role == Role::Single);
    let holds_data = control.is_member(&node.id) && (single || spec.external_datastore().is_none());
    let otherwise = format!("`muster restore {}` rebuilds the cluster from a backup", spec.name);
    if holds_data && control.member_count() == 1 {
        Err(format!(
            "{name} is the only controller, and holds the cluster's data; add another first. If it is lost, {otherwise}"
        ))
    } else if let Err(Shortfall { serving, needed }) = control.check_departure(&node.id) {
        Err(format!(
            "removing {name} would cost etcd its quorum: {needed} other controllers must serve, and {serving} do. \
             Bring them back; if they are lost, {otherwise}"
        ))
    } else if control.needs_for_quorum(&node.id) {
        Err(format!("etcd may need {name} for its quorum; bring it or the other controllers up first"))
    } else {
        Ok(())
    }
}

impl Edit<'_> {
    /// The planner sees to what a controller leaves behind.
    pub(super) async fn strike_off(&mut self, mut node: Node, message: &str) -> Result<()> {
        if !self.is_controller(&node) && node.is_admitted() && self.cluster.state.control.is_founded() {
            // It may have registered without living to report it.
            let work = Work::Forget { node: node.name.clone(), etcd_address: None };
            self.add_task(&node.id, &node.name, work).await?;
        }
        node.admission = Admission::Removed;
        self.session.save_node(&node).await?;
        self.drop_labeling(&node).await?;
        self.assess(&node).await?;
        self.revoke_tokens(
            |token| token.id == node.token && token.terms.name.is_some() && token.uses > 0,
            "its node was removed",
        )
        .await?;
        self.event(EventKind::NodeRemoved, Some(&node.name), message);
        self.wake_node(&node);
        Ok(())
    }

    /// The node keeps its identity and its seat, and must enter the cluster anew.
    pub(super) async fn end_term(&mut self, node: &mut Node) -> Result<()> {
        node.begin_term();
        self.session.save_node(node).await?;
        self.drop_labeling(node).await?;
        self.wake_node(node);
        self.assess(node).await
    }

    /// It would wait for ever for a Node that is gone.
    async fn drop_labeling(&mut self, node: &Node) -> Result<()> {
        for stored in self.session.tasks_about(&node.cluster, &node.name).await? {
            if matches!(stored.task.work, Work::Label(_)) {
                self.session.delete_task(&stored.task.id).await?;
            }
        }
        Ok(())
    }
}
