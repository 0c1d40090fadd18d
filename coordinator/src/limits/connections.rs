//! Keeps one address, or one node, from holding all connections.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use muster_common::digest::Sha256;

use super::Source;

/// An agent uses a few, and clones of it must be heard in order to be stopped.
const MOST_PER_NODE: usize = 256;

/// A connection counts for its source until it has shown a node's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    Stranger(Source),
    /// By its key.
    Node(Sha256),
}

pub struct Connections {
    most_per_source: usize,
    held: Mutex<HashMap<Holder, usize>>,
}

/// Counts until it is dropped.
pub struct Ticket(Arc<Connections>, Holder);

impl Connections {
    /// A source gets a quarter of `total`, since a large site may enroll through one address.
    pub fn new(total: usize) -> Arc<Self> {
        Arc::new(Self { most_per_source: (total / 4).max(MOST_PER_NODE), held: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, holder: Holder) -> Option<Ticket> {
        let most = match holder {
            Holder::Stranger(_) => self.most_per_source,
            Holder::Node(_) => MOST_PER_NODE,
        };
        let mut held = self.held.lock().expect("no holder panics");
        let count = held.entry(holder).or_default();
        (*count < most).then(|| {
            *count += 1;
            Ticket(self.clone(), holder)
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if let Entry::Occupied(mut count) = self.0.held.lock().expect("no holder panics").entry(self.1) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[test]
    fn each_holder_has_its_own_share_and_leaves_no_trace() {
        let connections = Connections::new(2000);
        let holders =
            [Holder::Stranger(IpAddr::from([192, 0, 2, 1]).into()), Holder::Node(Sha256::of("key"))];
        let tickets =
            holders.map(|holder| std::iter::from_fn(|| connections.admit(holder)).collect::<Vec<_>>());
        assert_eq!(tickets.each_ref().map(Vec::len), [500, 256]);
        drop(tickets);
        assert!(connections.held.lock().unwrap().is_empty());
    }
}
