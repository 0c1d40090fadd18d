//! Google Compute Engine.

use anyhow::Result;
use muster_common::wire::CloudFacts;

use super::is_public_ipv6;
use super::service::{Service, instance_id};

pub async fn read(service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    service.header = Some(("metadata-flavor", "Google".to_owned()));
    let path = |key: &str| format!("/computeMetadata/v1/instance/{key}");
    // These come as `projects/123/zones/europe-west1-b`.
    let last_part = |path: String| path.rsplit('/').next().map(str::to_owned);
    facts.instance_id = Some(instance_id(service.value(&path("id")).await?)?);
    facts.zone = service.value(&path("zone")).await?.and_then(last_part);
    facts.region = facts.zone.as_ref().and_then(|zone| Some(zone.rsplit_once('-')?.0.to_owned()));
    let project = service.value::<String>("/computeMetadata/v1/project/project-id").await?;
    let name = service.value::<String>(&path("name")).await?;
    if let (Some(project), Some(zone), Some(name)) = (project, &facts.zone, name) {
        facts.provider_id = Some(format!("gce://{project}/{zone}/{name}"));
    }
    facts.instance_type = service.value(&path("machine-type")).await?.and_then(last_part);
    facts.private_ipv4 = service.value(&path("network-interfaces/0/ip")).await?;
    facts.public_ipv4 = service.value(&path("network-interfaces/0/access-configs/0/external-ip")).await?;
    facts.public_ipv6 = service.value(&path("network-interfaces/0/ipv6s")).await?.filter(is_public_ipv6);
    Ok(())
}
