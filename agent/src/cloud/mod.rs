//! Which cloud this machine is in, and what that cloud says of it.
//!
//! To add a cloud, name it in `Cloud`, tell it by its DMI in `detect`, and give it a module that [`read`] calls.

mod aws;
mod azure;
mod detect;
mod digitalocean;
mod gcp;
mod hetzner;
mod lookout;
mod memory;
mod openstack;
mod placement;
mod service;

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Result;
pub use detect::detect;
pub use lookout::{Lookout, aws_identity, watch};
use muster_common::wire::{Cloud, CloudFacts};
pub use placement::{Placement, STEP, placement};
use service::Service;

use crate::system::Root;

/// Asks once. What was learned before a failure is kept, beside the `trouble`.
/// `on_disk` allows a look at a config drive if the service gives nothing.
pub async fn ask(root: &Root, cloud: Cloud, on_disk: bool) -> CloudFacts {
    let mut facts = CloudFacts::of(cloud);
    let Err(error) = Box::pin(read(root, &mut facts)).await else { return facts };
    let mut trouble = format!("{error:#}");
    if on_disk
        && cloud == Cloud::OpenStack
        && facts.instance_id.is_none()
        && let Err(error) = Box::pin(openstack::read_drive(root, &mut facts)).await
    {
        trouble += &format!("; the config drive: {error:#}");
    }
    CloudFacts { trouble: Some(trouble), ..facts }
}

/// Each reader takes the public IPv4 address before the IPv6 one, so that one who is cut short never
/// makes a machine look as if it had only IPv6.
async fn read(root: &Root, facts: &mut CloudFacts) -> Result<()> {
    let service = &mut Service::of(root, facts.name)?;
    match facts.name {
        Cloud::Aws => aws::read(service, facts).await,
        Cloud::Hetzner => hetzner::read(service, facts).await,
        Cloud::OpenStack => openstack::read(root, service, facts).await,
        Cloud::Gcp => gcp::read(service, facts).await,
        Cloud::Azure => azure::read(service, facts).await,
        Cloud::DigitalOcean => digitalocean::read(service, facts).await,
    }
}

fn is_public_ipv4(ip: &Ipv4Addr) -> bool {
    let behind_carrier_nat = matches!(ip.octets(), [100, 64..128, ..]);
    !(ip.is_private()
        || ip.is_link_local()
        || ip.is_loopback()
        || ip.is_documentation()
        || behind_carrier_nat)
}

/// In 2000::/3. Clouds hand out unique local addresses under the same keys.
fn is_public_ipv6(ip: &Ipv6Addr) -> bool {
    ip.segments()[0] >> 13 == 1
}

#[cfg(test)]
mod tests;
