//! netplan, in front of systemd-networkd.
//!
//! It would merge a definition with another of the same id, and append their lists. So muster's has an id
//! of its own, whose generated file sorts first: networkd then ignores the other, which stays as it is.

use std::time::Duration;

use anyhow::Result;

use super::link::Link;
use super::networkd;
use super::plan::{Content, HEADER};
use crate::system::{Command, Root, fs, programs};

fn path(name: &str) -> String {
    format!("/etc/netplan/90-muster-{name}.yaml")
}

pub fn is_in_use(root: &Root) -> bool {
    let files = fs::list(&root.at("/etc/netplan")).unwrap_or_default();
    files.iter().any(|file| file.extension().is_some_and(|ending| ending == "yaml"))
        && programs::find(root, "netplan").is_some()
}

fn quoted(items: &[impl ToString]) -> String {
    items.iter().map(|item| format!("\"{}\"", item.to_string())).collect::<Vec<_>>().join(", ")
}

pub fn file(link: &Link) -> (String, Content) {
    let (name, wanted) = (&link.name, &link.wanted);
    let matching =
        link.mac.as_ref().map_or(format!("name: \"{name}\""), |mac| format!("macaddress: \"{mac}\""));
    let mut lines = vec![
        format!("{HEADER}network:\n  version: 2\n  ethernets:\n    0-muster-{name}:"),
        "renderer: networkd".to_owned(),
        format!("match: {{{matching}}}"),
        format!("optional: {}", link.is_spare()),
        format!("dhcp4: {}", wanted.dhcp),
        format!("dhcp6: {}", wanted.dhcp6),
        format!("accept-ra: {}", wanted.accept_ra),
        format!("addresses: [{}]", quoted(&wanted.addresses)),
        format!(
            "nameservers: {{addresses: [{}], search: [{}]}}",
            quoted(&wanted.dns),
            quoted(&wanted.search)
        ),
    ];
    lines.extend(wanted.mtu.map(|mtu| format!("mtu: {mtu}")));
    // netplan insists that both families have the same.
    let metric = link.metric().map(|metric| format!(", route-metric: {metric}")).unwrap_or_default();
    for (family, _) in [("dhcp4", wanted.dhcp), ("dhcp6", wanted.dhcp6)].iter().filter(|(_, on)| *on) {
        lines.push(format!("{family}-overrides: {{use-mtu: {}{metric}}}", wanted.mtu.is_none()));
    }
    let routes = link.routes();
    lines.extend(routes.first().map(|_| "routes:".to_owned()));
    for route in routes {
        let via = route.via.map_or("scope: link".to_owned(), |via| format!("via: \"{via}\""));
        let on_link = if link.is_on_link(&route) { ", on-link: true" } else { "" };
        let metric = route.metric.map(|metric| format!(", metric: {metric}")).unwrap_or_default();
        lines.push(format!("  - {{to: \"{}\", {via}{on_link}{metric}}}", route.to));
    }
    (path(name), Content { text: lines.join("\n      ") + "\n", mode: 0o600 })
}

/// Not `netplan apply`, which restarts every interface.
pub async fn activate(root: &Root, names: &[&str], limit: Duration) -> Result<()> {
    Command::find(root, "netplan")?.arg("generate").run().await?;
    networkd::activate(root, names, path, limit).await
}
