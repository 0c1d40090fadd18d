//! Debian's ifupdown, ifupdown-ng and busybox's.
//!
//! They disagree on how to write a second address or a gateway outside the subnet, and agree on commands.
//! So a stanza leaves only DHCP to them, and does the rest with `ip`.

mod dhcpcd;
mod interfaces;

use anyhow::{Result, bail};
use interfaces::{MAIN, Source};

use super::devices::Device;
use super::link::Link;
use super::manager::Manager;
use super::marks;
use super::plan::{Content, HEADER, Plan, ip};
use crate::system::{Command, Root, programs};

/// Debian's is first.
const STATE_FILES: [&str; 3] = ["/run/network/ifstate", "/run/ifstate", "/var/run/ifstate"];
const CLOUD_INIT_FOLDER: &str = "/etc/cloud/cloud.cfg.d";

pub fn runs(root: &Root) -> bool {
    root.at(MAIN).exists()
        && STATE_FILES.iter().any(|file| root.at(file).exists())
        && programs::find(root, "ifup").is_some()
}

pub fn has(root: &Root, name: &str) -> bool {
    STATE_FILES.iter().any(|file| root.text(file).lines().any(|line| line.split('=').next() == Some(name)))
}

fn is_debians(root: &Root) -> bool {
    // The other two are one program with links for its commands.
    programs::find(root, "ifup").is_some_and(|program| !program.is_symlink())
}

pub fn plan(root: &Root, plan: &mut Plan, links: &[Link]) -> Result<()> {
    let links: Vec<&Link> = links.iter().filter(|link| link.manager == Manager::Ifupdown).collect();
    let names: Vec<&str> = links.iter().map(|link| link.name.as_str()).collect();

    // Before the rest, so that no boot finds muster's stanzas with cloud-init about to write over them.
    let wanted = !links.is_empty() && root.at(CLOUD_INIT_FOLDER).is_dir();
    let disabled = Content { text: format!("{HEADER}network: {{config: disabled}}\n"), mode: 0o644 };
    plan.want(root, &format!("{CLOUD_INIT_FOLDER}/99-muster-network.cfg"), wanted.then_some(disabled))?;

    let sources = interfaces::read_all(root)?;
    let mut stanzas = String::new();
    for link in &links {
        let stanza = stanza(root, link, &sources)?;
        let written = sources.iter().any(|source| source.content.text.contains(&stanza));
        let contested = sources.iter().any(|source| source.others_define(&link.name));
        // Without udev, nothing starts an interface that appeared after the boot scripts ran.
        let down = Device::named(root, &link.name).is_some_and(|device| !device.is_up());
        if !written || contested || down {
            plan.touch(link);
        }
        stanzas += &stanza;
    }
    for source in &sources {
        let text =
            marks::with_block_last(source.hiding(&names), if source.path == MAIN { &stanzas } else { "" });
        plan.want(root, &source.path, Some(Content { text, mode: source.content.mode }))?;
    }
    dhcpcd::plan(root, plan, &links)
}

fn stanza(root: &Root, link: &Link, sources: &[Source]) -> Result<String> {
    let (name, wanted) = (&link.name, &link.wanted);
    let mut text = format!("# {name}\n");
    // busybox refuses a second `auto`, and only Debian's knows `allow-hotplug`.
    for word in ["auto"].into_iter().chain(is_debians(root).then_some("allow-hotplug")) {
        if !sources.iter().any(|source| source.others_list(word, name)) {
            text += &format!("{word} {name}\n");
        }
    }
    // 2 takes advertisements even once Kubernetes turns forwarding on. A kernel may have no IPv6.
    let set_ipv6 =
        |key: &str, value: u32| format!("echo {value} >/proc/sys/net/ipv6/conf/{name}/{key} || true");
    let by_dhcpcd = wanted.dhcp6 && dhcpcd::is_the_client(root);
    let mut lines =
        vec![format!("iface {name} inet {}", if wanted.dhcp || by_dhcpcd { "dhcp" } else { "manual" })];
    lines.push(format!("pre-up {}", set_ipv6("accept_ra", if wanted.accept_ra { 2 } else { 0 })));
    if let Some(metric) = link.metric() {
        lines.extend(wanted.dhcp.then(|| format!("metric {metric}")));
        lines.extend(wanted.accept_ra.then(|| format!("pre-up {}", set_ipv6("ra_defrtr_metric", metric))));
    }
    lines.push(format!("pre-up ip link set dev {name} up"));
    lines.extend(wanted.mtu.map(|mtu| format!("up ip link set dev {name} mtu {mtu}")));
    lines
        .extend(wanted.addresses.iter().map(|address| format!("up ip address replace {address} dev {name}")));
    for route in link.routes() {
        let family = if route.to.addr().is_ipv6() { "-6" } else { "-4" };
        let via = route.via.map(|via| format!(" via {via}")).unwrap_or_default();
        let metric = route.metric.map(|metric| format!(" metric {metric}")).unwrap_or_default();
        let on_link = if link.is_on_link(&route) { " onlink" } else { "" };
        lines.push(format!("up ip {family} route replace {}{via} dev {name}{metric}{on_link}", route.to));
    }
    let servers: Vec<_> = wanted.dns.iter().map(ToString::to_string).collect();
    for (key, list) in [("dns-nameservers", &servers), ("dns-search", &wanted.search)] {
        lines.extend(list.first().map(|_| format!("{key} {}", list.join(" "))));
    }
    lines.push(format!("post-down {}", set_ipv6("accept_ra", 1)));
    lines.push(format!("post-down ip address flush dev {name} scope global"));
    text += &(lines.join("\n    ") + "\n");
    if wanted.dhcp6 && !by_dhcpcd {
        if !is_debians(root) || programs::find(root, "dhclient").is_none() {
            bail!("interface {name} has `dhcp6`, which needs dhcpcd, or Debian's ifupdown with dhclient");
        }
        text += &format!("iface {name} inet6 dhcp\n    accept_ra {}\n", if wanted.accept_ra { 2 } else { 0 });
    }
    Ok(text + "\n")
}

/// Before the files change, since they also say how to stop an interface.
pub async fn release(root: &Root, names: &[&str]) {
    for name in names {
        // It fails for an interface that is unknown or half up, which is no obstacle.
        if let Ok(ifdown) = Command::find(root, "ifdown") {
            let _ = ifdown.args(["-f", name]).run().await;
        }
        // Leftovers would hide a fault until the next boot.
        ip(root, &format!("address flush dev {name} scope global")).await;
        ip(root, &format!("link set dev {name} down")).await;
    }
}

pub async fn activate(root: &Root, names: &[&str]) -> Result<()> {
    let sources = interfaces::read_all(root)?;
    let mut defined: Vec<&str> = sources.iter().flat_map(Source::defined).collect();
    // An alias such as `eth0:1` went down with its interface, and comes up after it.
    defined.retain(|defined| defined.split(':').next().is_some_and(|name| names.contains(&name)));
    let mut outcome = Ok(());
    for name in defined.into_iter().collect::<std::collections::BTreeSet<_>>() {
        outcome = outcome.and(Command::find(root, "ifup")?.args(["-f", name]).run().await.map(drop));
    }
    outcome
}
