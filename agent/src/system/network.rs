//! The machine's addresses, and which of them a `nodeIP` means.

use std::net::IpAddr;

use anyhow::{Context, Result};
use muster_common::wire::NodeIp;
use serde::{Deserialize, Serialize};

use super::Root;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
}

pub struct Network {
    addresses: Vec<Address>,
    ipv4_routes: String,
    ipv6_routes: String,
}

impl Network {
    pub fn read(root: &Root) -> Result<Self> {
        let entries = nix::ifaddrs::getifaddrs().context("cannot list the network interfaces")?;
        let addresses = entries.filter_map(|entry| {
            let socket = entry.address?;
            let ipv4 = socket.as_sockaddr_in().map(|socket| IpAddr::V4(socket.ip()));
            let ip = ipv4.or(socket.as_sockaddr_in6().map(|socket| IpAddr::V6(socket.ip())))?;
            // `eth0:1` labels an address of eth0.
            Some(Address { interface: entry.interface_name.split(':').next()?.to_owned(), ip })
        });
        Ok(Self {
            addresses: addresses.collect(),
            ipv4_routes: root.text("/proc/net/route"),
            ipv6_routes: root.text("/proc/net/ipv6_route"),
        })
    }

    pub fn default_ipv4(&self) -> Option<&Address> {
        self.routed(&self.ipv4_routes, IpAddr::is_ipv4, |route| match route {
            [interface, "00000000", _, _, _, _, metric, "00000000", ..] => {
                Some((metric.parse().ok()?, interface))
            }
            _ => None,
        })
    }

    pub fn default_ipv6(&self) -> Option<&Address> {
        self.routed(&self.ipv6_routes, IpAddr::is_ipv6, |route| match route {
            [_, "00", _, _, _, metric, _, _, _, interface] => {
                Some((u32::from_str_radix(metric, 16).ok()?, interface))
            }
            _ => None,
        })
    }

    fn routed(
        &self,
        table: &str,
        family: fn(&IpAddr) -> bool,
        default: impl for<'a> Fn(&[&'a str]) -> Option<(u32, &'a str)>,
    ) -> Option<&Address> {
        let mut routes: Vec<_> =
            table.lines().filter_map(|line| default(&line.split_whitespace().collect::<Vec<_>>())).collect();
        routes.sort_unstable();
        routes.into_iter().find_map(|(_, interface)| self.on(interface).find(|address| family(&address.ip)))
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
        let mut all = self.addresses.iter();
        match wanted {
            NodeIp::DefaultRoute => (self.default_ipv4().or(self.default_ipv6()))
                .ok_or_else(|| "no interface has both a default route and an address".to_owned()),
            NodeIp::Cidr(range) => all
                .find(|address| range.contains(&address.ip) && is_routable(address.ip))
                .ok_or_else(|| format!("no interface has an address in {range}")),
            NodeIp::Interface(name) => (self.on(name).min_by_key(|address| address.ip.is_ipv6()))
                .ok_or_else(|| format!("interface {name} is missing or has no address")),
            NodeIp::Address(ip) => all
                .find(|address| address.ip == *ip)
                .ok_or_else(|| format!("no interface has the address {ip}")),
        }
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
mod tests {
    use super::*;

    #[test]
    fn keeps_the_earlier_address_or_else_its_family() {
        for (addresses, expected) in [
            (&["10.0.0.9", "10.0.0.5"][..], Some("10.0.0.5")),
            (&["2001:db8::5", "10.0.0.9"], Some("10.0.0.9")),
            (&["2001:db8::5"], None),
        ] {
            let on_eth0 = |ip: &&str| Address { interface: "eth0".into(), ip: ip.parse().unwrap() };
            let network = Network {
                addresses: addresses.iter().map(on_eth0).collect(),
                ipv4_routes: "eth0 00000000 01 0003 0 0 50 00000000 0".into(),
                ipv6_routes: "0 00 0 00 0 00000400 0 0 3 eth0".into(),
            };
            let found = network.choose_again(&NodeIp::DefaultRoute, [10, 0, 0, 5].into());
            assert_eq!(found.ok().map(|found| found.ip.to_string()).as_deref(), expected);
        }
    }

    #[test]
    fn finds_the_wanted_address_and_no_other() {
        let addresses = [
            ("lo", "::1"),
            ("eth0", "fe80::1"),
            ("eth0", "2001:db8::5"),
            ("eth0", "203.0.113.5"),
            ("eth1", "10.0.0.5"),
            ("eth2", "169.254.3.3"),
        ];
        let network = Network {
            addresses: addresses
                .map(|(name, ip)| Address { interface: name.into(), ip: ip.parse().unwrap() })
                .into(),
            ipv4_routes:
                "eth1 00000000 0100000A 0003 0 0 200 00000000 0\neth0 00000000 01 0003 0 0 50 00000000 0"
                    .into(),
            ipv6_routes: "0 00 0 00 0 00000001 0 0 0 lo\n0 00 0 00 0 00000400 0 0 3 eth0".into(),
        };
        assert_eq!(network.default_ipv6().unwrap().ip.to_string(), "2001:db8::5");
        for (wanted, expected) in [
            (NodeIp::DefaultRoute, "203.0.113.5"),
            (NodeIp::Cidr("10.0.0.0/8".parse().unwrap()), "10.0.0.5"),
            (NodeIp::Interface("eth0".into()), "203.0.113.5"),
            (NodeIp::Interface("eth2".into()), "interface eth2 is missing or has no address"),
            (
                NodeIp::Cidr("192.168.0.0/16".parse().unwrap()),
                "no interface has an address in 192.168.0.0/16",
            ),
            (NodeIp::Address([10, 0, 0, 6].into()), "no interface has the address 10.0.0.6"),
        ] {
            assert_eq!(
                network.choose(&wanted).map_or_else(|why| why, |found| found.ip.to_string()),
                expected
            );
        }
    }
}
