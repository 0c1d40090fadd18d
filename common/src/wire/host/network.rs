//! Network interfaces.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum InterfaceMatch {
    Name(String),
    /// In lower case, with colons.
    Mac(String),
}

impl fmt::Display for InterfaceMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "interface {name}"),
            Self::Mac(mac) => write!(f, "the interface with MAC {mac}"),
        }
    }
}

/// Whether a name can stand as it is in a file's name, a shell command and every manager's syntax.
pub fn is_plain_interface_name(name: &str) -> bool {
    name.len() <= 15
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    pub matching: InterfaceMatch,
    #[serde(default)]
    pub dhcp: bool,
    #[serde(default)]
    pub dhcp6: bool,
    #[serde(default)]
    pub accept_ra: bool,
    #[serde(default)]
    pub addresses: Vec<IpNet>,
    /// At most one of each address family.
    #[serde(default)]
    pub gateways: Vec<IpAddr>,
    #[serde(default)]
    pub dns: Vec<IpAddr>,
    #[serde(default)]
    pub search: Vec<String>,
    #[serde(default)]
    pub routes: Vec<StaticRoute>,
    pub mtu: Option<u32>,
    /// Of its default routes.
    pub metric: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StaticRoute {
    pub to: IpNet,
    pub via: Option<IpAddr>,
    pub metric: Option<u32>,
}

impl Interface {
    /// Whether it can get an address, other than a link-local one, of IPv6 or else of IPv4.
    pub fn speaks(&self, ipv6: bool) -> bool {
        let automatic = if ipv6 { self.dhcp6 || self.accept_ra } else { self.dhcp };
        automatic || self.addresses.iter().any(|address| address.addr().is_ipv6() == ipv6)
    }

    /// Whether the kernel must be told that `gateway` is a neighbor, since no address implies it.
    pub fn needs_on_link(&self, gateway: IpAddr) -> bool {
        let link_local = matches!(gateway, IpAddr::V6(ip) if ip.is_unicast_link_local());
        !link_local && !self.addresses.iter().any(|address| address.contains(&gateway))
    }

    /// `routes`, after a default route for each gateway.
    pub fn all_routes(&self, metric: Option<u32>) -> Vec<StaticRoute> {
        let default =
            |via: &IpAddr| StaticRoute { to: IpNet::new_assert(*via, 0).trunc(), via: Some(*via), metric };
        self.gateways.iter().map(default).chain(self.routes.iter().copied()).collect()
    }
}
