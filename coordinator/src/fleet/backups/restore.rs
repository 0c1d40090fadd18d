//! Checking all that a restore needs, beginning it, and giving its founder the snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use muster_common::ids::{BackupId, ClusterName, NodeName, PoolName};
use muster_common::spec::Blueprint;
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Artifact, Object, Restore, holds_data};
use serde::{Deserialize, Serialize};
use tokio_util::io::SyncIoBridge;
use utoipa::ToSchema;

use super::{authority_of, store_trouble};
use crate::backups::{Description, Reader, Snapshot, datastore_of};
use crate::error::{Error, Result};
use crate::fleet::edit::Edit;
use crate::fleet::{Coordinator, change_rules, log_failure};
use crate::store::{Cluster, Definition, Node};

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RestoreRequest {
    /// The backup's id; by default the cluster's latest.
    pub backup: Option<String>,
    /// Check everything and change nothing.
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestorePlan {
    pub backup: Description,
    /// The coordinator has no such cluster, and makes it from the backup's spec.
    pub creates_cluster: bool,
    /// They set their state aside, and may serve again.
    pub live_controllers: Vec<NodeName>,
    /// They are removed, and must be off.
    pub silent_controllers: Vec<NodeName>,
    pub controller_pools: Vec<PoolName>,
    /// The backup's spec has them and the present one does not, so they are removed once they are back.
    #[serde(default)]
    pub dropped_addons: Vec<String>,
}

fn refuse(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::conflict(format!("{name} cannot be restored, and nothing was changed: {cause}"))
}

/// Why this cluster cannot take the backup.
fn mismatches(cluster: &Cluster, backup: &Description) -> Result<Vec<String>> {
    let mut found: Vec<_> = cluster.hold().into_iter().collect();
    let (distro, datastore) = (cluster.spec().distro, datastore_of(cluster.spec()));
    if backup.version.distro() != distro {
        found.push(format!("the backup is of {}, and the cluster runs {distro}", backup.version.distro()));
    }
    if backup.datastore != datastore {
        found.push(format!(
            "the backup's datastore is {}, and the cluster's is {datastore}",
            backup.datastore
        ));
    }
    if backup.authority != authority_of(&cluster.definition)? {
        found.push(format!(
            "the backup is of an earlier cluster of this name, with other CAs and tokens; after `muster delete {}` \
             a restore brings that one back",
            cluster.name()
        ));
    }
    Ok(found)
}

fn dropped_addons(then: &Blueprint, now: &Blueprint) -> Vec<String> {
    let (Ok(then), Ok(now)) = (then.addons(), now.addons()) else { return Vec::new() };
    let wanted: BTreeSet<_> = now.iter().map(Object::identity).collect();
    let dropped =
        then.iter().filter(|object| !wanted.contains(&object.identity()) && !holds_data(&object.kind));
    dropped.map(|object| printable(&object.title, 200)).collect()
}

impl Coordinator {
    pub async fn restore_cluster(
        self: &Arc<Self>,
        name: &str,
        request: &RestoreRequest,
        operator: &str,
    ) -> Result<RestorePlan> {
        let cluster_name: ClusterName = name.parse().map_err(Error::bad_request)?;
        let _not_deleted = self.lease_backups(&cluster_name).await?;
        let existing = self.store().read().await?.cluster_named(name).await?;
        let backup = self.choose_backup(&cluster_name, request.backup.as_deref()).await?;
        let definition = self.check_restore(&backup, existing.as_ref(), operator).await?;
        let plan = self.plan_restore(backup, existing.as_ref(), &definition.blueprint).await?;
        if request.dry_run {
            return Ok(plan);
        }

        let mut edit = match existing {
            Some(cluster) => self.edit(cluster.id()).await?,
            None => {
                let mut session = self.store().write().await?;
                let created = session.create_cluster(definition, Timestamp::now()).await?;
                Edit::new(self, session, created.ok_or_else(|| refuse(name, "someone has just created it"))?)
            }
        };
        if let Some(cause) = mismatches(&edit.cluster, &plan.backup)?.pop() {
            return Err(refuse(name, cause));
        }
        for task in edit.withdraw_backups(|_| true).await? {
            edit.note_failed_backup(&task.backup, "a restore has begun");
        }
        edit.begin_restore(plan.backup.id.clone(), plan.backup.version.clone(), operator).await?;
        self.backups.memory().restoring.insert(edit.cluster.id().clone(), plan.backup.clone());
        edit.commit().await?;
        Ok(plan)
    }

    async fn choose_backup(&self, name: &ClusterName, id: Option<&str>) -> Result<Description> {
        if let Some(id) = id {
            let backup = self.backup_called(id).await?;
            if backup.cluster != *name {
                return Err(refuse(name.as_str(), format!("backup {id} is of cluster {}", backup.cluster)));
            }
            return Ok(backup);
        }
        let mut list = self.list_backups(Some(name.as_str())).await?;
        if let Some(cause) = list.unreadable.first() {
            let cause = format!("{cause}; as that may be the latest backup, name one with --from");
            return Err(refuse(name.as_str(), cause));
        }
        list.backups.pop().ok_or_else(|| refuse(name.as_str(), format!("{} has no backup of it", list.store)))
    }

    /// Names all that is missing at once. Returns the backup's definition.
    async fn check_restore(
        &self,
        backup: &Description,
        existing: Option<&Cluster>,
        operator: &str,
    ) -> Result<Definition> {
        let mut lacks = existing.map(|cluster| mismatches(cluster, backup)).transpose()?.unwrap_or_default();
        let definition = match self.equipment.vault.verify(backup).await {
            Ok(contents) => Some(contents.definition),
            Err(error) => {
                lacks.push(format!("backup {}: {error:#}", backup.id));
                None
            }
        };
        if let Some(definition) = &definition {
            let spec = existing.map_or(&definition.blueprint.spec, Cluster::spec);
            let clusters = self.store().read().await?.clusters().await?;
            lacks.extend(change_rules::check_own_datastore(spec, &clusters).err());
            let uploaded = spec.remotes().into_iter().filter(|remote| remote.url.is_none());
            for sha256 in
                uploaded.map(|remote| remote.sha256).filter(|sha256| !self.equipment.artifacts.has(*sha256))
            {
                lacks.push(format!(
                    "the coordinator lacks an archive of `images`; PUT it to /api/v1/files/{sha256}"
                ));
            }
            if let Err(error) = self.obtain_binary(backup, operator).await {
                let Description { version, arch, .. } = backup;
                lacks.push(format!(
                    "the coordinator cannot get {version} for {arch}: {error:#}; run `muster artifact add {} {version} \
                     FILE --arch {arch}`",
                    version.distro()
                ));
            }
        }
        definition.filter(|_| lacks.is_empty()).ok_or_else(|| {
            refuse(
                backup.cluster.as_str(),
                lacks.iter().map(|lack| format!("\n- {lack}")).collect::<String>(),
            )
        })
    }

    async fn obtain_binary(&self, backup: &Description, operator: &str) -> anyhow::Result<()> {
        let (Description { version, arch, .. }, shelf) = (backup, &self.equipment.artifacts);
        if self.shelved(version, *arch).await?.is_some() {
            return Ok(());
        }
        let incoming =
            self.equipment.upstream.download(version, *arch, shelf).await.map_err(|error| error.cause)?;
        self.add_binary(version, *arch, incoming, operator).await.map(drop).map_err(Error::into_anyhow)
    }

    async fn plan_restore(
        &self,
        backup: Description,
        existing: Option<&Cluster>,
        backed_up: &Blueprint,
    ) -> Result<RestorePlan> {
        let blueprint = existing.map_or(backed_up, Cluster::blueprint);
        let mut controllers = Vec::new();
        if let Some(cluster) = existing {
            controllers = self.store().read().await?.nodes(cluster.id()).await?;
            controllers.retain(|node| cluster.state.control.knows(&node.id));
        }
        let names =
            |silent| controllers.iter().filter(|n| n.offline == silent).map(|n| n.name.clone()).collect();
        let pools = blueprint.spec.pools.iter().filter(|(_, pool)| pool.role.is_controller());
        Ok(RestorePlan {
            backup,
            creates_cluster: existing.is_none(),
            live_controllers: names(false),
            silent_controllers: names(true),
            controller_pools: pools.map(|(name, _)| name.clone()).collect(),
            dropped_addons: dropped_addons(backed_up, blueprint),
        })
    }

    async fn backup_in_force(&self, cluster: &Cluster, id: &BackupId) -> Result<Description> {
        let known = self.backups.memory().restoring.get(cluster.id()).cloned();
        if let Some(known) = known.filter(|known| known.id == *id) {
            return Ok(known);
        }
        let vault = &self.equipment.vault;
        let read = async {
            let found = vault.description(cluster.name(), id).await?;
            vault
                .contents(&found.with_context(|| format!("backup {id} is gone from {}", vault.location()))?)
                .await
        };
        let description = read.await.map_err(store_trouble)?.description;
        self.backups.memory().restoring.insert(cluster.id().clone(), description.clone());
        Ok(description)
    }

    /// What the one founder of a restore is told.
    pub(in crate::fleet) async fn restore_order(
        &self,
        cluster: &Cluster,
        backup: &BackupId,
    ) -> Result<Restore> {
        let snapshot = self.backup_in_force(cluster, backup).await?.snapshot;
        let snapshot = snapshot.map(|Snapshot { sha256, size }| Artifact { sha256, size });
        Ok(Restore { backup: backup.clone(), snapshot })
    }

    /// The snapshot in clear, and its size. If it cannot be read, it ends short of that.
    pub async fn send_snapshot(self: &Arc<Self>, node: &Node, id: &BackupId) -> Result<(Reader, u64)> {
        let unassigned = || Error::not_found("this node is to restore no such backup");
        let cluster = self.store().read().await?.cluster(&node.cluster).await?.ok_or_else(unassigned)?;
        let control = &cluster.state.control;
        if !control.knows(&node.id) || control.restoring() != Some(id) {
            return Err(unassigned());
        }
        let backup = self.backup_in_force(&cluster, id).await?;
        let size = backup.snapshot.ok_or_else(unassigned)?.size;
        let (this, (reader, writer)) = (self.clone(), tokio::io::duplex(256 << 10));
        tokio::spawn(async move {
            let sent = this.equipment.vault.copy_snapshot(&backup, SyncIoBridge::new(writer)).await;
            log_failure("send a snapshot", sent.map_err(Into::into));
        });
        Ok((Box::new(reader), size))
    }
}
