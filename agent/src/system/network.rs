//! The machine's addresses, and which of them a `nodeIP` means.

use std::net::IpAddr;

use anyhow::{Context, Result};
use muster_common::wire::NodeIp;
use nix::net::if_::InterfaceFlags;
use serde::{Deserialize, Serialize};

use super::Root;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
}

#[derive(Default)]
pub struct Network {
    /// Those that can be used now.
    addresses: Vec<Address>,
    /// The others, each with what is wrong.
    unusable: Vec<(Address, &'static str)>,
    interfaces: Vec<String>,
    ipv4_routes: String,
    ipv6_routes: String,
}

/// Flags in `/proc/net/if_inet6`.
const TEMPORARY: u32 = 0x01;
const DUPLICATE: u32 = 0x08;
const TENTATIVE: u32 = 0x40;

/// The metric and interface of each default route, the best of IPv4 first.
pub fn uplinks(root: &Root) -> Vec<(u32, String)> {
    let (ipv4, ipv6) = (root.text("/proc/net/route"), root.text("/proc/net/ipv6_route"));
    let routes = default_routes(&ipv4).into_iter().chain(default_routes(&ipv6));
    routes.map(|(metric, name)| (metric, name.to_owned())).collect()
}

fn default_routes(table: &str) -> Vec<(u32, &str)> {
    let default = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
        [interface, "00000000", _, _, _, _, metric, "00000000", ..] => {
            Some((metric.parse().ok()?, interface))
        }
        [_, "00", _, _, _, metric, _, _, _, interface] => {
            Some((u32::from_str_radix(metric, 16).ok()?, interface))
        }
        _ => None,
    };
    let mut routes: Vec<(u32, &str)> = table.lines().filter_map(default).collect();
    routes.sort_unstable();
    // These two stand for a route that refuses.
    routes.retain(|(_, interface)| !["lo", "*"].contains(interface));
    routes
}

fn ipv6_flags(table: &str, address: &Address) -> u32 {
    let IpAddr::V6(ip) = address.ip else { return 0 };
    let digits = format!("{:032x}", ip.to_bits());
    let flags = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
        [found, _, _, _, flags, interface] if found == digits && interface == address.interface => {
            u32::from_str_radix(flags, 16).ok()
        }
        _ => None,
    };
    table.lines().find_map(flags).unwrap_or(0)
}

pub fn ip_of(socket: nix::sys::socket::SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = socket.as_sockaddr_in().map(|socket| IpAddr::V4(socket.ip()));
    ipv4.or(socket.as_sockaddr_in6().map(|socket| IpAddr::V6(socket.ip())))
}

impl Network {
    pub fn read(root: &Root) -> Result<Self> {
        let entries = nix::ifaddrs::getifaddrs().context("cannot list the network interfaces")?;
        let ipv6_addresses = root.text("/proc/net/if_inet6");
        let mut network = Self {
            ipv4_routes: root.text("/proc/net/route"),
            ipv6_routes: root.text("/proc/net/ipv6_route"),
            ..Self::default()
        };
        for entry in entries {
            // `eth0:1` labels an address of eth0.
            let interface = entry.interface_name.split(':').next().unwrap_or_default().to_owned();
            let ip = entry.address.and_then(ip_of);
            network.interfaces.push(interface.clone());
            if let Some(ip) = ip {
                let up = entry.flags.contains(InterfaceFlags::IFF_UP);
                network.add(Address { interface, ip }, up, &ipv6_addresses);
            }
        }
        Ok(network)
    }

    fn add(&mut self, address: Address, up: bool, ipv6_addresses: &str) {
        let fault = match ipv6_flags(ipv6_addresses, &address) {
            _ if !up => "the interface is down",
            flags if flags & DUPLICATE != 0 => "another machine has it too",
            // Nothing can listen on it until the kernel has found it to be unique.
            flags if flags & TENTATIVE != 0 => "it is still tentative",
            flags if flags & TEMPORARY != 0 => "it is a temporary address",
            _ => return self.addresses.push(address),
        };
        self.unusable.push((address, fault));
    }

    pub fn default_ipv4(&self) -> Option<&Address> {
        self.routed(&self.ipv4_routes, IpAddr::is_ipv4)
    }

    pub fn default_ipv6(&self) -> Option<&Address> {
        self.routed(&self.ipv6_routes, IpAddr::is_ipv6)
    }

    fn routed(&self, table: &str, family: fn(&IpAddr) -> bool) -> Option<&Address> {
        let address_of = |(_, interface)| self.on(interface).find(|address| family(&address.ip));
        default_routes(table).into_iter().find_map(address_of)
    }

    fn on<'a>(&'a self, interface: &str) -> impl Iterator<Item = &'a Address> {
        self.addresses.iter().filter(move |address| address.interface == interface && is_routable(address.ip))
    }

    /// `earlier` while the machine has it, and else what `wanted` means in the same address family.
    pub fn choose_again(mut self, wanted: &NodeIp, earlier: IpAddr) -> Result<Address, String> {
        self.addresses.retain(|address| address.ip.is_ipv4() == earlier.is_ipv4());
        let found = self.choose(&NodeIp::Address(earlier)).or_else(|_| self.choose(wanted));
        found.cloned().map_err(|missing| format!("{earlier} is gone, and in its address family {missing}"))
    }

    /// The address that `wanted` means, or else what is missing. No other is ever substituted.
    pub fn choose(&self, wanted: &NodeIp) -> Result<&Address, String> {
        let fits = |address: &Address| match wanted {
            NodeIp::DefaultRoute => false,
            NodeIp::Cidr(range) => range.contains(&address.ip) && is_routable(address.ip),
            NodeIp::Interface(name) => address.interface == *name && is_routable(address.ip),
            NodeIp::Address(ip) => address.ip == *ip,
        };
        let found = match wanted {
            NodeIp::DefaultRoute => self.default_ipv4().or(self.default_ipv6()),
            _ => self
                .addresses
                .iter()
                .filter(|address| fits(address))
                .min_by_key(|address| address.ip.is_ipv6()),
        };
        found.ok_or_else(|| match (self.unusable.iter().find(|(address, _)| fits(address)), wanted) {
            (Some((Address { interface, ip }, fault)), _) => format!("{interface} has {ip}, but {fault}"),
            (_, NodeIp::DefaultRoute) => "no interface has both a default route and an address".to_owned(),
            (_, NodeIp::Cidr(range)) => format!("no interface has an address in {range}"),
            (_, NodeIp::Interface(name)) if self.interfaces.contains(name) => {
                format!("interface {name} has no address")
            }
            (_, NodeIp::Interface(name)) => format!("interface {name} is missing"),
            (_, NodeIp::Address(ip)) => format!("no interface has the address {ip}"),
        })
    }
}

fn is_routable(ip: IpAddr) -> bool {
    !ip.is_loopback()
        && match ip {
            IpAddr::V4(ip) => !ip.is_link_local(),
            IpAddr::V6(ip) => !ip.is_unicast_link_local(),
        }
}

#[cfg(test)]
mod tests;
