//! What is deployed on the cluster, and how far that has come.

use serde::{Deserialize, Serialize};

use crate::secret::Secret;

/// Given to one serving controller at a time, so that no two apply different revisions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Addons {
    /// Of the spec that they come from; 0 for a node that is not to see to them.
    pub revision: u64,
    /// In the order to apply them.
    pub objects: Vec<Object>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    /// What messages call it.
    pub title: String,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// JSON, kept as text because a tree of it would take several times the memory.
    pub body: Secret,
    /// What an error about it must not quote.
    #[serde(default)]
    pub hidden: Vec<Secret>,
    /// Present if it stands for one of the spec's `charts`.
    pub chart: Option<ChartTurn>,
}

/// Whether objects of this kind stay when they leave the spec, since data would go with them.
pub fn holds_data(kind: &str) -> bool {
    let volumes = ["PersistentVolumeClaim", "PersistentVolume", "VolumeSnapshot", "VolumeSnapshotContent"];
    volumes.contains(&kind) || ["Namespace", "CustomResourceDefinition", "Node"].contains(&kind)
}

impl Object {
    /// What makes it the same object in another spec: its group, kind, namespace and name.
    pub fn identity(&self) -> [&str; 4] {
        let group = self.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        [group, &self.kind, self.namespace.as_deref().unwrap_or("default"), &self.name]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChartTurn {
    /// Pods cannot run without it.
    Bootstrap,
    /// It waits until every bootstrap chart is installed.
    Ordinary,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AddonReport {
    pub revision: u64,
    /// How many objects are not in place.
    pub left: u32,
    /// The first of those, failures before waits.
    pub unfinished: Vec<UnfinishedAddon>,
}

impl AddonReport {
    pub const MOST_LISTED: usize = 20;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct UnfinishedAddon {
    /// A chart, or an object with its file and line.
    pub name: String,
    /// False while it is only waiting. Either way it is tried again.
    pub failed: bool,
    pub reason: String,
}
