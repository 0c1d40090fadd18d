//! Amazon EC2, by IMDSv2 alone.

use anyhow::{Context, Result};
use hyper::Method;
use muster_common::wire::{AwsIdentity, Cloud, CloudFacts};

use super::is_public_ipv6;
use super::service::{Service, instance_id};
use crate::system::Root;

/// Longer than a reading can take.
const TOKEN_SECONDS: &str = "600";

async fn sign_in(service: &mut Service) -> Result<()> {
    service.header = Some(("x-aws-ec2-metadata-token-ttl-seconds", TOKEN_SECONDS.to_owned()));
    let token = service.body(Method::PUT, "/latest/api/token").await?.context("it gives no IMDSv2 token")?;
    service.header = Some(("x-aws-ec2-metadata-token", token.trim().to_owned()));
    Ok(())
}

pub async fn read(service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    sign_in(service).await?;
    let id = instance_id(service.value("/latest/meta-data/instance-id").await?)?;
    facts.instance_id = Some(id.clone());
    facts.zone = service.value("/latest/meta-data/placement/availability-zone").await?;
    facts.provider_id = facts.zone.as_ref().map(|zone| format!("aws:///{zone}/{id}"));
    facts.region = service.value("/latest/meta-data/placement/region").await?;
    facts.instance_type = service.value("/latest/meta-data/instance-type").await?;
    facts.private_ipv4 = service.value("/latest/meta-data/local-ipv4").await?;
    facts.public_ipv4 = service.value("/latest/meta-data/public-ipv4").await?;
    let mut ipv6 = service.value("/latest/meta-data/ipv6").await?;
    if ipv6.is_none()
        && let Some(mac) = service.value::<String>("/latest/meta-data/mac").await?
        && mac.chars().all(|c| c.is_ascii_hexdigit() || c == ':')
    {
        ipv6 = service.value(&format!("/latest/meta-data/network/interfaces/macs/{mac}/ipv6s")).await?;
    }
    facts.public_ipv6 = ipv6.filter(is_public_ipv6);
    Ok(())
}

/// Either signature may be empty.
pub async fn identity(root: &Root) -> Result<Option<AwsIdentity>> {
    let mut service = Service::of(root, Cloud::Aws)?;
    sign_in(&mut service).await?;
    let mut parts = ["document", "signature", "rsa2048"].map(String::from);
    for part in &mut parts {
        let path = format!("/latest/dynamic/instance-identity/{part}");
        *part = service.body(Method::GET, &path).await?.unwrap_or_default();
    }
    let [document, signature, rsa2048] = parts;
    Ok((!document.is_empty()).then_some(AwsIdentity { document, signature, rsa2048 }))
}
