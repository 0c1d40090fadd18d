//! A node's `host:` section once it is merged, with templates expanded and sources read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::mode::Mode;
use crate::secret::{Content, Secret};
use crate::text_type::word_enum;

/// Applied in this order: volumes, files, commands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Host {
    /// Sorted by mount point, so that a parent comes before what is mounted below it.
    pub volumes: Vec<Volume>,
    pub files: Vec<File>,
    /// Scripts for `/bin/sh -e`. Each runs once, and again when its text changes.
    pub run: Vec<Secret>,
    /// The environment of `run`: `MUSTER_NODE`, `MUSTER_POOL`, `MUSTER_CLUSTER` and `MUSTER_VAR_<NAME>`.
    pub run_environment: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Absolute, with no `.` or `..` in it.
    pub path: String,
    pub content: Content,
    pub mode: Mode,
    /// For parent folders that have to be created.
    pub dir_mode: Mode,
    /// A name or a number.
    pub owner: String,
    pub group: String,
    pub secret: bool,
}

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
