//! How many connections and writes the coordinator takes, and who gives way when there are more.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_common::wire::{HEARTBEAT, LONGEST_TURN};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Descriptors for the database, files and outgoing connections.
const RESERVE: usize = 512;
/// Each costs a TLS handshake, so this bounds what nodes without a place cost together.
const CHECK_INS_PER_SECOND: usize = 300;
const QUEUED_WRITES: usize = 512;
/// Once this many have waited this long, a newcomer is better told to come back than left to time out.
const SLOW_WRITES: (usize, Duration) = (16, Duration::from_secs(2));
/// From here on, idle connections are worth more memory than they save handshakes.
const MANY: usize = 1000;

/// The share of all connections, in percent, up to which a request is taken. The rest is left to operators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// An agent's second connection stays open.
    Spare = 75,
    /// A request for an assignment is held.
    ReadyWorker = 90,
    ReadyController = 92,
    BusyNode = 94,
    /// An agent is answered at all.
    AnyAgent = 97,
}

pub struct Capacity {
    limit: usize,
    places: Arc<Semaphore>,
    /// When each began, by its ticket.
    writes: Mutex<BTreeMap<usize, Instant>>,
    pub refused: AtomicUsize,
}

impl Capacity {
    /// `wanted`, as far as the process may have that many descriptors.
    pub fn of_this_process(wanted: Option<u32>) -> Self {
        // The usual soft limit is 1024.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        let descriptors =
            getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft.min(1 << 24) as usize);
        let possible = descriptors - RESERVE.min(descriptors / 4);
        let wanted = wanted.map(|wanted| wanted as usize);
        if wanted.is_some_and(|wanted| wanted > possible) {
            tracing::warn!(
                "--max-connections counts as {possible}, since this process may open only {descriptors} files"
            );
        }
        Self::new(wanted.unwrap_or(possible).min(possible))
    }

    fn new(limit: usize) -> Self {
        Self {
            limit,
            places: Arc::new(Semaphore::new(limit)),
            writes: Mutex::default(),
            refused: AtomicUsize::new(0),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Waits until there is room for one more connection.
    pub async fn place(&self) -> OwnedSemaphorePermit {
        self.places.clone().acquire_owned().await.expect("it is never closed")
    }

    pub fn connections(&self) -> usize {
        // The listener holds one for whoever comes next.
        (self.limit - self.places.available_permits()).saturating_sub(1)
    }

    fn most(&self, share: Share) -> usize {
        self.limit * share as usize / 100
    }

    pub fn has_room(&self, share: Share) -> bool {
        self.connections() <= self.most(share)
    }

    pub fn holds_many(&self) -> bool {
        self.connections() > MANY
    }

    /// How long a node without a place stays away, when so many nodes are about.
    pub fn absence(&self, share: Share, nodes: usize) -> Duration {
        let outside =
            if share == Share::BusyNode { 0 } else { nodes.saturating_sub(self.most(Share::ReadyWorker)) };
        Duration::from_secs((outside / CHECK_INS_PER_SECOND) as u64).clamp(HEARTBEAT, LONGEST_TURN)
    }

    /// A place in the queue for the database, if there is one.
    pub fn queue_write(&self) -> Option<QueuedWrite<'_>> {
        let (mut writes, (count, wait)) = (self.writes.lock().expect("no holder panics"), SLOW_WRITES);
        if writes.len() >= QUEUED_WRITES
            || writes.values().nth(count - 1).is_some_and(|began| began.elapsed() >= wait)
        {
            return None;
        }
        let ticket = writes.last_key_value().map_or(0, |(last, _)| last + 1);
        writes.insert(ticket, Instant::now());
        Some(QueuedWrite(self, ticket))
    }

    pub fn count_refusal(&self) {
        self.refused.fetch_add(1, Ordering::Relaxed);
    }
}

pub struct QueuedWrite<'a>(&'a Capacity, usize);

impl Drop for QueuedWrite<'_> {
    fn drop(&mut self) {
        self.0.writes.lock().expect("no holder panics").remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_grow_with_the_fleet_but_not_for_a_node_at_work() {
        let absence = |share, nodes| Capacity::new(20_000).absence(share, nodes).as_secs();
        assert_eq!(
            [0, 20_000, 108_000, 9_000_000].map(|nodes| absence(Share::ReadyWorker, nodes)),
            [15, 15, 300, 900]
        );
        assert_eq!(absence(Share::BusyNode, 108_000), 15);
    }

    #[test]
    fn the_queue_of_writes_is_bounded_in_length_and_in_time() {
        let capacity = Capacity::new(10);
        let mut queued: Vec<_> = std::iter::from_fn(|| capacity.queue_write()).collect();
        assert!((SLOW_WRITES.0..=QUEUED_WRITES).contains(&queued.len()));
        queued.truncate(SLOW_WRITES.0);
        capacity.writes.lock().unwrap().values_mut().for_each(|began| *began -= SLOW_WRITES.1);
        assert!(capacity.queue_write().is_none());
        queued.pop();
        assert!(capacity.queue_write().is_some());
    }
}
