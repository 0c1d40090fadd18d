//! Taking a snapshot of a cluster's datastore, and starting from one.
//!
//! A snapshot is etcd's own snapshot file, or SQLite's database with its log, in a gzipped tar archive.

use serde::{Deserialize, Serialize};

use super::Artifact;
use crate::ids::BackupId;
use crate::text_type::word_enum;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupTask {
    pub backup: BackupId,
    pub occasion: Occasion,
}

word_enum!(Occasion, "occasion", { Request => "request", Schedule => "schedule", Rollout => "rollout" });

word_enum!(DatastoreKind, "datastore", { Etcd => "etcd", Sqlite => "sqlite", External => "external" });

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub backup: BackupId,
    /// Absent with an external datastore.
    pub snapshot: Option<Artifact>,
}

impl BackupId {
    /// For controllers. `PUT` the snapshot of a [`BackupTask`], empty with an external datastore: 204 once the
    /// backup is stored. `GET` that of a [`Restore`].
    pub fn snapshot_route(&self) -> String {
        format!("{SNAPSHOTS_ROUTE}/{self}")
    }
}

pub const SNAPSHOTS_ROUTE: &str = "/agent/v1/snapshots";
