//! Telling the cloud from the firmware. Probing would not do: OpenStack answers on AWS's paths too.

use muster_common::wire::{Cloud, Mark};

use super::service;
use crate::system::Root;

const AZURE_TAG: &str = "7783-7084-3265-9085-8269-3286-77";
const OPENSTACK_NAMES: [&str; 6] = [
    "openstack nova",
    "openstack compute",
    "opentelekomcloud",
    "sap ccloud vm",
    "huaweicloud",
    "samsung cloud platform",
];

fn dmi(root: &Root, name: &str) -> String {
    root.text(format!("/sys/class/dmi/id/{name}")).trim().to_ascii_lowercase()
}

/// `None` also where the machine's owner has turned the metadata service off.
pub fn detect(root: &Root) -> Option<Cloud> {
    let [vendor, product, tag] =
        ["sys_vendor", "product_name", "chassis_asset_tag"].map(|name| dmi(root, name));
    if service::is_turned_off(root) {
        None
    } else if vendor == "hetzner" {
        Some(Cloud::Hetzner)
    } else if vendor == "digitalocean" {
        Some(Cloud::DigitalOcean)
    } else if tag == AZURE_TAG {
        Some(Cloud::Azure)
    } else if product == "google compute engine" || dmi(root, "product_serial").starts_with("googlecloud-") {
        Some(Cloud::Gcp)
    } else if OPENSTACK_NAMES.iter().any(|name| *name == product || *name == tag) {
        Some(Cloud::OpenStack)
    } else {
        is_aws(root, &vendor).then_some(Cloud::Aws)
    }
}

fn is_aws(root: &Root, vendor: &str) -> bool {
    let board = dmi(root, "board_asset_tag");
    let is_instance_id = |digits: &str| digits.len() >= 8 && digits.chars().all(|c| c.is_ascii_hexdigit());
    if vendor == "amazon ec2" || board.strip_prefix("i-").is_some_and(is_instance_id) {
        return true;
    }
    // The first group's bytes may be swapped.
    let is_marked = |uuid: &String| {
        uuid.starts_with("ec2") || (uuid.get(6..8) == Some("ec") && uuid.get(4..5) == Some("2"))
    };
    let uuids = [dmi(root, "product_uuid"), root.text("/sys/hypervisor/uuid").to_ascii_lowercase()];
    // One random UUID in 2000 looks so too, but its machine names another maker.
    ["", "xen"].contains(&vendor) && uuids.iter().any(is_marked)
}

/// Differs on another instance that is given this disk.
pub fn instance(root: &Root) -> Mark {
    Mark::of(&["product_uuid", "product_serial", "board_asset_tag"].map(|name| dmi(root, name)).join("\n"))
}
