//! What can be known of a backup without a key. Its serde form is how it is stored.

use anyhow::{Context, Result, ensure};
use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Role, Version};
use muster_common::ids::{BackupId, ClusterName, NodeName};
use muster_common::spec::Spec;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Artifact, DatastoreKind, Occasion};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Backup)]
pub struct Description {
    pub format: u32,
    pub id: BackupId,
    pub cluster: ClusterName,
    pub taken_at: Timestamp,
    pub occasion: Occasion,
    /// The controller that took it.
    pub node: NodeName,
    pub arch: Arch,
    /// The oldest that the controllers ran.
    pub version: Version,
    pub datastore: DatastoreKind,
    /// Absent with an external datastore.
    pub snapshot: Option<Snapshot>,
    /// The digest of the cluster's CA, which tells apart clusters that had the same name.
    pub authority: Sha256,
    /// Tells which master key it is encrypted under.
    pub key: Sha256,
}

/// Compressed, and before encryption.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub sha256: Sha256,
    pub size: u64,
}

impl From<Artifact> for Snapshot {
    fn from(Artifact { sha256, size }: Artifact) -> Self {
        Self { sha256, size }
    }
}

impl Description {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_slice(bytes).context("it is damaged")?;
        ensure!(
            format <= FORMAT,
            "it has format {format}, from a later muster; this one reads up to {FORMAT}"
        );
        serde_json::from_slice(bytes).context("it is damaged")
    }

    pub fn leaves_out(&self) -> &'static str {
        match self.datastore {
            DatastoreKind::External => {
                "the external datastore, and so every Kubernetes object, and the data in volumes"
            }
            _ => "the data in volumes",
        }
    }
}

pub fn datastore_of(spec: &Spec) -> DatastoreKind {
    if spec.external_datastore().is_some() {
        DatastoreKind::External
    } else if spec.pools.values().any(|pool| pool.role == Role::Single) {
        DatastoreKind::Sqlite
    } else {
        DatastoreKind::Etcd
    }
}
