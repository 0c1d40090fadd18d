//! An entry of the spec, bound to one of this machine's interfaces.

use muster_common::wire::{Interface, InterfaceMatch, StaticRoute};
use serde::{Deserialize, Serialize};

use super::devices::Device;
use super::manager::Manager;
use super::networkd;
use crate::halt::Halt;
use crate::system::Root;
use crate::system::network::uplinks;

/// Above the metric that any manager or DHCP client gives a default route by itself.
const FIRST_SPARE_METRIC: u32 = 4096;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub name: String,
    pub manager: Manager,
    pub wanted: Interface,
    /// Set where the manager can find the interface by it, whatever its name at the next boot.
    pub mac: Option<String>,
    /// Keeps the way out of the machine where it was when this interface was first described.
    pub found_metric: Option<u32>,
    /// What it had before `mtu` was set, since no manager puts that back.
    pub found_mtu: Option<u32>,
}

impl Link {
    /// `earlier` is what is in effect, and `others` what stands before this entry in the spec.
    pub fn new(
        root: &Root,
        device: &Device<'_>,
        wanted: &Interface,
        earlier: &[Self],
        others: &[Self],
    ) -> Result<Self, Halt> {
        let name = device.name.clone();
        let same_entry = earlier.iter().find(|link| link.wanted.matching == wanted.matching);
        let before = same_entry.or(earlier.iter().find(|link| link.name == name));
        let uplinks = uplinks(root);
        let next_spare = || {
            let last = earlier.iter().chain(others).filter_map(|link| link.found_metric).max();
            Some(last.map_or(0, |last| last.saturating_add(1)).max(FIRST_SPARE_METRIC))
        };
        let found_metric = match (before, uplinks.first()) {
            (Some(before), _) => before.found_metric,
            // With a rival, the metric that the manager would choose might lose to it.
            (_, Some((metric, best))) if *best == name => {
                uplinks.iter().any(|(_, other)| *other != name).then_some(*metric)
            }
            (_, None) if !others.iter().any(Self::may_lead_out) => None,
            _ => next_spare(),
        };
        let manager = Manager::of(root, &name, before.map(|before| before.manager), &uplinks)?;
        // It would last until the next boot, and so be lost only after the change has passed its trial.
        if before.is_none()
            && matches!(manager, Manager::Networkd | Manager::Netplan)
            && let Some(line) = networkd::attachment(root, device)
        {
            return Err(Halt::failed(
                format!("{name} carries another interface (`{line}`), which an entry for it would take away"),
                format!("take {name} out of `network`, and configure it where that line comes from"),
            ));
        }
        Ok(Self {
            manager,
            mac: match &wanted.matching {
                InterfaceMatch::Mac(mac) if device.has_permanent_mac() => Some(mac.clone()),
                _ => None,
            },
            found_mtu: wanted
                .mtu
                .and(before.and_then(|before| before.found_mtu).or(device.read("mtu").parse().ok())),
            wanted: wanted.clone(),
            name,
            found_metric,
        })
    }

    fn may_lead_out(&self) -> bool {
        self.wanted.dhcp || !self.wanted.gateways.is_empty()
    }

    /// Of its default routes. Without one, the manager chooses.
    pub fn metric(&self) -> Option<u32> {
        self.wanted.metric.or(self.found_metric)
    }

    /// A boot need not wait for an interface that is not the way out.
    pub fn is_spare(&self) -> bool {
        self.metric().is_some_and(|metric| metric >= FIRST_SPARE_METRIC)
    }

    pub fn routes(&self) -> Vec<StaticRoute> {
        self.wanted.all_routes(self.metric())
    }

    pub fn is_on_link(&self, route: &StaticRoute) -> bool {
        route.via.is_some_and(|via| self.wanted.needs_on_link(via))
    }
}
