//! The spec's fields. Their serde form is also how a spec is stored, so a field is never renamed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::addons::{Chart, CloudProvider};
use super::backup::BackupPolicy;
use super::enrollment::EnrollmentPolicy;
use super::host::HostSection;
use super::images::ImageEntry;
use super::ports::ExtraPorts;
use super::problem::Path;
use super::registries::RegistryEntry;
use super::rollout::RolloutPolicy;
use super::template::Template;
use crate::Invalid;
use crate::distro::{Distro, Role, Version, is_number};
use crate::endpoint::Endpoint;
use crate::ids::{ClusterName, NodeName, PoolName};
use crate::span::Span;
use crate::text::unknown;
use crate::text_type::{as_text, checked_string, word_enum};
use crate::wire::Proxy;

pub type Vars = BTreeMap<String, String>;

/// The field that a bare word stands for, where a type may be written as one.
pub(super) fn shorthand_field(type_name: &str) -> Option<&'static str> {
    match type_name {
        "Package" | "Group" => Some("name"),
        "ImageEntry" => Some("source"),
        _ => None,
    }
}

/// Declares a struct with the fields that cluster, pool and node have in common. `serde(flatten)`
/// would do it at the cost of line numbers and of scalars kept as written.
macro_rules! layered {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($own)*
            /// Keys of k3s's `config.yaml`, or the `spec` of a k0s ClusterConfig. Merged by key; on k3s, `key+`
            /// appends to a list.
            #[serde(default)]
            pub config: Map<String, Value>,
            /// Arguments of the distro's command, one per item: `--name` or `--name=value`. Appended.
            #[serde(default)]
            pub flags: Vec<String>,
            /// Node labels. A controller sets those that a kubelet may not, such as
            /// `node-role.kubernetes.io/*`. Merged by key.
            #[serde(default)]
            pub labels: BTreeMap<String, Template>,
            /// Each is `key[=value]:Effect`. Merged by key and effect.
            #[serde(default)]
            pub taints: Vec<String>,
            /// The address that the cluster knows a node by: one of `cidr`, `interface` and `address`. By
            /// default, that of the default route's interface. The last one wins.
            #[serde(rename = "nodeIP")]
            pub node_ip: Option<NodeIpChoice>,
            /// An address that the node is reached at from outside. The last one wins.
            #[serde(rename = "externalIP")]
            pub external_ip: Option<Template>,
            /// Values for templates and scripts. `user-data --var` ranks between pool and node. Merged by name.
            #[serde(default)]
            pub vars: Vars,
            /// An HTTP proxy for the agent, its commands, the distro and image pulls. The last one wins.
            pub proxy: Option<Proxy>,
            /// Archives of container images, which the distro imports when it starts. Appended.
            #[serde(default)]
            pub images: Vec<ImageEntry>,
            /// What the machine is to have before the distro starts.
            #[serde(default)]
            pub host: HostSection,
        }

        impl $name {
            pub(super) fn layer(&self) -> Layer<'_> {
                Layer {
                    config: &self.config,
                    flags: &self.flags,
                    labels: &self.labels,
                    taints: &self.taints,
                    node_ip: self.node_ip.as_ref(),
                    external_ip: self.external_ip.as_ref(),
                    vars: &self.vars,
                    proxy: self.proxy.as_ref(),
                    images: &self.images,
                    host: &self.host,
                }
            }
        }
    };
}

layered!(Spec {
    /// The version of this format.
    pub api_version: ApiVersion,
    /// What the file describes.
    pub kind: Kind,
    /// Lower-case letters, digits and hyphens.
    pub name: ClusterName,
    /// The Kubernetes distribution. [Talos](spec.md#talos) takes only a few of the fields.
    pub distro: Distro,
    /// A release such as `v1.34.3+k0s.0`, or a channel: `stable`, `latest`, and on k3s also `testing` or a
    /// minor such as `v1.34`. A channel is resolved once; applying the same file again never upgrades.
    /// Required, except on Talos, which has none.
    pub version: VersionChoice,
    /// The API's DNS name or address, with an optional port, for clients and workers. You provide the load
    /// balancer or record. On k0s it must also forward 8132.
    pub endpoint: Option<Endpoint>,
    /// `together`, the default, lets k0s controllers found the cluster at once, which k0s's own
    /// documentation does not describe. `alone` has one found it and the rest join, as k3s always does.
    #[serde(default)]
    pub founding: FoundingMode,
    /// Files or folders of Kubernetes objects, relative to the spec. Folders are read recursively. An entry of
    /// several lines is the objects themselves, in YAML.
    #[serde(default)]
    pub manifests: Vec<String>,
    /// Helm charts, which the distro's own Helm controller installs.
    #[serde(default)]
    pub charts: Vec<Chart>,
    /// Mirrors and credentials for image registries, by host name.
    #[serde(default)]
    pub registries: BTreeMap<String, RegistryEntry>,
    /// `external` leaves the Nodes' set-up to a cloud controller, such as one among `charts`.
    pub cloud_provider: Option<CloudProvider>,
    /// Ports to open beyond those that `muster ports` derives.
    #[serde(default)]
    pub ports: ExtraPorts,
    /// How nodes that have joined are restarted for a new version or configuration.
    #[serde(default)]
    pub rollout: RolloutPolicy,
    /// When backups are taken, and how many are kept.
    #[serde(default)]
    pub backup: BackupPolicy,
    /// Groups of like machines, by name.
    pub pools: BTreeMap<PoolName, Pool>,
    /// Exceptions, by node name.
    #[serde(default)]
    pub nodes: BTreeMap<NodeName, NodeEntry>,
});

layered!(Pool {
    /// `single` is the only node, on SQLite. A `controller` runs no pods and has no Node. No role has a
    /// taint unless `taints` gives one.
    pub role: Role,
    /// The pool's seats. Controllers must have one, and at most 7 in all. Without it the pool is open: it
    /// admits any number of nodes.
    pub count: Option<u32>,
    /// A template for newcomers' names; by default their host name. Either is made valid, and unique with a
    /// suffix. `user-data --name` overrides both.
    pub node_name: Option<Template>,
    /// For workers: removes a node that has been offline this long, unless its Node is Ready.
    pub remove_after_offline: Option<Span>,
    /// What a newcomer needs besides a token.
    #[serde(default, skip_serializing_if = "EnrollmentPolicy::is_default")]
    pub enrollment: EnrollmentPolicy,
});

layered!(
    /// Exceptions for one node.
    NodeEntry {
        /// Prepares the node, but keeps it out of the cluster. One that has joined is drained and taken out.
        #[serde(default)]
        pub disabled: bool,
    }
);

/// What one of cluster, pool and node says about a node. They merge in that order.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Layer<'a> {
    pub config: &'a Map<String, Value>,
    pub flags: &'a [String],
    pub labels: &'a BTreeMap<String, Template>,
    pub taints: &'a [String],
    pub node_ip: Option<&'a NodeIpChoice>,
    pub external_ip: Option<&'a Template>,
    pub vars: &'a Vars,
    pub proxy: Option<&'a Proxy>,
    pub images: &'a [ImageEntry],
    pub host: &'a HostSection,
}

impl Spec {
    /// How many controllers the pools have seats for.
    pub fn controller_seats(&self) -> u32 {
        let controllers = self.pools.values().filter(|pool| pool.role.is_controller());
        controllers.fold(0, |seats, pool| seats.saturating_add(pool.seats().unwrap_or(0)))
    }

    pub fn disables(&self, node: &NodeName) -> bool {
        self.nodes.get(node).is_some_and(|entry| entry.disabled)
    }

    /// Every layer with its place in the file.
    pub(super) fn layers(&self) -> impl Iterator<Item = (Path, Layer<'_>)> {
        let pools = self.pools.iter().map(|(name, pool)| (Path::of("pools").key(name), pool.layer()));
        let nodes = self.nodes.iter().map(|(name, node)| (Path::of("nodes").key(name), node.layer()));
        [(Path::default(), self.layer())].into_iter().chain(pools).chain(nodes)
    }
}

impl Pool {
    /// Whether its token alone lets any number of machines in.
    pub(super) fn admits_anyone(&self) -> bool {
        self.seats().is_none() && !self.enrollment.identifies_newcomers()
    }

    /// `count`, which `single` implies.
    pub fn seats(&self) -> Option<u32> {
        self.count.or((self.role == Role::Single).then_some(1))
    }
}

word_enum!(ApiVersion, "apiVersion", { V1 => "muster/v1" });
word_enum!(Kind, "kind", { Cluster => "Cluster" });

word_enum!(#[derive(Default)] FoundingMode, "founding mode", {
    /// On k0s, controllers that are prepared at about the same time found the cluster together.
    #[default]
    Together => "together",
    /// One controller founds it and the others join, which is all that k3s can do.
    Alone => "alone",
});

/// Exactly one is set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeIpChoice {
    /// The node's address within this range.
    pub cidr: Option<Template>,
    /// The address of this interface.
    pub interface: Option<Template>,
    /// Exactly this address.
    pub address: Option<Template>,
}

checked_string!(
    /// `stable`, `latest`, `testing`, or a minor version such as `v1.34`.
    Channel,
    check_channel
);

impl Channel {
    const NAMED: [&str; 3] = ["stable", "latest", "testing"];

    pub fn exists_for(&self, distro: Distro) -> bool {
        distro == Distro::K3s || Self::NAMED[..2].contains(&self.as_str())
    }
}

fn check_channel(text: &str) -> Result<String, Invalid> {
    let lower = text.trim().to_ascii_lowercase();
    match lower.strip_prefix('v').unwrap_or(&lower).split_once('.') {
        Some((major, minor)) if is_number(major) && is_number(minor) => Ok(format!("v{major}.{minor}")),
        _ if Channel::NAMED.contains(&&*lower) => Ok(lower),
        _ => Err(Invalid(unknown("channel", text, &Channel::NAMED))),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VersionChoice {
    Release(Version),
    /// Resolved once, at the first `apply` that names it.
    Channel(Channel),
}

impl FromStr for VersionChoice {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse() {
            Err(_) if text.contains(|c: char| c.is_ascii_digit()) => text.parse().map(Self::Release),
            channel => channel.map(Self::Channel),
        }
    }
}

impl fmt::Display for VersionChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(version) => version.fmt(f),
            Self::Channel(channel) => channel.fmt(f),
        }
    }
}

as_text!(VersionChoice);
