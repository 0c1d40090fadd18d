//! NetworkManager, which starts the profile of the highest priority on each interface.

use std::time::Duration;

use anyhow::Result;

use super::devices::Device;
use super::link::Link;
use super::plan::{Content, HEADER};
use crate::system::{Command, Root};

/// Below the time that any command is given.
const LONGEST_WAIT_SECONDS: u64 = 140;

fn profile_path(name: &str) -> String {
    format!("/etc/NetworkManager/system-connections/muster-{name}.nmconnection")
}

pub fn has(root: &Root, device: &Device<'_>) -> bool {
    root.text(format!("/run/NetworkManager/devices/{}", device.read("ifindex"))).contains("connection-uuid=")
}

pub fn files(link: &Link) -> Vec<(String, Content)> {
    let name = &link.name;
    let device = link.mac.as_ref().map_or(format!("interface-name:{name}"), |mac| format!("mac:{mac}"));
    // Some images hide private interfaces from NetworkManager with a udev rule, which this outranks.
    let managed = format!("{HEADER}[device-muster-{name}]\nmatch-device={device}\nmanaged=1\n");
    vec![
        (profile_path(name), Content { text: profile(link), mode: 0o600 }),
        (format!("/etc/NetworkManager/conf.d/90-muster-{name}.conf"), Content { text: managed, mode: 0o644 }),
    ]
}

fn profile(link: &Link) -> String {
    let name = &link.name;
    // The highest priority, and tries without end, so that it never falls back to another's profile.
    let mut lines = vec![format!(
        "{HEADER}[connection]\nid=muster-{name}\ntype=ethernet\nautoconnect-priority=999\nautoconnect-retries=0"
    )];
    lines.push(match &link.mac {
        Some(mac) => format!("\n[ethernet]\nmac-address={mac}"),
        None => format!("interface-name={name}\n\n[ethernet]"),
    });
    lines.extend(link.wanted.mtu.map(|mtu| format!("mtu={mtu}")));
    add_family(&mut lines, link, false);
    add_family(&mut lines, link, true);
    lines.join("\n") + "\n"
}

fn add_family(lines: &mut Vec<String>, link: &Link, ipv6: bool) {
    let wanted = &link.wanted;
    let method = match ipv6 {
        false if wanted.dhcp => "auto\ndhcp-timeout=2147483647",
        true if wanted.accept_ra => "auto",
        true if wanted.dhcp6 => "dhcp",
        _ if wanted.speaks(ipv6) => "manual",
        false => "disabled",
        true => "link-local",
    };
    // Clouds route to the IPv6 address that the MAC gives.
    lines.push(format!("\n{}\nmethod={method}", if ipv6 { "[ipv6]\naddr-gen-mode=eui64" } else { "[ipv4]" }));
    if !wanted.speaks(ipv6) {
        return;
    }
    let addresses = wanted.addresses.iter().filter(|address| address.addr().is_ipv6() == ipv6);
    lines.extend(addresses.zip(1..).map(|(address, number)| format!("address{number}={address}")));
    let gateway = wanted.gateways.iter().find(|gateway| gateway.is_ipv6() == ipv6);
    lines.extend(gateway.map(|gateway| format!("gateway={gateway}")));
    lines.extend(link.metric().map(|metric| format!("route-metric={metric}")));
    let servers: Vec<_> =
        wanted.dns.iter().filter(|ip| ip.is_ipv6() == ipv6).map(ToString::to_string).collect();
    for (key, list) in [("dns", &servers), ("dns-search", &wanted.search)] {
        lines.extend(list.first().map(|_| format!("{key}={};", list.join(";"))));
    }
    for (route, number) in wanted.routes.iter().filter(|route| route.to.addr().is_ipv6() == ipv6).zip(1..) {
        let via = route.via.map_or(if ipv6 { "::" } else { "0.0.0.0" }.to_owned(), |via| via.to_string());
        let metric = route.metric.map(|metric| format!(",{metric}")).unwrap_or_default();
        lines.push(format!("route{number}={},{via}{metric}", route.to));
        lines.extend(link.is_on_link(route).then(|| format!("route{number}_options=onlink=true")));
    }
}

/// An interface whose profile is gone needs no more than the reload: the next best starts by itself.
pub async fn activate(root: &Root, names: &[&str], limit: Duration) -> Result<()> {
    let nmcli = || Command::find(root, "nmcli");
    nmcli()?.args(["connection", "reload"]).run().await?;
    let seconds = limit.as_secs().clamp(1, LONGEST_WAIT_SECONDS).to_string();
    let mut outcome = Ok(());
    for name in names.iter().filter(|name| root.at(profile_path(name)).exists()) {
        // If this fails, the next says why.
        let _ = nmcli()?.args(["device", "set", name, "managed", "yes"]).run().await;
        let up = ["--wait", &seconds, "connection", "up", "id", &format!("muster-{name}"), "ifname", name];
        outcome = outcome.and(nmcli()?.args(up).run().await.map(drop));
    }
    outcome
}
