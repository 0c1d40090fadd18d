//! Hetzner Cloud.

use anyhow::Result;
use hyper::Method;
use muster_common::wire::CloudFacts;

use super::is_public_ipv6;
use super::service::{Service, instance_id};

pub async fn read(service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    let id = instance_id(service.value("/hetzner/v1/metadata/instance-id").await?)?;
    (facts.provider_id, facts.instance_id) = (Some(format!("hcloud://{id}")), Some(id));
    facts.zone = service.value("/hetzner/v1/metadata/availability-zone").await?;
    // The location, as Hetzner's own controller has it. The key `region` is a network zone.
    facts.region = facts.zone.as_ref().and_then(|zone| zone.split('-').next()).map(str::to_owned);
    let networks = service.body(Method::GET, "/hetzner/v1/metadata/private-networks").await?;
    facts.private_ipv4 = values_of("ip:", &networks.unwrap_or_default()).find_map(|ip| ip.parse().ok());
    facts.public_ipv4 = service.value("/hetzner/v1/metadata/public-ipv4").await?;
    let config = service.body(Method::GET, "/hetzner/v1/metadata/network-config").await?.unwrap_or_default();
    // A name server's address has no prefix length.
    let own = |address: &str| address.split_once('/')?.0.parse().ok().filter(is_public_ipv6);
    facts.public_ipv6 = values_of("address:", &config).find_map(own);
    Ok(())
}

/// The word after each `key` in YAML, at whatever depth.
fn values_of<'a>(key: &'a str, yaml: &'a str) -> impl Iterator<Item = &'a str> {
    let words =
        yaml.split(|c: char| c.is_whitespace() || "{}[],'\"".contains(c)).filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).filter(move |(word, _)| *word == key).map(|(_, value)| value)
}
