//! The statuses of one cluster's nodes, kept in memory and read again only where the store has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_common::ids::{NodeId, NodeName, PoolName};

use crate::error::Result;
use crate::fleet::status::{NodeStatus, behind};
use crate::planner::Due;
use crate::store::{Cluster, NODES_AT_ONCE, Node, Store};

/// With the id, since a name's new holder may be read before its old one is seen to be gone.
type Place = (PoolName, NodeName, NodeId);

#[derive(Default)]
pub(in crate::fleet) struct Roll {
    /// What the statuses are derived from, but for those in `unread`.
    basis: Option<Cluster>,
    /// An id leaves only once its node has been read, so a request that is dropped halfway loses nothing.
    unread: BTreeSet<NodeId>,
    places: HashMap<NodeId, Place>,
    statuses: BTreeMap<Place, Arc<NodeStatus>>,
    /// Whole, for what they say of add-ons.
    controllers: BTreeMap<Place, Node>,
    due: HashMap<NodeId, Due>,
}

impl Roll {
    /// Afterwards it shows `cluster` or a later state of it, and every commit made before the call.
    pub async fn catch_up(&mut self, store: &Store, cluster: Cluster) -> Result<Cluster> {
        let later = self.basis.as_ref().filter(|basis| basis.state.revision > cluster.state.revision);
        let cluster = later.cloned().unwrap_or(cluster);
        self.unread.extend(store.journal().take(cluster.id()));
        match &self.basis {
            Some(basis) if basis.state.definition_revision == cluster.state.definition_revision => {
                let [before, after] = [basis, &cluster].map(|it| &it.state.control.rollout().turns);
                let moved = before.keys().chain(after.keys()).filter(|id| before.get(*id) != after.get(*id));
                self.unread.extend(moved.cloned());
            }
            _ => self.unread.extend(store.read().await?.node_ids(cluster.id()).await?),
        }
        self.basis = Some(cluster.clone());
        while !self.unread.is_empty() {
            let ids: Vec<_> = self.unread.iter().take(NODES_AT_ONCE).cloned().collect();
            let found = store.read().await?.nodes_with_due(&ids).await?;
            ids.iter().for_each(|id| self.strike(id));
            found.into_iter().for_each(|(node, due)| self.enter(&cluster, node, due));
        }
        Ok(cluster)
    }

    fn strike(&mut self, id: &NodeId) {
        self.unread.remove(id);
        self.due.remove(id);
        if let Some(place) = self.places.remove(id) {
            self.statuses.remove(&place);
            self.controllers.remove(&place);
        }
    }

    fn enter(&mut self, cluster: &Cluster, node: Node, due: Option<Due>) {
        let (id, place) = (node.id.clone(), (node.pool.clone(), node.name.clone(), node.id.clone()));
        if cluster.is_controller(&node) {
            self.controllers.insert(place.clone(), node.clone());
        }
        if let Some(status) = NodeStatus::of(node, cluster, &behind(due.as_slice())) {
            self.statuses.insert(place.clone(), Arc::new(status));
        }
        self.due.extend(due.map(|due| (id.clone(), due)));
        self.places.insert(id, place);
    }

    /// By pool and name.
    pub fn statuses(&self) -> Vec<Arc<NodeStatus>> {
        self.statuses.values().cloned().collect()
    }

    pub fn controllers(&self) -> Vec<Node> {
        self.controllers.values().cloned().collect()
    }

    /// The whole backlog, in its order.
    pub fn due(&self) -> Vec<Due> {
        let mut due: Vec<_> = self.due.values().cloned().collect();
        due.sort_unstable_by(|one, other| (one.place(), &one.name).cmp(&(other.place(), &other.name)));
        due
    }
}
