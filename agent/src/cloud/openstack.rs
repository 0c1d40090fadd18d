//! OpenStack, from Nova's metadata service or else from the config drive.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use muster_common::wire::CloudFacts;

use super::service::{Document, Service, instance_id};
use super::{is_public_ipv4, is_public_ipv6};
use crate::system::network::Network;
use crate::system::{Command, Root, fs};

const OWN_DOCUMENT: &str = "/openstack/latest/meta_data.json";
const DRIVE_EC2_DOCUMENT: &str = "/ec2/latest/meta-data.json";
const DRIVES: [&str; 2] = ["/dev/disk/by-label/config-2", "/dev/disk/by-label/CONFIG-2"];
/// Below a private folder, since the drive holds the user-data.
const MOUNT: &str = "/run/muster/config-drive/mount";
const MOUNT_LIMIT: Duration = Duration::from_secs(10);

pub async fn read(root: &Root, service: &mut Service, facts: &mut CloudFacts) -> Result<()> {
    identify(&service.document(OWN_DOCUMENT).await?, facts)?;
    facts.instance_type = service.value("/latest/meta-data/instance-type").await?;
    facts.private_ipv4 = service.value("/latest/meta-data/local-ipv4").await?;
    facts.public_ipv4 = service.value("/latest/meta-data/public-ipv4").await?;
    add_own_addresses(root, facts)
}

/// The drive is written once, so it knows no floating IP that came later.
pub async fn read_drive(root: &Root, facts: &mut CloudFacts) -> Result<()> {
    let Some(drive) = DRIVES.map(|path| root.at(path)).into_iter().find(|path| path.exists()) else {
        return Ok(());
    };
    let folder = root.at(MOUNT);
    fs::create_folder(fs::parent(&folder), 0o700)?;
    fs::create_folder(&folder, 0o700)?;
    let mount = Command::find(root, "mount")?.args(["-o", "ro,nodev,nosuid,noexec"]).arg(drive).arg(&folder);
    mount.within(MOUNT_LIMIT).run().await?;
    let [own, ec2] = [OWN_DOCUMENT, DRIVE_EC2_DOCUMENT].map(|path| root.text(format!("{MOUNT}{path}")));
    Command::find(root, "umount")?.arg(&folder).within(MOUNT_LIMIT).run().await?;

    identify(&Document::parse(&own, OWN_DOCUMENT)?, facts)?;
    let ec2 = Document::parse(&ec2, DRIVE_EC2_DOCUMENT)?;
    facts.instance_type = ec2.value("/instance-type")?;
    facts.private_ipv4 = ec2.value("/local-ipv4")?;
    facts.public_ipv4 = ec2.value("/public-ipv4")?;
    add_own_addresses(root, facts)
}

fn identify(document: &Document, facts: &mut CloudFacts) -> Result<()> {
    let id = instance_id(document.value("/uuid")?)?;
    (facts.provider_id, facts.instance_id) = (Some(format!("openstack:///{id}")), Some(id));
    facts.zone = document.value("/availability_zone")?;
    Ok(())
}

/// Nova calls only a floating IP public, though a server may be on a public network. It tells of no IPv6.
fn add_own_addresses(root: &Root, facts: &mut CloudFacts) -> Result<()> {
    if let Some(fixed) = facts.private_ipv4.take_if(|ip| is_public_ipv4(ip)) {
        facts.public_ipv4.get_or_insert(fixed);
    }
    facts.public_ipv6 = Network::read(root)?.default_ipv6().and_then(|address| match address.ip {
        IpAddr::V6(ip) => Some(ip).filter(is_public_ipv6),
        IpAddr::V4(_) => None,
    });
    Ok(())
}
