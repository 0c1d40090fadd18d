//! Making a backup of the snapshot that a controller sends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use muster_common::distro::Version;
use muster_common::ids::BackupId;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{BackupTask, DatastoreKind};

use super::{authority_of, store_trouble, upload_of};
use crate::backups::{Contents, Description, FORMAT, Reader, datastore_of};
use crate::error::{Error, Result};
use crate::fleet::{Coordinator, log_failure};
use crate::store::{Cluster, Definition, EventKind, Node, Notice};

/// Enough for the lease of an upload that has just ended to be given back.
const HANDOVER: Duration = Duration::from_secs(1);

impl Coordinator {
    /// Safe to repeat for as long as the task exists.
    pub async fn receive_snapshot(
        self: &Arc<Self>,
        node: &Node,
        id: &BackupId,
        mut snapshot: Reader,
    ) -> Result<()> {
        let unasked = || Error::not_found("no such backup is asked of this node");
        let cluster = self.store().read().await?.cluster(&node.cluster).await?;
        let cluster =
            cluster.filter(|cluster| cluster.state.control.is_member(&node.id)).ok_or_else(unasked)?;
        let tasks = self.store().read().await?.backup_tasks(cluster.id()).await?;
        let task = tasks.iter().filter_map(|stored| stored.as_backup()).find(|task| task.backup == *id);
        let task = task.ok_or_else(unasked)?;
        let lease = self.store().lease(upload_of(id), HANDOVER).await?;
        let _receiving = lease.ok_or_else(|| Error::conflict("this backup is being received already"))?;

        let vault = &self.equipment.vault;
        let earlier = vault.description(cluster.name(), id).await;
        if !matches!(earlier, Ok(None)) {
            // An agent that is still sending would see a broken connection, and not the answer.
            let _ = tokio::io::copy(&mut snapshot, &mut tokio::io::sink()).await;
        }
        let description = match earlier.map_err(store_trouble)? {
            Some(stored_before_a_crash) => stored_before_a_crash,
            None => {
                let description = self.describe_backup(&cluster, node, task).await?;
                let stored = self.store_backup(&cluster, description, snapshot).await;
                if stored.is_err() {
                    log_failure(
                        "clear a backup away",
                        vault.delete(cluster.name(), id).await.map_err(Into::into),
                    );
                }
                stored.map_err(store_trouble)?
            }
        };

        self.note_backup(cluster.id(), description.taken_at);
        let mut edit = self.edit(cluster.id()).await?;
        edit.session.notify(Notice::BackupTaken(cluster.id().clone(), description.taken_at));
        let Description { occasion, version, .. } = &description;
        let message = format!("backup {id} ({occasion}) of {version} is stored in {}", vault.location());
        edit.event(EventKind::BackupTaken, Some(&node.name), message);
        edit.end_backup(id, Ok(())).await?;
        let keep = edit.cluster.hold().is_none().then(|| edit.cluster.spec().backup.kept());
        let wanted = edit.cluster.blueprint().version.clone();
        edit.commit().await?;
        if let Some(keep) = keep {
            log_failure("prune backups", self.prune_backups(&description, keep, &wanted).await);
        }
        Ok(())
    }

    /// All but the snapshot.
    async fn describe_backup(
        &self,
        cluster: &Cluster,
        node: &Node,
        task: &BackupTask,
    ) -> Result<Description> {
        let nodes = self.store().read().await?.nodes(cluster.id()).await?;
        let members = nodes.iter().filter(|node| cluster.state.control.is_member(&node.id));
        let running =
            members.filter_map(|node| Some(&node.report.as_ref()?.standing.running.as_ref()?.version));
        Ok(Description {
            format: FORMAT,
            id: task.backup.clone(),
            cluster: cluster.name().clone(),
            taken_at: Timestamp::now(),
            occasion: task.occasion,
            node: node.name.clone(),
            arch: node.facts.arch,
            version: running
                .min_by_key(|version| age_of(version))
                .unwrap_or(&cluster.blueprint().version)
                .clone(),
            datastore: datastore_of(cluster.spec()),
            snapshot: None,
            authority: authority_of(&cluster.definition)?,
            key: self.equipment.vault.key_digest(),
        })
    }

    async fn store_backup(
        &self,
        cluster: &Cluster,
        mut description: Description,
        snapshot: Reader,
    ) -> anyhow::Result<Description> {
        let vault = &self.equipment.vault;
        if description.datastore != DatastoreKind::External {
            let snapshot = vault.put_snapshot(cluster.name(), &description.id, snapshot).await?;
            ensure!(snapshot.size > 0, "the snapshot is empty");
            description.snapshot = Some(snapshot.into());
        }
        let contents = Contents { description, definition: Definition::clone(&cluster.definition) };
        vault.complete(&contents).await?;
        Ok(contents.description)
    }
}

/// Orders releases by the numbers in them, and a candidate before its release.
fn age_of(version: &Version) -> (Vec<u32>, bool, Vec<u32>) {
    let numbers = |text: &str| text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
    let (kubernetes, rest) = version.as_str().split_at(version.as_str().find(['-', '+']).unwrap_or(0));
    (numbers(kubernetes), rest.starts_with('+'), numbers(rest))
}
