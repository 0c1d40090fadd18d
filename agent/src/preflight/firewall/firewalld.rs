//! Reading what `firewall-cmd --list-all-zones` prints.

use muster_common::ports::Protocol;
use muster_common::wire::NodeIp;

use super::rules::covers;
use super::{Closed, Inbound};
use crate::preflight::Candidate;
use crate::system::Root;

struct Zone<'a> {
    name: &'a str,
    lines: Vec<&'a str>,
}

pub(super) fn closed(candidate: &Candidate<'_>, listing: &str, inbound: &Inbound<'_>) -> Option<Closed> {
    let (root, address, zones) = (candidate.root, candidate.address.as_ref(), parse(listing));
    let settings = root.text("/etc/firewalld/firewalld.conf");
    let default =
        settings.lines().find_map(|line| line.strip_prefix("DefaultZone=")).map_or("public", str::trim);
    let has_interface =
        |zone: &&Zone| zone.field("interfaces").any(|name| address.is_some_and(|own| own.interface == name));
    let own = zones.iter().find(has_interface).or(zones.iter().find(|zone| zone.name == default))?;
    // The other nodes are most likely in the range that this one is in.
    let has_neighbors = |zone: &&Zone| {
        zone.field("sources").any(|source| match (source.parse().map(NodeIp::Cidr), address) {
            (Ok(NodeIp::Cidr(range)), Some(own)) => range.contains(&own.ip),
            _ => true,
        })
    };
    let deciding: Vec<&Zone> = zones.iter().filter(has_neighbors).chain([own]).collect();
    let is_closed = |port: &(Protocol, u16)| !deciding.iter().any(|zone| zone.admits(root, *port));
    let ports: Vec<_> = inbound.ports.iter().copied().filter(is_closed).collect();

    let opening: String =
        ports.iter().map(|(protocol, port)| format!(" --add-port={port}/{protocol}")).collect();
    let placed =
        |network: &&String| zones.iter().any(|zone| zone.field("sources").any(|source| source == *network));
    let untrusted = inbound.networks.iter().filter(|network| !placed(network));
    let trusting: String = untrusted.map(|network| format!(" --add-source={network}")).collect();
    let mut commands = vec![format!("firewall-cmd --permanent --zone={}{opening}", own.name)];
    commands
        .extend((!trusting.is_empty()).then(|| format!("firewall-cmd --permanent --zone=trusted{trusting}")));
    commands.push("firewall-cmd --reload".to_owned());
    (!ports.is_empty()).then_some(Closed { firewall: "firewalld", ports, commands, saving: "" })
}

fn parse(listing: &str) -> Vec<Zone<'_>> {
    let mut zones: Vec<Zone> = Vec::new();
    for line in listing.lines().filter(|line| !line.trim().is_empty()) {
        match zones.last_mut() {
            Some(zone) if line.starts_with(char::is_whitespace) => zone.lines.push(line.trim()),
            _ => zones.push(Zone { name: line.split(' ').next().unwrap_or_default(), lines: Vec::new() }),
        }
    }
    zones
}

impl<'a> Zone<'a> {
    fn field(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let value = self.lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().split_whitespace()
    }

    fn admits(&self, root: &Root, port: (Protocol, u16)) -> bool {
        let listed = |entry: &str| {
            entry.split_once('/').is_some_and(|(range, protocol)| is_among(port, protocol, range))
        };
        let by_rule = |rule: &&str| match attribute(rule, "service name") {
            Some(service) => service_admits(root, service, port, true),
            None => {
                names(rule, port)
                    || !(rule.contains(" port ") || rule.contains(" protocol ") || rule.contains(" icmp"))
            }
        };
        self.field("target").any(|target| target == "ACCEPT")
            || self.field("protocols").any(|protocol| protocol == port.0.as_str())
            || self.field("ports").any(listed)
            || self.field("services").any(|service| service_admits(root, service, port, true))
            || self
                .lines
                .iter()
                .filter(|line| line.starts_with("rule ") && line.contains(" accept"))
                .any(by_rule)
    }
}

fn service_admits(root: &Root, service: &str, port: (Protocol, u16), with_included: bool) -> bool {
    let texts =
        ["/etc", "/usr/lib"].map(|folder| root.text(format!("{folder}/firewalld/services/{service}.xml")));
    let text = texts.iter().find(|text| !text.is_empty()).map_or("", String::as_str);
    text.split('<').any(|element| match attribute(element, "include service") {
        Some(included) => with_included && service_admits(root, included, port, false),
        None => element.starts_with("port ") && names(element, port),
    })
}

/// A rich rule and a service's XML both write `port="80"` and `protocol="tcp"`.
fn names(text: &str, port: (Protocol, u16)) -> bool {
    attribute(text, "protocol")
        .zip(attribute(text, "port"))
        .is_some_and(|(protocol, range)| is_among(port, protocol, range))
}

fn attribute<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split_once(&format!("{name}=\""))?.1.split('"').next()
}

fn is_among(port: (Protocol, u16), protocol: &str, range: &str) -> bool {
    protocol == port.0.as_str() && covers(range, port.1) == Some(true)
}
