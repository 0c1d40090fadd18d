//! Tells held requests to look again. A wake-up carries no news: the store is the only source.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use muster_common::ids::ClusterId;
use tokio::sync::watch;
use tokio::time::Instant;

pub use crate::store::Audience;

/// So many are served, and their reports taken, as they come.
pub const SMALL_CROWD: usize = 500;

/// Its value becomes the number of those who were woken together.
pub type Wakeup = watch::Receiver<usize>;

type Bells = HashMap<(ClusterId, Audience), watch::Sender<usize>>;

#[derive(Default)]
pub struct Wakeups {
    bells: Mutex<Bells>,
    /// When the last large crowd should have been served.
    rush_ends: Mutex<Option<Instant>>,
}

/// About how long it takes to give each of so many its assignment.
pub fn time_to_serve(crowd: usize) -> Duration {
    Duration::from_micros(300 * crowd as u64)
}

impl Wakeups {
    fn bells(&self) -> MutexGuard<'_, Bells> {
        self.bells.lock().expect("no holder panics")
    }

    pub fn subscribe(&self, cluster: &ClusterId, audience: Audience) -> Wakeup {
        self.bells().entry((cluster.clone(), audience)).or_default().subscribe()
    }

    /// A bell rings once, so nothing is left behind for a deleted cluster.
    pub fn wake(&self, cluster: &ClusterId, audience: Audience) {
        let bell = self.bells().remove(&(cluster.clone(), audience));
        if let Some(bell) = bell {
            let crowd = bell.receiver_count();
            self.expect(crowd);
            bell.send_replace(crowd);
        }
    }

    /// So many are about to ask for their assignments.
    pub fn expect(&self, crowd: usize) {
        if crowd > SMALL_CROWD {
            *self.rush_ends.lock().expect("no holder panics") = Some(Instant::now() + time_to_serve(crowd));
        }
    }

    /// For work that can wait while many nodes are served.
    pub async fn give_way(&self) {
        let end = *self.rush_ends.lock().expect("no holder panics");
        if let Some(end) = end {
            tokio::time::sleep_until(end).await;
        }
    }

    pub fn wake_everyone(&self) {
        let all = std::mem::take(&mut *self.bells());
        drop(all);
    }

    pub fn forget_unused(&self) {
        self.bells().retain(|_, bell| !bell.is_closed());
    }
}
