//! Tells held requests to look again. A wake-up carries no news: the store is the only source.

use std::collections::HashMap;
use std::sync::Mutex;

use muster_common::ids::{ClusterId, NodeId};
use tokio::sync::watch;

/// Controllers change far more often than what workers are told, and workers are many.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Audience {
    Controllers,
    Workers,
    Node(NodeId),
}

#[derive(Default)]
pub struct Wakeups(Mutex<HashMap<(ClusterId, Audience), watch::Sender<()>>>);

impl Wakeups {
    pub fn subscribe(&self, cluster: &ClusterId, audience: Audience) -> watch::Receiver<()> {
        self.0.lock().expect("no holder panics").entry((cluster.clone(), audience)).or_default().subscribe()
    }

    /// Dropping the sender wakes its receivers, and leaves nothing behind for a deleted cluster.
    pub fn wake(&self, cluster: &ClusterId, audience: Audience) {
        self.0.lock().expect("no holder panics").remove(&(cluster.clone(), audience));
    }

    pub fn wake_everyone(&self) {
        self.0.lock().expect("no holder panics").clear();
    }
}
