//! A node's `host:` section once it is merged, with templates expanded and sources read.
//!
//! A type here with a JSON Schema is also written in the spec as it stands.

mod accounts;
mod files;
mod network;
mod packages;
mod preflight;
mod scripts;
mod units;
mod volumes;

use std::collections::BTreeMap;

pub use accounts::*;
pub use files::*;
pub use network::*;
pub use packages::*;
pub use preflight::*;
use schemars::JsonSchema;
pub use scripts::*;
use serde::{Deserialize, Serialize};
pub use units::*;
pub use volumes::*;

use crate::secret::Secret;
use crate::span::Span;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Host {
    pub hostname: Option<String>,
    pub network: Vec<Interface>,
    pub packages: Vec<Package>,
    /// Sorted by mount point, so that a parent comes before what is mounted below it.
    pub volumes: Vec<Volume>,
    pub groups: Vec<Group>,
    pub users: Vec<User>,
    pub files: Vec<File>,
    pub links: Vec<Link>,
    pub modules: Vec<String>,
    pub sysctl: BTreeMap<String, String>,
    /// For the distro's service.
    pub environment: BTreeMap<String, Secret>,
    pub units: Vec<Unit>,
    /// Scripts for `/bin/sh -e`. Each runs once, and again when its text changes.
    pub run: Vec<Secret>,
    pub hooks: Hooks,
    /// The environment of scripts: `MUSTER_NODE`, `MUSTER_POOL`, `MUSTER_CLUSTER` and `MUSTER_VAR_<NAME>`.
    pub run_environment: BTreeMap<String, String>,
    pub timeouts: Timeouts,
    pub preflight: Preflight,
    pub bin_dir: Option<String>,
    pub drift_interval: Option<Span>,
}

impl Host {
    /// Whether `run` or a hook has this text.
    pub fn has_script(&self, script: &Secret) -> bool {
        let Hooks { apply, upgrade, backup, reset } = &self.hooks;
        let hooks = [apply, upgrade, backup, reset].into_iter().flat_map(|hook| [&hook.before, &hook.after]);
        hooks.chain([&self.run]).any(|scripts| scripts.contains(script))
    }
}

/// How long a step shows as waiting before it shows as failed. The agent keeps trying either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Timeouts {
    /// For another program to release the package manager's lock; `10m` by default.
    pub package_lock: Option<Span>,
    /// For a volume's device to appear; `10m` by default.
    pub device: Option<Span>,
    /// For an interface of `network` to appear; `10m` by default.
    pub interface: Option<Span>,
    /// For the coordinator to be in reach again after a change to `network`, which is otherwise undone;
    /// `90s` by default.
    pub network: Option<Span>,
}

impl Timeouts {
    pub const USUAL: Span = Span(std::time::Duration::from_secs(600));
}
