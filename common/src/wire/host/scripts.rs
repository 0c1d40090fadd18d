//! Scripts that run around what the agent does.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// Around a change to the host.
    pub apply: Hook,
    /// Around an upgrade of the distro.
    pub upgrade: Hook,
    /// Around a backup.
    pub backup: Hook,
    /// Around stopping the distro and setting its state aside.
    pub reset: Hook,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hook {
    /// Scripts for `/bin/sh -e` that run first.
    pub before: Vec<Secret>,
    /// Scripts that run afterwards.
    pub after: Vec<Secret>,
}
