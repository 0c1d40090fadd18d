//! The ports that a cluster needs. `muster ports` prints this table, and pre-flight checks it.

mod k0s;
mod k3s;
mod native;

use std::fmt;

pub use native::Native;
use serde::{Deserialize, Serialize};

use crate::distro::{Distro, Role};
use crate::text_type::word_enum;

word_enum!(Protocol, "protocol", { Tcp => "tcp", Udp => "udp", Ipip => "ipip", Vrrp => "vrrp" });

word_enum!(Party, "party", {
    /// Whoever uses the cluster.
    Clients => "clients",
    /// Every node.
    Nodes => "nodes",
    Controllers => "controllers",
    /// Every node that runs pods, whatever its role.
    Workers => "workers",
    Datastore => "datastore",
    /// The listener's own machine.
    Itself => "itself",
});

impl Party {
    fn includes(self, role: Role) -> bool {
        match self {
            Self::Nodes => true,
            Self::Controllers => role.is_controller(),
            Self::Workers => role.runs_pods(),
            Self::Clients | Self::Datastore | Self::Itself => false,
        }
    }
}

/// Traffic that a firewall must let through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Port {
    /// `tcp`, `udp`, or one that has no ports: `ipip` or `vrrp`.
    pub protocol: Protocol,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The last port of a range.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_port: Option<u16>,
    /// `clients`, `nodes`, `controllers`, or `workers`: the nodes that run pods.
    pub from: Party,
    /// `nodes`, `controllers`, `workers` or `datastore`.
    pub to: Party,
    pub purpose: String,
}

/// Such as `6443/tcp`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.port, self.end_port) {
            (Some(first), Some(last)) => write!(f, "{first}-{last}/{}", self.protocol),
            (Some(port), None) => write!(f, "{port}/{}", self.protocol),
            (None, _) => self.protocol.fmt(f),
        }
    }
}

/// What a port is for, as far as an agent treats ports differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Service {
    Api,
    Join,
    EtcdPeer,
    Konnectivity,
    /// Another part of the distro that cannot do without its port.
    Component,
    Vxlan,
    Wireguard,
    /// What runs in a pod, or only some clusters use.
    Addon,
    /// From the spec's `ports`.
    Extra,
    /// Whether it is open, and what else uses it, is no concern of pre-flight.
    #[serde(other)]
    Optional,
}

/// The addresses that a port is opened on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Bind {
    All,
    Loopback,
    Node,
    LoopbackAndNode,
    /// The config chooses, so only a listener on all addresses is sure to be in the way.
    #[serde(other)]
    Chosen,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    pub port: Port,
    pub service: Service,
    pub bind: Bind,
}

/// The whole cluster's, as one node sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub listeners: Vec<Listener>,
    /// The ranges of pods and services.
    pub networks: Vec<String>,
}

/// What the table is derived from.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub distro: Distro,
    /// The cluster is one node of the role `single`.
    pub single: bool,
    pub api_port: u16,
    /// A controller's settings, which decide for the whole cluster.
    pub control: Native<'a>,
    /// The node's own, which may move its kubelet's ports.
    pub own: Native<'a>,
}

impl Traffic {
    pub fn of(shape: Shape<'_>, extra_tcp: &[u16], extra_udp: &[u16]) -> Self {
        let mut traffic = Self::default();
        match shape.distro {
            Distro::K0s => k0s::add(&mut traffic, shape),
            Distro::K3s => k3s::add(&mut traffic, shape),
        }
        for (protocol, ports) in [(Protocol::Tcp, extra_tcp), (Protocol::Udp, extra_udp)] {
            for &port in ports {
                let way = (Party::Clients, Party::Nodes);
                traffic.add(protocol, port, way, Service::Extra, "`ports` in the spec");
            }
        }
        // Alone, a node still listens on these, but nobody else calls.
        for Listener { port, .. } in traffic.listeners.iter_mut().filter(|_| shape.single) {
            if port.from != Party::Clients && port.to != Party::Datastore {
                port.from = Party::Itself;
            }
        }
        traffic
    }

    /// What a node in `role` listens on.
    pub fn heard_by(&self, role: Role) -> impl Iterator<Item = &Listener> {
        self.listeners.iter().filter(move |listener| listener.port.to.includes(role))
    }

    /// What a node in `role` calls on the controllers.
    pub fn toward_controllers(&self, role: Role) -> impl Iterator<Item = &Listener> {
        (self.listeners.iter()).filter(move |listener| {
            listener.port.to == Party::Controllers && listener.port.from.includes(role)
        })
    }

    /// Port 0 stands for a protocol that has none.
    fn add(
        &mut self,
        protocol: Protocol,
        port: u16,
        (from, to): (Party, Party),
        service: Service,
        purpose: &str,
    ) -> &mut Listener {
        let port = (port != 0).then_some(port);
        let port = Port { protocol, port, end_port: None, from, to, purpose: purpose.to_owned() };
        self.listeners.push(Listener { port, service, bind: Bind::All });
        self.listeners.last_mut().expect("one was just added")
    }

    /// A port that only its own machine calls. Kubernetes' components turn theirs off with 0.
    fn add_local(&mut self, port: u16, on: Party, purpose: &str) {
        if port != 0 {
            self.add(Protocol::Tcp, port, (Party::Itself, on), Service::Component, purpose).bind =
                Bind::Loopback;
        }
    }

    fn add_api(&mut self, port: u16, bind: Bind, purpose: &str) {
        self.add(
            Protocol::Tcp,
            port,
            (Party::Clients, Party::Controllers),
            Service::Optional,
            "Kubernetes API",
        );
        self.add(Protocol::Tcp, port, (Party::Nodes, Party::Controllers), Service::Api, purpose).bind = bind;
    }

    fn add_kubelet(&mut self, argument: &dyn Fn(&str) -> Option<u16>, bind: Bind) {
        let (port, way) = (argument("port").unwrap_or(10250), (Party::Nodes, Party::Workers));
        self.add(Protocol::Tcp, port, way, Service::Component, "kubelet").bind = bind;
        self.add_local(argument("healthz-port").unwrap_or(10248), Party::Workers, "kubelet's health check");
    }

    fn add_node_ports(&mut self, range: Option<&str>) {
        let given = range.and_then(|range| range.split_once('-'));
        let given =
            given.and_then(|(first, last)| Some((first.trim().parse().ok()?, last.trim().parse().ok()?)));
        let (first, last) = given.unwrap_or((30000, 32767));
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            let way = (Party::Clients, Party::Workers);
            self.add(protocol, first, way, Service::Optional, "NodePort services, if any").port.end_port =
                Some(last);
        }
    }

    fn add_datastore(&mut self, url: &str) {
        if let Some(port) = native::datastore_port(url) {
            let way = (Party::Controllers, Party::Datastore);
            self.add(Protocol::Tcp, port, way, Service::Optional, "external datastore");
        }
    }

    /// They end up in commands that a person is told to run, so only ranges are taken.
    fn add_networks(&mut self, list: &str) {
        let ranges = list.split(',').filter_map(|range| range.trim().parse::<ipnet::IpNet>().ok());
        self.networks.extend(ranges.map(|range| range.to_string()));
    }
}
