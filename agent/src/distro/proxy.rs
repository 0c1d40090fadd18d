//! The site's proxy, for the distro's service and for the spec's commands.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use muster_common::wire::{Assignment, Proxy, Settings};

use crate::init::{PROXY_FILE, environment_text};
use crate::system::network::ip_of;
use crate::system::{Root, fs};

/// Takes the file back where there is no proxy.
pub fn write(root: &Root, assignment: &Assignment, settings: &Settings, own: IpAddr) -> Result<()> {
    let path = root.at(PROXY_FILE);
    let Some(proxy) = &settings.proxy else { return fs::remove(&path) };
    let variables = environment(proxy, assignment, [own].into_iter().chain(settings.external_ip));
    let text = environment_text(variables.iter().map(|(name, value)| (&**name, &**value)));
    fs::ensure(&path, text.as_bytes(), 0o600).map(drop)
}

/// Adds what only the node knows to the exclusions: its name, its networks and the controllers' addresses.
pub fn environment(
    proxy: &Proxy,
    assignment: &Assignment,
    own: impl IntoIterator<Item = IpAddr>,
) -> BTreeMap<String, String> {
    let peers = assignment.order.peers();
    let mut direct = vec![assignment.name.to_string()];
    for ip in own {
        // The address too, since curl and wget know nothing of ranges.
        direct.push(ip.to_string());
        direct.extend(network_of(ip).map(|network| network.to_string()));
    }
    let controllers = peers.iter().flat_map(|peer| [peer.address].into_iter().chain(peer.external_address));
    direct.extend(controllers.map(|ip| ip.to_string()));
    proxy.environment(&direct)
}

fn network_of(ip: IpAddr) -> Option<IpNet> {
    let entry = nix::ifaddrs::getifaddrs().ok()?.find(|entry| entry.address.and_then(ip_of) == Some(ip))?;
    Some(IpNet::with_netmask(ip, ip_of(entry.netmask?)?).ok()?.trunc())
}
