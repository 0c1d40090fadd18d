//! The spec of a Talos cluster. Talos runs no agent, so it shares only its head with the others.

mod check;
mod machine_config;
mod ports;

use std::collections::BTreeMap;

pub use machine_config::{ClusterIdentity, MachineConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::Gatherer;
use super::{ApiVersion, ExtraPorts, Kind, ReadSource, Reading, Setting, SourceMap, read_document, yaml};
use crate::distro::{Distro, Role};
use crate::endpoint::Endpoint;
use crate::ids::{ClusterName, PoolName};
use crate::secret::Secret;
use crate::text_type::word_enum;

word_enum!(
    /// What a spec's `distro` can be. Agents know only [`Distro`].
    AnyDistro, "distro", { K3s => "k3s", K0s => "k0s", Talos => "talos" }
);

impl From<Distro> for AnyDistro {
    fn from(distro: Distro) -> Self {
        match distro {
            Distro::K3s => Self::K3s,
            Distro::K0s => Self::K0s,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TalosSpec {
    pub api_version: ApiVersion,
    pub kind: Kind,
    pub name: ClusterName,
    pub distro: AnyDistro,
    pub endpoint: Option<Endpoint>,
    /// Only for [Talos](spec.md#talos): `false` hands out each machine config as it is written.
    #[serde(default = "by_default")]
    pub rewrite_endpoint: bool,
    #[serde(default)]
    pub ports: ExtraPorts,
    pub pools: BTreeMap<PoolName, TalosPool>,
}

fn by_default() -> bool {
    true
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TalosPool {
    pub role: Role,
    pub count: Option<u32>,
    /// Only for [Talos](spec.md#talos), which requires it: a file from `talosctl gen config`, relative to the spec.
    pub machine_config: String,
    /// Only for [Talos](spec.md#talos): names or addresses of machines that are known beforehand. Each holds a seat.
    #[serde(default)]
    pub addresses: Vec<Endpoint>,
}

impl TalosPool {
    /// No pool is open, since a seat gives away the cluster's secrets.
    pub fn seats(&self) -> u32 {
        self.count.unwrap_or(1)
    }
}

impl TalosSpec {
    pub fn controller_seats(&self) -> u32 {
        let controllers = self.pools.values().filter(|pool| pool.role.is_controller());
        controllers.fold(0, |seats, pool| seats.saturating_add(pool.seats()))
    }
}

/// A checked spec with each pool's machine config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TalosBlueprint {
    pub spec: TalosSpec,
    pub configs: BTreeMap<PoolName, Secret>,
}

impl TalosBlueprint {
    pub fn config(&self, pool: &PoolName) -> Option<MachineConfig> {
        MachineConfig::read(self.configs.get(pool)?.expose().as_bytes()).ok()
    }

    /// That of a control plane, which decides for the whole cluster.
    pub fn control_config(&self) -> Option<MachineConfig> {
        self.config(self.spec.pools.iter().find(|(_, pool)| pool.role.is_controller())?.0)
    }
}

/// Reads and checks a spec, unless it is for another distro.
pub fn read(
    bytes: &[u8],
    settings: &[Setting],
    source: ReadSource<'_>,
) -> Option<(Reading<TalosBlueprint>, SourceMap)> {
    let written = yaml::parse(bytes).ok()?;
    let root = yaml::with_settings(&written, settings, &Problems::new(&written));
    let distro = root.find(&Path::of("distro"))?.text_at(&[])?.parse::<AnyDistro>();
    if distro.as_ref().is_ok_and(|distro| *distro != AnyDistro::Talos) {
        return None;
    }
    let mut gatherer = Gatherer::new(source);
    let reading = read_document(bytes, &mut |root, problems| {
        let root = &yaml::with_settings(root, settings, problems);
        // Only this reader knows all the choices.
        distro.as_ref().inspect_err(|cause| problems.error(&Path::of("distro"), cause)).ok()?;
        check::refuse_foreign_fields(root, problems)?;
        let spec = yaml::decode::<TalosSpec>(root, problems)?;
        let configs = check::check(&spec, &mut gatherer, problems);
        Some(TalosBlueprint { spec, configs })
    });
    Some((reading, gatherer.sources))
}
