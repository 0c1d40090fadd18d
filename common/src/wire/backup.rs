//! Taking a snapshot of a cluster's datastore, and starting from one.

use serde::{Deserialize, Serialize};

use crate::ids::BackupId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupTask {
    pub backup: BackupId,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub backup: BackupId,
}
