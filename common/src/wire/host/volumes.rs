//! Data volumes.

use serde::{Deserialize, Serialize};

use crate::text_type::word_enum;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// A path below `/dev`.
    pub device: String,
    pub mount: String,
    /// What a blank device is formatted with, and what any other must hold. Without it nothing is
    /// formatted, and the filesystem that is found is mounted.
    pub format: Option<Filesystem>,
    pub options: Vec<String>,
}

word_enum!(Filesystem, "filesystem", { Ext4 => "ext4", Xfs => "xfs", Btrfs => "btrfs" });
