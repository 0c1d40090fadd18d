//! Scripts that run around what the agent does.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// Once for each change of the `host` section: before it is applied, and when the node is ready with it.
    pub apply: Hook,
    /// In a node's turn to change its version: before the stop, and when it is ready again. A failure pauses the
    /// rollout. Each list is begun once per turn, so it may reboot the machine.
    pub upgrade: Hook,
    /// Around a snapshot, on the controller that takes it.
    pub backup: Hook,
    /// Around stopping the distro and setting its state aside. Each list has a minute, and a failure stops nothing.
    pub reset: Hook,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hook {
    /// Scripts for `/bin/sh -e` that run first.
    pub before: Vec<Secret>,
    /// Scripts for `/bin/sh -e` that run afterwards.
    pub after: Vec<Secret>,
}

impl Hooks {
    /// Each hook with its name.
    pub fn named(&self) -> [(&'static str, &Hook); 4] {
        [("apply", &self.apply), ("upgrade", &self.upgrade), ("backup", &self.backup), ("reset", &self.reset)]
    }
}
