//! Which program runs an interface, and telling it of new files.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::devices::Device;
use super::{ifupdown, netplan, network_manager, networkd};
use crate::halt::Halt;
use crate::system::Root;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::enum_variant_names, reason = "NetworkManager is a name")]
pub enum Manager {
    NetworkManager,
    /// With systemd-networkd behind it. Where it writes for NetworkManager, that is spoken to directly.
    Netplan,
    Networkd,
    Ifupdown,
}

impl Manager {
    /// Where several run and nothing tells them apart, the first is taken.
    pub const ALL: [Self; 4] = [Self::NetworkManager, Self::Netplan, Self::Networkd, Self::Ifupdown];

    /// The one that it was written for, or that has it now, or that has an uplink, or any that runs.
    pub fn of(
        root: &Root,
        name: &str,
        before: Option<Self>,
        uplinks: &[(u32, String)],
    ) -> Result<Self, Halt> {
        let running = || Self::ALL.into_iter().filter(|manager| manager.runs(root));
        let owner = |name: &str| {
            let device = Device::named(root, name)?;
            running().find(|manager| manager.has(root, &device))
        };
        (before.filter(|manager| manager.runs(root)))
            .or_else(|| owner(name))
            .or_else(|| uplinks.iter().find_map(|(_, uplink)| owner(uplink)))
            .or_else(|| running().next())
            .ok_or_else(|| {
                Halt::failed(
                    "`network` needs systemd-networkd, NetworkManager, netplan or ifupdown, and none of them runs",
                    "enable and start one, or take `network` out of the spec",
                )
            })
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::NetworkManager => "NetworkManager",
            Self::Netplan => "netplan",
            Self::Networkd => "systemd-networkd",
            Self::Ifupdown => "ifupdown",
        }
    }

    pub fn runs(self, root: &Root) -> bool {
        let marked = |path: &str| root.at(path).symlink_metadata().is_ok();
        // systemd keeps this link while a unit is active, which spares asking it.
        let active = |unit: &str| marked(&format!("/run/systemd/units/invocation:{unit}.service"));
        match self {
            Self::NetworkManager => active("NetworkManager") || marked("/run/openrc/started/networkmanager"),
            Self::Netplan => active("systemd-networkd") && netplan::is_in_use(root),
            Self::Networkd => active("systemd-networkd"),
            Self::Ifupdown => ifupdown::runs(root),
        }
    }

    fn has(self, root: &Root, device: &Device<'_>) -> bool {
        match self {
            Self::NetworkManager => {
                network_manager::has(root, device) && !Self::has_other_owner(root, device)
            }
            Self::Netplan => {
                networkd::file_in_effect(root, device).is_some_and(|file| file.contains("-netplan-"))
            }
            Self::Networkd => networkd::file_in_effect(root, device).is_some(),
            Self::Ifupdown => ifupdown::has(root, &device.name),
        }
    }

    /// NetworkManager also lists an interface that it only watches.
    fn has_other_owner(root: &Root, device: &Device<'_>) -> bool {
        [Self::Networkd, Self::Ifupdown].iter().any(|other| other.runs(root) && other.has(root, device))
    }

    /// Puts the files into effect on these interfaces.
    pub async fn activate(self, root: &Root, names: &[&str], limit: Duration) -> Result<()> {
        match self {
            Self::NetworkManager => network_manager::activate(root, names, limit).await,
            Self::Netplan => netplan::activate(root, names, limit).await,
            Self::Networkd => networkd::activate(root, names, networkd::path, limit).await,
            Self::Ifupdown => ifupdown::activate(root, names).await,
        }
    }
}
