//! Notices nodes that have fallen silent. Heartbeats stay in memory; only a change is stored.
//!
//! With several coordinators, each watches the nodes that it has heard, and asks the others before it calls
//! one offline. Whichever answers keeps the watch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use muster_common::ids::NodeId;
use muster_common::timestamp::Timestamp;
use muster_common::wire::HEARTBEAT;

use super::{Coordinator, log_failure};
use crate::capacity::Share;
use crate::error::Result;
use crate::planner::Change;
use crate::store::{Admission, EventKind, IDS_PER_NOTICE, Notice};

pub(super) const OFFLINE_AFTER: Duration = HEARTBEAT.saturating_mul(3);
const SWEEP: Duration = Duration::from_secs(5);
/// How long other coordinators have to say that they hear a node.
const OBJECTIONS: Duration = Duration::from_secs(9);
/// The end of turns is stored this far ahead, so that it is seldom written.
const ABSENCES_AHEAD: Duration = Duration::from_secs(30);
const EVENTS_KEPT: u32 = 100_000;
const SWEEPS_PER_PRUNING: u32 = 12;

#[derive(Default)]
struct Watch {
    /// When each counts as silent.
    deadlines: HashMap<NodeId, Instant>,
    /// Silent here, with the end of the wait for objections.
    suspects: HashMap<NodeId, Instant>,
    /// The longest that has been given since the last sweep.
    longest_absence: Option<Duration>,
    /// Agents have been turned away unheard since the last sweep.
    was_overloaded: bool,
}

#[derive(Default)]
pub(super) struct Presence(Mutex<Watch>);

impl Presence {
    fn watch(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().expect("no holder panics")
    }

    pub fn heard_from(&self, node: &NodeId) {
        self.expect(node, Duration::ZERO);
    }

    /// It may stay away for `excused` before its silence counts.
    pub fn expect(&self, node: &NodeId, excused: Duration) {
        let (mut watch, deadline) = (self.watch(), Instant::now() + excused + OFFLINE_AFTER);
        match watch.deadlines.get_mut(node) {
            Some(known) => *known = deadline.max(*known),
            None => _ = watch.deadlines.insert(node.clone(), deadline),
        }
    }

    pub fn count(&self) -> usize {
        self.watch().deadlines.len()
    }

    pub fn is_present(&self, node: &NodeId) -> bool {
        self.watch().deadlines.contains_key(node)
    }

    pub fn clear_suspicion(&self, nodes: &[NodeId]) {
        let mut watch = self.watch();
        nodes.iter().for_each(|node| _ = watch.suspects.remove(node));
    }

    pub fn start_afresh(&self) {
        self.watch().start_afresh(Instant::now());
    }

    /// Takes out the silent. After a gap in our own attention, everyone starts afresh instead.
    fn take_silent(&self, last_sweep: Instant, now: Instant) -> Vec<NodeId> {
        let mut watch = self.watch();
        if std::mem::take(&mut watch.was_overloaded) || now - last_sweep > SWEEP * 3 {
            watch.start_afresh(now);
        }
        watch.deadlines.extract_if(|_, deadline| now > *deadline).map(|(node, _)| node).collect()
    }
}

impl Watch {
    fn start_afresh(&mut self, now: Instant) {
        self.suspects.drain().for_each(|(node, end)| _ = self.deadlines.entry(node).or_insert(end));
        self.deadlines.values_mut().for_each(|deadline| *deadline = (now + OFFLINE_AFTER).max(*deadline));
    }
}

impl Coordinator {
    pub fn note_heartbeat(&self, node: &NodeId) {
        self.presence.heard_from(node);
    }

    /// The node has been told to stay away for `absence`, which is zero if its request is held.
    pub fn note_absence(&self, node: &NodeId, absence: Duration) {
        self.presence.expect(node, absence);
        self.twins.note_absence(node, absence);
    }

    pub fn note_overload(&self) {
        self.equipment.capacity.count_refusal();
        self.presence.watch().was_overloaded = true;
    }

    /// For how long a node must stay away, if there is no room to hold its request.
    pub fn absence_for(&self, share: Share) -> Option<Duration> {
        let capacity = &self.equipment.capacity;
        if capacity.has_room(share) {
            return None;
        }
        let mut watch = self.presence.watch();
        let absence = capacity.absence(share, watch.deadlines.len());
        watch.longest_absence = watch.longest_absence.max(Some(absence));
        Some(absence)
    }

    pub(super) async fn watch_for_silence(self: Arc<Self>) {
        let (mut last_sweep, mut end_of_absences) = (Instant::now(), None);
        for sweep in 1u32.. {
            tokio::time::sleep(SWEEP).await;
            // Meanwhile other coordinators may hear the nodes, and could not say so.
            if !self.peers.is_attending() {
                continue;
            }
            let now = Instant::now();
            let silent = self.presence.take_silent(std::mem::replace(&mut last_sweep, now), now);
            silent.iter().for_each(|node| self.note_usage(node, None));
            for node in self.unheard_anywhere(silent).await {
                let marked = self.mark_silent(&node).await;
                if marked.is_err() {
                    self.presence.heard_from(&node);
                }
                log_failure("mark a node offline", marked);
            }
            log_failure("store the end of turns", self.store_absences(&mut end_of_absences).await);
            log_failure("remove offline nodes", self.reap().await);
            if sweep % SWEEPS_PER_PRUNING == 0 {
                self.wakeups.forget_unused();
                log_failure("prune events", self.prune_events().await);
            }
        }
    }

    /// Asks the others about these, and returns the earlier ones that none of them has heard.
    async fn unheard_anywhere(&self, mut silent: Vec<NodeId>) -> Vec<NodeId> {
        let now = Instant::now();
        if !silent.is_empty() && !self.peers.is_alone() {
            self.presence.watch().suspects.extend(silent.iter().map(|node| (node.clone(), now + OBJECTIONS)));
            let questions =
                silent.chunks(IDS_PER_NOTICE).map(|nodes| Notice::Unheard(nodes.to_vec())).collect();
            if self.store().notify(questions).await.is_err() {
                self.presence.start_afresh();
            }
            silent.clear();
        }
        silent.extend(self.presence.watch().suspects.extract_if(|_, end| now > *end).map(|(node, _)| node));
        silent
    }

    /// So that after a restart, or at another coordinator, those who were sent away are not missed too soon.
    async fn store_absences(&self, stored: &mut Option<Timestamp>) -> Result<()> {
        let longest = self.presence.watch().longest_absence.take();
        let Some(end) = longest.map(|absence| Timestamp::now() + absence).filter(|end| Some(*end) > *stored)
        else {
            return Ok(());
        };
        let mut session = self.store().write().await?;
        session.extend_absences(end + ABSENCES_AHEAD).await?;
        session.commit().await?;
        *stored = Some(end + ABSENCES_AHEAD);
        Ok(())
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
                // Its connection may outlive its silence, and must not count it as heard.
                edit.wake_node(&node);
                if edit.concerns_planner(&node) {
                    edit.plan(Change::WentSilent(id.clone())).await?;
                }
            }
        }
        edit.commit().await
    }

    async fn prune_events(&self) -> Result<()> {
        if !self.peers.leads() {
            return Ok(());
        }
        let mut session = self.store().write().await?;
        session.keep_latest_events(EVENTS_KEPT).await?;
        Ok(session.commit().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = OFFLINE_AFTER.saturating_add(SWEEP);

    #[test]
    fn silence_counts_only_while_the_coordinator_listens() {
        let (presence, node) = (Presence::default(), NodeId::random());
        presence.heard_from(&node);
        let start = Instant::now();
        assert_eq!(presence.take_silent(start, start + LONG), []);
        assert_eq!(presence.take_silent(start + LONG, start + LONG + SWEEP), []);
        presence.watch().was_overloaded = true;
        assert_eq!(presence.take_silent(start + LONG * 2 - SWEEP, start + LONG * 2), []);
        assert_eq!(presence.take_silent(start + LONG * 3 - SWEEP, start + LONG * 3), [node]);
    }

    #[test]
    fn a_report_does_not_shorten_a_turn() {
        let (presence, node, absence) = (Presence::default(), NodeId::random(), Duration::from_secs(300));
        let start = Instant::now();
        presence.expect(&node, absence);
        presence.heard_from(&node);
        let at = |time: Instant| presence.take_silent(time - SWEEP, time);
        assert_eq!(at(start + absence + OFFLINE_AFTER), []);
        assert_eq!(at(Instant::now() + absence + LONG), [node]);
    }
}
