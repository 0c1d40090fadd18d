//! Which nodes have been written, so that a reader of all of them need only look at those again.
//!
//! It holds ids and no values: what a transaction wrote is learned from the database alone.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use muster_common::ids::{ClusterId, NodeId};

/// A cluster may have changed without any of its nodes.
pub(super) type Touched = HashMap<ClusterId, HashSet<NodeId>>;

#[derive(Default)]
pub struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    ended: Touched,
    /// By their addresses.
    committing: HashMap<usize, Arc<Touched>>,
    stirred: HashSet<ClusterId>,
}

impl Entries {
    fn note(&mut self, cluster: &ClusterId, nodes: impl IntoIterator<Item = NodeId>) {
        self.ended.entry(cluster.clone()).or_default().extend(nodes);
        self.stirred.insert(cluster.clone());
    }
}

/// Lives from before a commit is sent until the database has answered.
pub struct Committing(Arc<Journal>, Arc<Touched>);

impl Journal {
    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().expect("no holder panics")
    }

    pub(super) fn announce(self: &Arc<Self>, touched: Touched) -> Committing {
        let touched = Arc::new(touched);
        self.entries().committing.insert(Arc::as_ptr(&touched).addr(), touched.clone());
        Committing(self.clone(), touched)
    }

    /// For another coordinator's commit.
    pub fn note(&self, cluster: &ClusterId, nodes: impl IntoIterator<Item = NodeId>) {
        self.entries().note(cluster, nodes);
    }

    /// The clusters that have changed in any way since the last call. It too can have only one caller.
    pub fn take_stirred(&self) -> HashSet<ClusterId> {
        std::mem::take(&mut self.entries().stirred)
    }

    pub fn changed_clusters(&self) -> Vec<ClusterId> {
        self.entries().ended.keys().cloned().collect()
    }

    /// The nodes that may have changed since the last call, so there can be only one reader. A commit under
    /// way may or may not be visible yet: its nodes are named now, and again when it has ended.
    pub fn take(&self, cluster: &ClusterId) -> HashSet<NodeId> {
        let mut entries = self.entries();
        let mut nodes = entries.ended.remove(cluster).unwrap_or_default();
        nodes.extend(
            entries.committing.values().filter_map(|touched| touched.get(cluster)).flatten().cloned(),
        );
        nodes
    }
}

impl Drop for Committing {
    fn drop(&mut self) {
        let mut entries = self.0.entries();
        entries.committing.remove(&Arc::as_ptr(&self.1).addr());
        for (cluster, nodes) in self.1.iter() {
            entries.note(cluster, nodes.iter().cloned());
        }
    }
}

impl super::Session<'_> {
    pub fn touch(&mut self, cluster: &ClusterId, node: Option<&NodeId>) {
        self.touched.entry(cluster.clone()).or_default().extend(node.cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_named_throughout_its_commit_and_once_after_it() {
        let (journal, cluster) = (Arc::new(Journal::default()), ClusterId::random());
        let nodes = HashSet::from([NodeId::random()]);
        let committing = journal.announce([(cluster.clone(), nodes.clone())].into());
        assert_eq!([journal.take(&cluster), journal.take(&cluster)], [nodes.clone(), nodes.clone()]);
        drop(committing);
        assert_eq!(journal.take(&ClusterId::random()), HashSet::new());
        assert_eq!([journal.take(&cluster), journal.take(&cluster)], [nodes, HashSet::new()]);
        assert_eq!(journal.changed_clusters(), []);
    }
}
