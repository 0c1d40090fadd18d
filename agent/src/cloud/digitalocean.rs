//! DigitalOcean, which has no zones and does not tell a droplet its size.

use anyhow::Result;
use muster_common::wire::CloudFacts;

use super::service::{Service, instance_id};

pub async fn read(service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    let droplet = service.document("/metadata/v1.json").await?;
    let id = instance_id(droplet.value("/droplet_id")?)?;
    (facts.provider_id, facts.instance_id) = (Some(format!("digitalocean://{id}")), Some(id));
    facts.region = droplet.value("/region")?;
    facts.private_ipv4 = droplet.value("/interfaces/private/0/ipv4/ip_address")?;
    facts.public_ipv4 = droplet.value("/interfaces/public/0/ipv4/ip_address")?;
    facts.public_ipv6 = droplet.value("/interfaces/public/0/ipv6/ip_address")?;
    Ok(())
}
