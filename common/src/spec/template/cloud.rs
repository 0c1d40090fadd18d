//! The facts that come from a cloud, and what to say while one is lacking.

use super::plain_word;
use crate::ids::NodeName;
use crate::wire::{CloudFacts, Facts, Reason};

pub const NAMES: &[&str] = &[
    "facts.cloud",
    "facts.instanceId",
    "facts.instanceType",
    "facts.region",
    "facts.zone",
    "facts.privateIPv4",
    "facts.publicIPv4",
    "facts.publicIPv6",
];

pub fn fact(cloud: &CloudFacts, name: &str) -> Option<String> {
    match name {
        "facts.cloud" => Some(cloud.name.to_string()),
        "facts.instanceId" => cloud.instance_id.as_deref().map(plain_word),
        "facts.instanceType" => cloud.instance_type.as_deref().map(plain_word),
        "facts.region" => cloud.region.as_deref().map(plain_word),
        "facts.zone" => cloud.zone.as_deref().map(plain_word),
        "facts.privateIPv4" => cloud.private_ipv4.map(|ip| ip.to_string()),
        "facts.publicIPv4" => cloud.public_ipv4.map(|ip| ip.to_string()),
        "facts.publicIPv6" => cloud.public_ipv6.map(|ip| ip.to_string()),
        _ => None,
    }
}

/// `None` for a name that is not a cloud's.
pub fn why_lacking(facts: &Facts, name: &str) -> Option<Reason> {
    let what = match name {
        "facts.privateIPv4" => "private IPv4 address",
        "facts.publicIPv4" => "public IPv4 address",
        "facts.publicIPv6" => "public IPv6 address",
        "facts.instanceType" => "instance type",
        "facts.instanceId" => "instance id",
        _ => name.strip_prefix("facts.").filter(|_| NAMES.contains(&name))?,
    };
    Some(lacking(facts, &format!("`{name}`"), what, "use a variable in its place"))
}

pub fn is_auto(external_ip: &str) -> bool {
    external_ip.trim().eq_ignore_ascii_case("auto")
}

/// What `externalIP: auto` comes to. IPv6 is no stopgap: the IPv4 address that followed would restart the node.
pub fn external_ip(facts: &Facts, node: &NodeName) -> Result<String, Reason> {
    let address = facts.cloud.as_ref().and_then(|cloud| {
        let has_only_ipv6 = facts.ipv4.is_none() && cloud.private_ipv4.is_none();
        fact(cloud, "facts.publicIPv4").or(fact(cloud, "facts.publicIPv6").filter(|_| has_only_ipv6))
    });
    address.ok_or_else(|| {
        let instead = format!("set `nodes.{node}.externalIP` in the spec and apply it");
        lacking(facts, "`externalIP: auto`", "public IPv4 address", &instead)
    })
}

fn lacking(facts: &Facts, user: &str, what: &str, instead: &str) -> Reason {
    let Some(CloudFacts { name, instance_id, trouble, .. }) = &facts.cloud else {
        let cause = format!("{user} needs a cloud's metadata, and this machine's agent has found no cloud");
        return Reason::new(cause).with_fix(instead);
    };
    match (trouble, instance_id) {
        (Some(trouble), _) => {
            Reason::new(format!("{user} waits for the metadata service of {name}: {trouble}"))
                .with_fix(format!("let the machine reach its metadata service, or {instead}"))
        }
        (None, None) => Reason::new(format!("{user} waits for the metadata service of {name}")),
        (None, Some(_)) if what.ends_with("address") => {
            Reason::new(format!("{user} waits for {name} to give this machine a {what}"))
                .with_fix(format!("attach one to the machine, or {instead}"))
        }
        (None, Some(_)) => {
            Reason::new(format!("{user} has no value: {name} tells this machine no {what}")).with_fix(instead)
        }
    }
}
