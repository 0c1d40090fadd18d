//! Which clusters have been announced as ready, so that a restart does not announce them again.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_common::ids::ClusterName;
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use super::{Session, json};

/// With the spec that it is ready with, since a change may be carried out between two looks.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadyCluster {
    pub name: ClusterName,
    pub created_at: Timestamp,
    pub spec_revision: u64,
}

/// Clusters that are looked at together.
#[derive(Clone, Copy)]
pub enum ClusterGroup {
    WithAgents,
    Talos,
}

impl ClusterGroup {
    fn setting(self) -> &'static str {
        match self {
            Self::WithAgents => "ready clusters",
            Self::Talos => "ready talos clusters",
        }
    }
}

impl Session<'_> {
    /// `None` before the first look.
    pub async fn ready_clusters(&mut self, group: ClusterGroup) -> Result<Option<BTreeSet<ReadyCluster>>> {
        self.document(query("SELECT value FROM settings WHERE name = $1").bind(group.setting())).await
    }

    pub async fn set_ready_clusters(
        &mut self,
        group: ClusterGroup,
        ready: &BTreeSet<ReadyCluster>,
    ) -> Result<()> {
        self.set_setting(group.setting(), json(ready)?).await
    }
}
