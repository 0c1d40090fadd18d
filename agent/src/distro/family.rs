//! Whether the cluster's ranges suit a controller that has only IPv6.

use std::net::IpAddr;

use muster_common::distro::Distro;
use muster_common::wire::{Assignment, Settings};

use crate::halt::Halt;

/// k3s picks ranges of the right family by itself. k0s's API server would exit, over and over.
pub fn check(assignment: &Assignment, settings: &Settings, address: IpAddr) -> Result<(), Halt> {
    let services = settings.config.get("network").and_then(|network| network["serviceCIDR"].as_str());
    let k0s_controller = assignment.distro == Distro::K0s && assignment.role.is_controller();
    if !k0s_controller || address.is_ipv6() == services.is_some_and(|range| range.contains(':')) {
        return Ok(());
    }
    Err(Halt::failed(
        format!("this controller's address {address} is not of the family of the cluster's service range"),
        "for IPv6, give `config.network.podCIDR` and `serviceCIDR` IPv6 ranges and add the flag \
         --feature-gates=IPv6SingleStack=true; or choose another address with `nodeIP`",
    ))
}
