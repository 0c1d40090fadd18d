//! Microsoft Azure.

use anyhow::Result;
use muster_common::wire::CloudFacts;

use super::is_public_ipv6;
use super::service::{Service, instance_id};

pub async fn read(service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    service.header = Some(("metadata", "true".to_owned()));
    let instance = service.document("/metadata/instance?api-version=2021-08-01").await?;
    facts.instance_id = Some(instance_id(instance.value("/compute/vmId")?)?);
    facts.provider_id = instance.value::<String>("/compute/resourceId")?.as_deref().map(provider_id);
    facts.region = instance.value::<String>("/compute/location")?.map(|region| region.to_ascii_lowercase());
    // Alone it is a digit.
    let zone = instance.value::<String>("/compute/zone")?;
    facts.zone = facts.region.as_ref().zip(zone).map(|(region, zone)| format!("{region}-{zone}"));
    facts.instance_type = instance.value("/compute/vmSize")?;
    facts.private_ipv4 = instance.value("/network/interface/0/ipv4/ipAddress/0/privateIpAddress")?;
    facts.public_ipv4 = instance.value("/network/interface/0/ipv4/ipAddress/0/publicIpAddress")?;
    let mut ipv6 = instance.value("/network/interface/0/ipv6/ipAddress/0/publicIpAddress")?;
    if facts.public_ipv4.is_none() {
        // A machine's own addresses of the Standard SKU are listed only here.
        let balancer = service.document("/metadata/loadbalancer?api-version=2020-10-01").await?;
        for index in 0.. {
            let pointer = format!("/loadbalancer/publicIpAddresses/{index}/frontendIpAddress");
            let Some(address) = balancer.value::<String>(&pointer)? else { break };
            facts.public_ipv4 = facts.public_ipv4.or(address.parse().ok());
            ipv6 = ipv6.or(address.trim_matches(['[', ']']).parse().ok());
        }
    }
    facts.public_ipv6 = ipv6.filter(is_public_ipv6);
    Ok(())
}

/// Azure's controllers write the resource group in lower case.
fn provider_id(resource: &str) -> String {
    let mut parts: Vec<String> = resource.split('/').map(str::to_owned).collect();
    let group = parts.iter_mut().skip_while(|part| !part.eq_ignore_ascii_case("resourceGroups")).nth(1);
    group.into_iter().for_each(|group| group.make_ascii_lowercase());
    format!("azure://{}", parts.join("/"))
}
