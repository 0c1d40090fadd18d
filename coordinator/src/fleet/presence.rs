//! Notices nodes that have fallen silent. Heartbeats stay in memory; only a change is stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use muster_common::ids::NodeId;
use muster_common::wire::HEARTBEAT;

use super::{Coordinator, log_failure};
use crate::error::Result;
use crate::planner::Change;
use crate::store::{Admission, EventKind};

pub(super) const OFFLINE_AFTER: Duration = HEARTBEAT.saturating_mul(3);
const SWEEP: Duration = Duration::from_secs(5);
const EVENTS_KEPT: u32 = 100_000;
const SWEEPS_PER_PRUNING: u32 = 720;

#[derive(Default)]
pub(super) struct Presence(Mutex<HashMap<NodeId, Instant>>);

impl Presence {
    pub fn heard_from(&self, node: &NodeId) {
        self.0.lock().expect("no holder panics").insert(node.clone(), Instant::now());
    }

    fn is_present(&self, node: &NodeId) -> bool {
        self.0.lock().expect("no holder panics").contains_key(node)
    }

    /// Takes out the silent. After a gap in our own attention, everyone starts afresh instead.
    fn take_silent(&self, last_sweep: Instant, now: Instant) -> Vec<NodeId> {
        let mut heard = self.0.lock().expect("no holder panics");
        if now - last_sweep > SWEEP * 3 {
            heard.values_mut().for_each(|at| *at = now);
        }
        heard
            .extract_if(|_, at| now.saturating_duration_since(*at) > OFFLINE_AFTER)
            .map(|(node, _)| node)
            .collect()
    }
}

impl Coordinator {
    pub(super) async fn watch_for_silence(self: Arc<Self>) {
        let mut last_sweep = Instant::now();
        for sweep in 1u32.. {
            tokio::time::sleep(SWEEP).await;
            let now = Instant::now();
            for node in self.presence.take_silent(std::mem::replace(&mut last_sweep, now), now) {
                self.note_usage(&node, None);
                let marked = self.mark_silent(&node).await;
                if marked.is_err() {
                    self.presence.heard_from(&node);
                }
                log_failure("mark a node offline", marked);
            }
            log_failure("remove offline nodes", self.reap().await);
            if sweep % SWEEPS_PER_PRUNING == 0 {
                log_failure("prune events", self.prune_events().await);
            }
        }
    }

    async fn mark_silent(self: &Arc<Self>, id: &NodeId) -> Result<()> {
        let Some(node) = self.store().read().await?.node(id).await? else { return Ok(()) };
        let mut edit = self.edit(&node.cluster).await?;
        let mut node = edit.reread(&node).await?;
        match node.admission {
            _ if node.offline || self.presence.is_present(id) => return Ok(()),
            Admission::Removed | Admission::Rejected => return Ok(()),
            Admission::Waiting { approved: false, .. } => edit.session.delete_node(id).await?,
            Admission::Waiting { approved: true, .. } | Admission::Admitted { .. } => {
                (node.offline, node.since) = (true, edit.now);
                edit.session.save_node(&node).await?;
                edit.event(
                    EventKind::NodeOffline,
                    Some(&node.name),
                    format!("no report for {} s", OFFLINE_AFTER.as_secs()),
                );
                self.absent.note(&node);
                edit.assess(&node).await?;
                if edit.concerns_planner(&node) {
                    edit.plan(Change::WentSilent(id.clone())).await?;
                }
            }
        }
        edit.commit().await
    }

    async fn prune_events(&self) -> Result<()> {
        let mut session = self.store().write().await?;
        session.keep_latest_events(EVENTS_KEPT).await?;
        Ok(session.commit().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_counts_only_while_the_coordinator_listens() {
        let (presence, node) = (Presence::default(), NodeId::random());
        presence.heard_from(&node);
        let (start, long) = (Instant::now(), OFFLINE_AFTER + SWEEP);
        assert_eq!(presence.take_silent(start, start + long), []);
        assert_eq!(presence.take_silent(start + long, start + long + SWEEP), []);
        assert_eq!(presence.take_silent(start + long * 2 - SWEEP, start + long * 2), [node]);
    }
}
