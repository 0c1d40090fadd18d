//! The spec's fields. Their serde form is also how a spec is stored, so a field is never renamed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::addons::{Chart, CloudProvider};
use super::host::HostSection;
use super::images::ImageEntry;
use super::ports::ExtraPorts;
use super::problem::Path;
use super::registries::RegistryEntry;
use super::template::Template;
use crate::Invalid;
use crate::distro::{Distro, Role, Version, is_number};
use crate::endpoint::Endpoint;
use crate::ids::{ClusterName, NodeName, PoolName};
use crate::text::unknown;
use crate::text_type::{as_text, checked_string, word_enum};
use crate::wire::Proxy;

pub type Vars = BTreeMap<String, String>;

/// Fields whose names are fixed but which do not work yet, by the type that will hold them.
pub(super) fn planned_fields(type_name: &str) -> &'static [&'static str] {
    match type_name {
        "Spec" => &["rollout", "backup"],
        "Pool" => &["enrollment", "removeAfterOffline"],
        _ => &[],
    }
}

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
            /// The distro's own settings.
            #[serde(default)]
            pub config: Map<String, Value>,
            /// Arguments for the distro's command.
            #[serde(default)]
            pub flags: Vec<String>,
            #[serde(default)]
            pub labels: BTreeMap<String, Template>,
            #[serde(default)]
            pub taints: Vec<String>,
            #[serde(rename = "nodeIP")]
            pub node_ip: Option<NodeIpChoice>,
            #[serde(rename = "externalIP")]
            pub external_ip: Option<Template>,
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
    pub api_version: ApiVersion,
    pub kind: Kind,
    pub name: ClusterName,
    pub distro: Distro,
    pub version: VersionChoice,
    pub endpoint: Option<Endpoint>,
    #[serde(default)]
    pub founding: FoundingMode,
    /// Files or folders of Kubernetes objects, relative to the spec. Folders are read recursively.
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
    pub pools: BTreeMap<PoolName, Pool>,
    #[serde(default)]
    pub nodes: BTreeMap<NodeName, NodeEntry>,
});

layered!(Pool {
    pub role: Role,
    /// Without one the pool is open: it admits any number of nodes.
    pub count: Option<u32>,
    /// What newcomers are named from, instead of their host name.
    pub node_name: Option<Template>,
});

layered!(
    /// Exceptions for one node.
    NodeEntry {
        /// Prepares the node, but keeps it out of the cluster. Not for one that has joined.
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
    pub cidr: Option<Template>,
    pub interface: Option<Template>,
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
