//! Asking for backups when they are due, and giving up on those that get nowhere.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use muster_common::ids::{BackupId, ClusterId};
use muster_common::span::Span;
use muster_common::timestamp::Timestamp;
use muster_common::wire::Occasion;
use tokio::time::Instant;

use super::{obstacle, upload_of};
use crate::error::Result;
use crate::fleet::{Coordinator, log_failure};
use crate::store::{Cluster, Event, EventKind, StoredTask};

const TICK: Duration = Duration::from_secs(1);
const TIME_LIMIT: Span = Span(Duration::from_secs(3600));
const LIMIT_WITHOUT_CONTROLLER: Duration = Duration::from_secs(60);
const LIMIT_WHILE_FAILING: Duration = Duration::from_secs(20);
const FIRST_RETRY: Duration = Duration::from_secs(30);
const LATEST_RETRY: Duration = Duration::from_secs(1800);

/// One cluster's. After a restart, the vault says when the latest backup was taken.
#[derive(Default)]
pub(super) struct Schedule {
    pub latest: Option<Timestamp>,
    /// Absent while the cluster takes none by the clock.
    every: Option<Duration>,
    vault_was_read: bool,
    /// Since the latest backup: how many, and the last.
    tries: Option<(u32, Instant)>,
}

impl Schedule {
    fn note(&mut self, taken_at: Timestamp) {
        (self.latest, self.tries) = (Some(taken_at), None);
    }

    fn is_due(&self, now: Timestamp) -> bool {
        let Some(every) = self.every else { return false };
        // A backup from the future, by a clock that has been corrected since, holds nothing up.
        let aged = self.latest.is_none_or(|latest| now.since(latest).max(latest.since(now)) >= every);
        let pause =
            |tries: u32| FIRST_RETRY.saturating_mul(1 << (tries - 1).min(16)).min(LATEST_RETRY).min(every);
        aged && self.tries.is_none_or(|(tries, last)| last.elapsed() >= pause(tries))
    }

    fn count_try(&mut self) {
        self.tries = Some((self.tries.map_or(1, |(tries, _)| tries + 1), Instant::now()));
    }
}

/// By this process's clock, since its own downtime is no backup's fault.
struct Sighting {
    first: Instant,
    last_with_controller: Instant,
    last_without_failure: Instant,
}

impl Sighting {
    fn new() -> Self {
        let now = Instant::now();
        Self { first: now, last_with_controller: now, last_without_failure: now }
    }

    /// Why the backup is given up, if it is.
    fn verdict(&mut self, cluster: &Cluster, stored: &StoredTask, receiving: bool) -> Option<String> {
        if receiving || cluster.state.control.task_runner().is_some() {
            self.last_with_controller = Instant::now();
        }
        if stored.last_failure.is_none() {
            self.last_without_failure = Instant::now();
        }
        if self.last_without_failure.elapsed() >= LIMIT_WHILE_FAILING && !receiving {
            stored.last_failure.clone()
        } else if self.last_with_controller.elapsed() >= LIMIT_WITHOUT_CONTROLLER {
            Some("none of the cluster's controllers serves".to_owned())
        } else {
            (self.first.elapsed() >= TIME_LIMIT.0).then(|| format!("it did not end within {TIME_LIMIT}"))
        }
    }
}

fn interval(cluster: &Cluster) -> Option<Duration> {
    let control = &cluster.state.control;
    let in_service = control.is_founded() && control.restoring().is_none() && cluster.hold().is_none();
    cluster.spec().backup.every.filter(|_| in_service).map(|every| every.0)
}

impl Coordinator {
    /// To be called whenever a cluster has changed, or has been deleted.
    pub(in crate::fleet) fn keep_schedule(&self, id: &ClusterId, cluster: Option<&Cluster>) {
        let schedules = &mut self.backups.memory().schedules;
        match cluster.map(interval) {
            None => _ = schedules.remove(id),
            Some(None) => schedules.get_mut(id).into_iter().for_each(|schedule| schedule.every = None),
            Some(every) => schedules.entry(id.clone()).or_default().every = every,
        }
    }

    pub(in crate::fleet) fn note_backup(&self, cluster: &ClusterId, taken_at: Timestamp) {
        self.backups.memory().schedules.entry(cluster.clone()).or_default().note(taken_at);
    }

    pub(in crate::fleet) async fn watch_backups(self: Arc<Self>) {
        let mut sightings = HashMap::new();
        loop {
            tokio::time::sleep(TICK).await;
            log_failure("look after backups", self.look_after_backups(&mut sightings).await);
        }
    }

    async fn look_after_backups(self: &Arc<Self>, sightings: &mut HashMap<BackupId, Sighting>) -> Result<()> {
        if !self.peers.leads() {
            sightings.clear();
            return Ok(());
        }
        let now = Timestamp::now();
        let mut clusters: BTreeSet<_> =
            self.store().read().await?.clusters_being_backed_up().await?.into_iter().collect();
        clusters.extend(
            self.backups.memory().schedules.iter().filter(|(_, it)| it.is_due(now)).map(|(id, _)| id.clone()),
        );
        let mut seen = Vec::new();
        for id in clusters {
            let Some(cluster) = self.store().read().await?.cluster(&id).await? else { continue };
            let tasks = self.store().read().await?.backup_tasks(cluster.id()).await?;
            for (stored, task) in tasks.iter().filter_map(|stored| Some((stored, stored.as_backup()?))) {
                let id = &task.backup;
                seen.push(id.clone());
                let receiving = self.store().is_leased(upload_of(id)).await?;
                let sighting = sightings.entry(id.clone()).or_insert_with(Sighting::new);
                if let Some(cause) = sighting.verdict(&cluster, stored, receiving) {
                    let mut edit = self.edit(cluster.id()).await?;
                    edit.end_backup(id, Err(cause)).await?;
                    edit.commit().await?;
                }
            }
            if tasks.is_empty() {
                self.follow_schedule(cluster);
            }
        }
        sightings.retain(|id, _| seen.contains(id));
        Ok(())
    }

    /// In a task of its own, so that a store that does not answer delays no deadline.
    fn follow_schedule(self: &Arc<Self>, cluster: Cluster) {
        let Some(every) = interval(&cluster) else { return };
        let mut memory = self.backups.memory();
        let schedule = memory.schedules.entry(cluster.id().clone()).or_default();
        if schedule.is_due(Timestamp::now()) {
            schedule.count_try();
            let this = self.clone();
            tokio::spawn(async move {
                log_failure("schedule a backup", this.back_up_if_due(&cluster, every).await)
            });
        }
    }

    async fn back_up_if_due(self: &Arc<Self>, cluster: &Cluster, every: Duration) -> Result<()> {
        let failed = |cause: String| {
            let message = format!("a scheduled backup is due, and will be tried again: {cause}");
            self.record(Event::new(EventKind::BackupFailed, message).in_cluster(cluster.name()))
        };
        if !self.backups.memory().schedules.get(cluster.id()).is_some_and(|schedule| schedule.vault_was_read)
        {
            let latest = match self.latest_in_vault(cluster).await {
                Ok(latest) => latest,
                Err(error) => return failed(format!("{:#}", error.into_anyhow())).await,
            };
            let mut memory = self.backups.memory();
            let schedule = memory.schedules.entry(cluster.id().clone()).or_default();
            schedule.vault_was_read = true;
            if let Some(latest) = latest.filter(|latest| Timestamp::now().since(*latest) < every) {
                schedule.note(latest);
                return Ok(());
            }
        }
        let mut edit = self.edit(cluster.id()).await?;
        if let Some(cause) = obstacle(&edit.cluster) {
            drop(edit);
            return failed(cause).await;
        }
        if edit.session.backup_tasks(cluster.id()).await?.is_empty() {
            edit.ask_for_backup(Occasion::Schedule).await?;
        }
        edit.commit().await
    }
}
