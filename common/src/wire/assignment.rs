//! What the coordinator tells one node to be.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Addons, BackupTask, Host, Labeling, Proxy, Registry, Remote, Upkeep};
use crate::digest::Sha256;
use crate::distro::{Distro, Role, Version};
use crate::endpoint::Endpoint;
use crate::ids::{ClusterId, GrantId, NodeName, TaskId};
use crate::ports::Traffic;
use crate::secret::Secret;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// An agent never goes back to a lower generation.
    pub generation: Generation,
    /// Names the assignment's content, for the next request's `have`.
    pub tag: Sha256,
    pub assignment: Assignment,
}

/// Ordered by epoch, then number. A coordinator restored from a backup starts a new epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Generation {
    pub epoch: u64,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    pub cluster: ClusterId,
    pub name: NodeName,
    pub role: Role,
    pub distro: Distro,
    pub version: Version,
    pub binary: Pending<Artifact>,
    /// Awaited while a template in it lacks a value.
    pub setup: Pending<Setup>,
    pub credentials: Credentials,
    pub order: Order,
    /// Only ever given to a controller that serves. Each is safe to repeat.
    #[serde(default)]
    pub tasks: Vec<Task>,
    #[serde(default)]
    pub upkeep: Upkeep,
}

/// A part of an assignment that the coordinator may not have yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pending<T> {
    Ready(T),
    Awaited(Reason),
}

impl<T> Pending<T> {
    pub fn ready(&self) -> Option<&T> {
        match self {
            Self::Ready(value) => Some(value),
            Self::Awaited(_) => None,
        }
    }
}

/// Why a node is not further along, for a person.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    pub cause: String,
    /// What to do; absent while waiting is all there is to do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Reason {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: None }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub sha256: Sha256,
    pub size: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub host: Host,
    pub settings: Settings,
    /// Empty but for the controller that is given the tasks.
    #[serde(default)]
    pub addons: Addons,
    /// What pre-flight checks ports and firewalls against.
    #[serde(default)]
    pub traffic: Traffic,
    /// Archives for the distro's image folder.
    #[serde(default)]
    pub images: Vec<Remote>,
    /// The node prepares, but does not say so and never starts.
    #[serde(default)]
    pub disabled: bool,
}

impl Setup {
    /// The files that the node fetches by their digest.
    pub fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.host.files.iter().filter_map(|file| file.remote.as_ref()).chain(&self.images)
    }
}

/// All that the distro's own configuration is made from, but for credentials and the order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// The API's name for clients and workers. Without a port, it is on `api_port`.
    pub endpoint: Option<Endpoint>,
    /// The port that every controller's API listens on.
    pub api_port: u16,
    pub node_ip: NodeIp,
    pub external_ip: Option<IpAddr>,
    /// Only those that a kubelet may give itself; the rest arrive as a [`Work::Label`].
    pub labels: BTreeMap<String, String>,
    /// `key[=value]:Effect`.
    pub taints: Vec<String>,
    /// k3s `config.yaml` keys or a k0s ClusterConfig's `spec`, holding only what this role takes and
    /// no key that the agent sets. Lists of names and arguments (`tls-san`, `kubelet-arg`, `api.sans`)
    /// and `storage.etcd.extraArgs` may be there, and the agent adds to them.
    pub config: Map<String, Value>,
    /// Each is one argument, `--name` or `--name=value`. k0s's `--kubelet-extra-args` may be among
    /// them, and the agent adds to it.
    pub flags: Vec<String>,
    /// By host name.
    pub registries: BTreeMap<String, Registry>,
    /// A cloud controller, and not the distro, initializes the Node.
    pub external_cloud_provider: bool,
    /// For a k0s controller: the URLs of the charts' repositories, by the names that the charts use.
    pub helm_repositories: BTreeMap<String, String>,
    /// With the cluster's own names and ranges among the exclusions.
    pub proxy: Option<Proxy>,
}

/// How a node finds the address that the cluster knows it by.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeIp {
    #[default]
    DefaultRoute,
    Cidr(IpNet),
    Interface(String),
    Address(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// PEM, byte for byte what controllers hold as k0s's `ca.crt` or k3s's `server-ca.crt`.
    pub server_ca: String,
    /// k0s: a bootstrap token, `<id>.<secret>`. k3s: the agent password.
    pub worker_token: Secret,
    /// Absent for workers.
    pub controller: Option<ControllerCredentials>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerCredentials {
    /// k0s: a bootstrap token, `<id>.<secret>`. k3s: the server password.
    pub token: Secret,
    /// PEM files by their path below the distro's PKI folder, such as `etcd/ca.key`.
    pub pki: BTreeMap<String, Secret>,
}

/// Whether and how the distro may run. Everything else is prepared whatever the order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "do")]
pub enum Order {
    /// Do not start.
    Wait { reason: Reason },
    /// Found the cluster with these controllers, this one included.
    Found { grant: GrantId, founders: Vec<Peer> },
    /// The grant is withdrawn: stop, set the distro's state aside, and report `stood_down`.
    StandDown { grant: GrantId },
    /// Join through the first of these controllers that answers. Workers use the endpoint, if any.
    Join { servers: Vec<Peer> },
    /// For a controller whose membership is on record: from now on its config may only join.
    /// `servers` names the other members, or this one if it is alone.
    Serve { servers: Vec<Peer> },
}

impl Order {
    /// The controllers that it names.
    pub fn peers(&self) -> &[Peer] {
        match self {
            Self::Found { founders: peers, .. }
            | Self::Join { servers: peers }
            | Self::Serve { servers: peers } => peers,
            Self::Wait { .. } | Self::StandDown { .. } => &[],
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub name: NodeName,
    pub address: IpAddr,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_address: Option<IpAddr>,
}

/// Work that needs the Kubernetes API, which the coordinator has no route to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: TaskId,
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "do")]
pub enum Work {
    /// Set labels that a kubelet may not give itself.
    Label(Labeling),
    /// Clear away whatever a removed node left: its Node and, for a controller, its etcd member.
    /// What is not there counts as cleared.
    Forget {
        node: NodeName,
        etcd_address: Option<IpAddr>,
    },
    /// Cordon the Node and evict its pods. Until they are gone it fails, naming what is in the way.
    /// `force` deletes those that a disruption budget protects.
    Drain {
        node: NodeName,
        force: bool,
    },
    /// Take back a cordon that a drain has set.
    Uncordon {
        node: NodeName,
    },
    /// Fails while the Node is Ready.
    ConfirmDead {
        node: NodeName,
    },
    /// After a restore: delete every Node but these, and all node passwords.
    Sweep {
        keep: Vec<NodeName>,
    },
    Backup(BackupTask),
    /// Work from a later release, which this agent reports as failed.
    #[serde(other)]
    Unknown,
}
