//! Whether the host's own firewall keeps other machines from the distro's ports.
//!
//! This only ever warns. Rules can say more than is read here, and another node's failure to get
//! through is the proof.

mod firewalld;
mod iptables;
mod nftables;
mod rules;

use std::net::IpAddr;

use muster_common::ports::{Party, Port, Protocol, Service};
use muster_common::wire::Check;

use super::{Candidate, Finding};
use crate::system::Command;

/// What a node must take in.
struct Inbound<'a> {
    ports: Vec<(Protocol, u16)>,
    /// The ranges of pods and services.
    networks: &'a [String],
    ipv6: bool,
}

struct Closed {
    firewall: &'static str,
    ports: Vec<(Protocol, u16)>,
    commands: Vec<String>,
    /// How to keep the change across a reboot, where the commands do not.
    saving: &'static str,
}

pub async fn check(candidate: &Candidate<'_>) -> Finding {
    let traffic = &candidate.setup.traffic;
    let mut needed: Vec<&Port> = Vec::new();
    for listener in traffic.heard_by(candidate.role) {
        // A lone node's API is of no use to anyone unless they can reach it.
        let called = listener.port.from != Party::Itself || listener.service == Service::Api;
        let known = needed
            .iter()
            .any(|port| (port.protocol, port.port) == (listener.port.protocol, listener.port.port));
        if called && !known && listener.service != Service::Optional {
            needed.push(&listener.port);
        }
    }
    let inbound = Inbound {
        ports: needed.iter().filter_map(|port| Some((port.protocol, port.port?))).collect(),
        networks: if candidate.role.runs_pods() { &traffic.networks } else { &[] },
        ipv6: matches!(candidate.address.as_ref().map(|address| address.ip), Some(IpAddr::V6(_))),
    };
    let Some(closed) = find_closed(candidate, &inbound).await else {
        return Finding::pass(Check::Firewall, "no rule was found that closes a port that is needed");
    };
    let is_closed = |port: &&&Port| closed.ports.contains(&(port.protocol, port.port.unwrap_or_default()));
    let named: Vec<String> =
        needed.iter().filter(is_closed).map(|port| format!("{port} ({})", port.purpose)).collect();
    let message = format!("this machine's firewall ({}) closes {}", closed.firewall, named.join(", "));
    let fix = format!(
        "run `{}`{}; on a public network, admit only the sources that `muster ports` names",
        closed.commands.join(" && "),
        closed.saving
    );
    Finding::warning(Check::Firewall, message, fix)
}

async fn find_closed(candidate: &Candidate<'_>, inbound: &Inbound<'_>) -> Option<Closed> {
    let root = candidate.root;
    let output = async |program: &str, arguments: &[&str]| {
        Command::find(root, program).ok()?.args(arguments).run().await.ok()
    };
    // It takes a third of a second, so it is asked only if it has run since boot. It fails if it has stopped.
    if root.at("/run/firewalld").exists()
        && let Some(zones) = output("firewall-cmd", &["--list-all-zones"]).await
    {
        return firewalld::closed(candidate, &zones, inbound);
    }
    // Unlike `iptables`, this loads no module and makes no table.
    let saved = output(if inbound.ipv6 { "ip6tables-save" } else { "iptables-save" }, &[]).await;
    if let Some(closed) = saved.as_deref().and_then(|saved| iptables::closed(saved, inbound)) {
        return Some(closed);
    }
    nftables::closed(&output("nft", &["--terse", "list", "ruleset"]).await?, inbound)
}

impl Inbound<'_> {
    fn own_networks(&self) -> impl Iterator<Item = &String> {
        self.networks.iter().filter(|network| network.contains(':') == self.ipv6)
    }
}

/// The numbers of one protocol, with commas between them.
fn by_protocol(ports: &[(Protocol, u16)]) -> Vec<(Protocol, String)> {
    /// The most that iptables takes in one rule.
    const MOST: usize = 15;
    let mut lists = Vec::new();
    for protocol in [Protocol::Tcp, Protocol::Udp] {
        let numbers: Vec<String> =
            ports.iter().filter(|port| port.0 == protocol).map(|port| port.1.to_string()).collect();
        lists.extend(numbers.chunks(MOST).map(|chunk| (protocol, chunk.join(","))));
    }
    lists
}
