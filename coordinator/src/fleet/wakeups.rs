//! Tells held requests to look again. A wake-up carries no news: the store is the only source.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use muster_common::ids::ClusterId;
use tokio::sync::watch;

pub use crate::store::Audience;

/// Its value becomes the number of those who were woken together.
pub type Wakeup = watch::Receiver<usize>;

type Bells = HashMap<(ClusterId, Audience), watch::Sender<usize>>;

#[derive(Default)]
pub struct Wakeups(Mutex<Bells>);

impl Wakeups {
    fn bells(&self) -> MutexGuard<'_, Bells> {
        self.0.lock().expect("no holder panics")
    }

    pub fn subscribe(&self, cluster: &ClusterId, audience: Audience) -> Wakeup {
        self.bells().entry((cluster.clone(), audience)).or_default().subscribe()
    }

    /// A bell rings once, so nothing is left behind for a deleted cluster.
    pub fn wake(&self, cluster: &ClusterId, audience: Audience) {
        let bell = self.bells().remove(&(cluster.clone(), audience));
        if let Some(bell) = bell {
            bell.send_replace(bell.receiver_count());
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
