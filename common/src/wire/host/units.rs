//! Services of the host's init system.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unit {
    /// A service, with or without `.service`, or another systemd unit such as `fstrim.timer`.
    pub name: String,
    /// `true` starts it now and at boot; `false` stops it and takes it out of the boot. By default both
    /// stay as they are.
    pub enabled: Option<bool>,
    /// `true` stops it and lets nothing start it; `false` lifts a mask. Under OpenRC, `true` means
    /// `enabled: false`. By default a mask stays as it is.
    pub masked: Option<bool>,
    /// A whole systemd unit or, if it begins with `#!`, an OpenRC init script. Every user of the node can
    /// read it. A running service is restarted when it changes.
    pub content: Option<Secret>,
    /// The init script for nodes that run OpenRC, where `content` is the unit for those that run systemd.
    pub init_script: Option<Secret>,
    /// systemd drop-ins, from file name to text. A running service is restarted when they change. OpenRC
    /// has none, and passes over them.
    #[serde(default)]
    pub drop_ins: BTreeMap<String, Secret>,
    /// Passes over a node that has no such unit. By default, enabling a missing unit is an error.
    #[serde(default)]
    pub optional: bool,
}

impl Unit {
    /// The name without `.service`.
    pub fn short_name(&self) -> &str {
        self.name.strip_suffix(".service").unwrap_or(&self.name)
    }

    /// Whether it is the agent's or the distro's, which only the agent may start, stop or replace.
    pub fn is_musters(&self) -> bool {
        ["muster-agent", "k3s", "k3s-agent", "k0scontroller", "k0sworker"].contains(&self.short_name())
    }

    /// Whether it is such as `getty@.service`, of which only instances can run.
    pub fn is_template(&self) -> bool {
        self.name.contains("@.") || self.name.ends_with('@')
    }

    /// Whether it should be running, if the spec says.
    pub fn should_run(&self) -> Option<bool> {
        if self.masked == Some(true) { Some(false) } else { self.enabled }
    }
}
