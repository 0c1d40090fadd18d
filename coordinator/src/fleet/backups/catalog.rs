//! Listing, checking, deleting and pruning the backups in the vault.

use muster_common::distro::Version;
use muster_common::ids::{BackupId, ClusterName};
use muster_common::text::printable;
use muster_common::wire::Occasion;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{failure_of, store_trouble, upload_of};
use crate::backups::Description;
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::{Event, EventKind};

/// How far back the cause of a failure is looked for.
const RECENT_EVENTS: u32 = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BackupList {
    /// The folder or bucket.
    pub store: String,
    /// Oldest first.
    pub backups: Vec<Description>,
    /// Why each of the others cannot be listed.
    pub unreadable: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", tag = "state")]
pub enum BackupProgress {
    Underway { id: BackupId },
    Stored { backup: Box<Description> },
    Failed { cause: String },
}

impl Coordinator {
    pub async fn list_backups(&self, cluster: Option<&str>) -> Result<BackupList> {
        let name = cluster.map(str::parse::<ClusterName>).transpose().map_err(Error::bad_request)?;
        let vault = &self.equipment.vault;
        let (backups, unreadable) = vault.list(name.as_ref()).await.map_err(store_trouble)?;
        if let Some(name) = cluster.filter(|_| backups.is_empty() && unreadable.is_empty()) {
            // An empty list would hide a misspelling.
            self.cluster_named(name).await?;
        }
        Ok(BackupList { store: vault.location(), backups, unreadable })
    }

    pub async fn backup_progress(&self, name: &str, id: &BackupId) -> Result<BackupProgress> {
        let cluster = self.cluster_named(name).await?;
        let tasks = self.store().read().await?.backup_tasks(cluster.id()).await?;
        let asked = tasks.iter().any(|stored| stored.as_backup().is_some_and(|task| task.backup == *id));
        if asked || self.store().is_leased(upload_of(id)).await? {
            return Ok(BackupProgress::Underway { id: id.clone() });
        }
        let events = self.store().read().await?.events(Some(name), RECENT_EVENTS).await?;
        if let Some(cause) = events.iter().find_map(|event| event.message.strip_prefix(&failure_of(id))) {
            return Ok(BackupProgress::Failed { cause: cause.to_owned() });
        }
        let stored = self.equipment.vault.description(cluster.name(), id).await.map_err(store_trouble)?;
        Ok(BackupProgress::Stored { backup: stored.ok_or_else(|| no_such_backup(id.as_str()))?.into() })
    }

    async fn locate_backup(&self, id: &str) -> Result<(ClusterName, BackupId)> {
        let names = self.equipment.vault.names(None).await.map_err(store_trouble)?;
        names.into_iter().find(|(_, found)| found.as_str() == id).ok_or_else(|| no_such_backup(id))
    }

    pub(super) async fn backup_called(&self, id: &str) -> Result<Description> {
        let (cluster, id) = self.locate_backup(id).await?;
        let found = self.equipment.vault.description(&cluster, &id).await.map_err(store_trouble)?;
        found.ok_or_else(|| no_such_backup(id.as_str()))
    }

    pub async fn verify_backup(&self, id: &str) -> Result<Description> {
        let description = self.backup_called(id).await?;
        match self.equipment.vault.verify(&description).await {
            Ok(_) => Ok(description),
            Err(error) => Err(Error::conflict(format!("backup {id} cannot be restored: {error:#}"))),
        }
    }

    pub async fn delete_backup(&self, id: &str, operator: &str) -> Result<()> {
        let (cluster, id) = self.locate_backup(id).await?;
        if self.delete_unless_restoring(&cluster, &id, &format!("by {operator}")).await? {
            return Ok(());
        }
        Err(Error::conflict(format!("{cluster} is being restored from backup {id}")))
    }

    async fn delete_unless_restoring(&self, name: &ClusterName, id: &BackupId, why: &str) -> Result<bool> {
        let _alone = self.lease_backups(name).await?;
        let cluster = self.store().read().await?.cluster_named(name.as_str()).await?;
        if cluster.is_some_and(|cluster| cluster.state.control.restoring() == Some(id)) {
            return Ok(false);
        }
        self.equipment.vault.delete(name, id).await.map_err(store_trouble)?;
        self.record(
            Event::new(EventKind::BackupDeleted, format!("backup {id} deleted {why}")).in_cluster(name),
        )
        .await?;
        Ok(true)
    }

    /// `newest` has just been read back whole, and stays whatever the clock says. So do the backups of an
    /// earlier cluster of the same name, and of another coordinator, and the way back from `version`.
    pub(super) async fn prune_backups(
        &self,
        newest: &Description,
        keep: usize,
        version: &Version,
    ) -> Result<()> {
        let (mut all, _) = self.equipment.vault.list(Some(&newest.cluster)).await.map_err(store_trouble)?;
        all.retain(|other| other.authority == newest.authority && self.equipment.vault.can_open(other));
        let earlier = || all.iter().rev().filter(|backup| backup.version.numbers() < version.numbers());
        // The latest may be from halfway through the upgrade, so the one from before it stays too.
        let ways_back = [earlier().next(), earlier().find(|backup| backup.occasion == Occasion::Rollout)];
        let surplus = all.iter().rev().filter(|other| other.id != newest.id).skip(keep.saturating_sub(1));
        for old in surplus.filter(|old| !ways_back.contains(&Some(*old))) {
            self.delete_unless_restoring(&old.cluster, &old.id, &format!("to keep the latest {keep}"))
                .await?;
        }
        Ok(())
    }
}

fn no_such_backup(id: &str) -> Error {
    Error::not_found(format!(
        "there is no backup `{}`; `muster backup list` shows their ids",
        printable(id, 80)
    ))
}
