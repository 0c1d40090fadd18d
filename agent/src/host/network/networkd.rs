//! systemd-networkd, which takes the first file that matches an interface and ignores the rest.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use muster_common::text::printable;

use super::devices::Device;
use super::link::Link;
use super::plan::{Content, HEADER};
use crate::system::{Command, Root, fs};

/// How long an interface is given to get its addresses before the next step goes ahead anyway.
const SETTLING: Duration = Duration::from_secs(10);

/// `0-` sorts even before `00-`.
pub fn path(name: &str) -> String {
    format!("/etc/systemd/network/0-muster-{name}.network")
}

pub fn file(link: &Link) -> (String, Content) {
    let wanted = &link.wanted;
    let mut lines = vec![format!("{HEADER}[Match]")];
    lines.push(
        link.mac.as_ref().map_or(format!("Name={}", link.name), |mac| format!("PermanentMACAddress={mac}")),
    );
    lines.push(format!("\n[Link]\nRequiredForOnline={}", !link.is_spare()));
    lines.extend(wanted.mtu.map(|mtu| format!("MTUBytes={mtu}")));

    let dhcp = match (wanted.dhcp, wanted.dhcp6) {
        (true, true) => "yes",
        (true, false) => "ipv4",
        (false, true) => "ipv6",
        (false, false) => "no",
    };
    // Spelled out, since the default changes once Kubernetes turns forwarding on.
    lines.push(format!("\n[Network]\nDHCP={dhcp}\nIPv6AcceptRA={}", wanted.accept_ra));
    lines.extend(wanted.addresses.iter().map(|address| format!("Address={address}")));
    lines.extend(wanted.dns.iter().map(|server| format!("DNS={server}")));
    lines.extend(wanted.search.iter().map(|domain| format!("Domains={domain}")));

    let metric = link.metric().map(|metric| format!("RouteMetric={metric}"));
    if wanted.dhcp {
        lines.push(format!("\n[DHCPv4]\nUseDomains=true\nUseMTU={}", wanted.mtu.is_none()));
        lines.extend(metric.clone());
    }
    if wanted.dhcp6 {
        lines.push("\n[DHCPv6]\nWithoutRA=solicit".to_owned());
    }
    lines.extend(metric.filter(|_| wanted.accept_ra).map(|metric| format!("\n[IPv6AcceptRA]\n{metric}")));
    for route in link.routes() {
        lines.push(format!("\n[Route]\nDestination={}", route.to));
        lines.push(route.via.map_or("Scope=link".to_owned(), |via| format!("Gateway={via}")));
        lines.extend(link.is_on_link(&route).then(|| "GatewayOnLink=true".to_owned()));
        lines.extend(route.metric.map(|metric| format!("Metric={metric}")));
    }
    (path(&link.name), Content { text: lines.join("\n") + "\n", mode: 0o644 })
}

fn status(root: &Root, device: &Device<'_>, key: &str) -> Option<String> {
    let text = root.text(format!("/run/systemd/netif/links/{}", device.read("ifindex")));
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).map(str::to_owned)
}

pub fn file_in_effect(root: &Root, device: &Device<'_>) -> Option<String> {
    status(root, device, "NETWORK_FILE")
}

/// The line by which the file in effect builds another interface on this one.
pub fn attachment(root: &Root, device: &Device<'_>) -> Option<String> {
    const KEYS: [&str; 8] = ["VLAN", "MACVLAN", "MACVTAP", "IPVLAN", "VXLAN", "Tunnel", "MACsec", "Xfrm"];
    let attaches = |line: &&str| line.split_once('=').is_some_and(|(key, _)| KEYS.contains(&key.trim()));
    let file = file_in_effect(root, device)?;
    let drop_ins = root.at(format!("/etc/systemd/network/{}.d", file.rsplit('/').next()?));
    let mut text = root.text(&file);
    for drop_in in fs::list(&drop_ins).unwrap_or_default() {
        text = text + "\n" + &std::fs::read_to_string(drop_in).unwrap_or_default();
    }
    text.lines().find(attaches).map(|line| printable(line.trim(), 40))
}

/// `source` tells where muster's file for an interface is, if it has one.
pub async fn activate(
    root: &Root,
    names: &[&str],
    source: fn(&str) -> String,
    limit: Duration,
) -> Result<()> {
    Command::find(root, "networkctl")?.arg("reload").run().await?;
    if !names.is_empty() {
        Command::find(root, "networkctl")?.arg("reconfigure").args(names).run().await?;
    }
    let began = Instant::now();
    for device in names.iter().filter_map(|name| Device::named(root, name)) {
        let described = root.at(source(&device.name)).exists();
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let file = file_in_effect(root, &device);
            let taken_up = file.as_ref().is_some_and(|file| file.contains("0-muster-")) == described;
            let settled =
                matches!(status(root, &device, "ADMIN_STATE").as_deref(), Some("configured" | "unmanaged"));
            let late = began.elapsed() >= SETTLING.min(limit);
            if taken_up && (settled || late) {
                break;
            }
            if late {
                bail!(
                    "systemd-networkd configures {} from {}",
                    device.name,
                    file.as_deref().unwrap_or("no file")
                );
            }
        }
    }
    Ok(())
}
