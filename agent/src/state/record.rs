//! What the agent has done to this machine. Each fact is stored before the deed that rests on it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ids::{ClusterId, GrantId, Term, TurnId};
use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Running, Settings, Turn, TurnEnd};
use serde::{Deserialize, Serialize};

use crate::cloud::Placement;
use crate::system::network::Address;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// Distros whose data folder was found unused; `files` and `run` may have filled it since.
    pub claimed: BTreeSet<Distro>,
    /// Distros whose binary and services are muster's.
    pub owned: BTreeSet<Distro>,
    pub installed: Option<Installed>,
    pub life: Option<Life>,
    pub stood_down: Option<GrantId>,
    /// The coordinator has removed this node. The removal is complete once `life` is gone.
    pub removed: bool,
    /// It was stopped for being a copy of a live node, whose place in the cluster is not its own.
    pub cloned: bool,
    /// k3s ties a node's name to this for as long as its Node exists.
    pub node_password: Option<Secret>,
    /// Nothing from an earlier one runs here.
    pub term: Term,
    /// The latest restart by a turn.
    pub restarted: Option<TurnEnd>,
    /// The latest turn whose `upgrade.before` hook was begun, and whether `upgrade.after` was too.
    pub hooked: Option<(TurnId, bool)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub sha256: Sha256,
    pub path: String,
}

/// The distro's state on this machine, from its first file until it is set aside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Life {
    pub cluster: ClusterId,
    pub distro: Distro,
    pub role: Role,
    /// What it was founded under; absent if it set out to join.
    pub grant: Option<GrantId>,
    /// What its config joins through.
    pub server: Option<Endpoint>,
    /// What its config was last written from.
    pub basis: Option<Basis>,
    pub launched: Option<Launch>,
    pub joined: bool,
    pub was_ready: bool,
    /// Setting aside has begun, so the state is no longer whole and must not be started.
    pub ending: bool,
    /// The distro must be stopped before it runs on `basis`.
    #[serde(default)]
    pub restart_due: bool,
    /// At that stop, the kubelet's credentials go too.
    #[serde(default)]
    pub untie_due: bool,
    /// A worker that was in the cluster in an earlier term, and has kept its data.
    #[serde(default)]
    pub returning: bool,
    #[serde(default)]
    pub trial: Option<Trial>,
    /// What its kubelet is told of the cloud.
    #[serde(default)]
    pub placement: Option<Placement>,
}

/// A restart by a turn, from just before the stop until the node is ready or has given up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub turn: Turn,
    pub earlier: Basis,
    /// When the datastore was last written by the earlier binary, in nanoseconds.
    pub datastore_written: Option<u64>,
    /// The new binary's API has been ready.
    pub served: bool,
    /// Present once the node is going back.
    pub retreat: Option<Retreat>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Retreat {
    Failed(String),
    /// The spec no longer asks for what was being tried.
    Overtaken,
}

/// All that preparing yields. With it the distro can be run whatever becomes of a later assignment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Basis {
    pub settings: Settings,
    pub binary: Installed,
    pub address: Address,
    pub mounts: Vec<String>,
    #[serde(default)]
    pub running: Option<Running>,
    /// Absent if an earlier agent has written the service's environment.
    #[serde(default)]
    pub environment: Option<BTreeMap<String, Secret>>,
}

/// What the distro was last started with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    /// Names the settings and the binary.
    pub settings: Sha256,
    pub address: IpAddr,
    pub server: Option<Endpoint>,
}

impl Life {
    pub fn begin(assignment: &Assignment, grant: Option<GrantId>) -> Self {
        Self {
            cluster: assignment.cluster.clone(),
            distro: assignment.distro,
            role: assignment.role,
            grant,
            server: None,
            basis: None,
            launched: None,
            joined: false,
            was_ready: false,
            ending: false,
            restart_due: false,
            untie_due: false,
            returning: false,
            trial: None,
            placement: None,
        }
    }
}

impl Record {
    pub fn joined(&self) -> bool {
        self.life.as_ref().is_some_and(|life| life.joined && !life.ending)
    }

    /// What stays true of the machine when it enrolls as a new node.
    pub fn for_new_node(self) -> Self {
        Self { owned: self.owned, claimed: self.claimed, installed: self.installed, ..Self::default() }
    }
}
