//! Which newcomers are listed, when strangers with a pool's token could make any number.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;

use muster_common::wire::ApprovalCode;

use crate::error::Result;
use crate::fleet::edit::Edit;
use crate::store::Node;

/// Per pool. As many places again are kept for newcomers from networks that have none on the list.
pub(in crate::fleet) const MOST_LISTED: u32 = 100;

/// The codes that operators are asking for right now. Their machines are listed however long the list is.
#[derive(Default)]
pub(in crate::fleet) struct Summonses(Mutex<Vec<ApprovalCode>>);

/// In force until it is dropped.
pub(in crate::fleet) struct Summons<'a>(&'a Summonses, &'a ApprovalCode);

impl Summonses {
    pub fn issue<'a>(&'a self, code: &'a ApprovalCode) -> Summons<'a> {
        self.0.lock().expect("no holder panics").push(code.clone());
        Summons(self, code)
    }

    fn name(&self, code: &ApprovalCode) -> bool {
        self.0.lock().expect("no holder panics").contains(code)
    }
}

impl Drop for Summons<'_> {
    fn drop(&mut self) {
        let mut codes = self.0.0.lock().expect("no holder panics");
        if let Some(at) = codes.iter().position(|code| code == self.1) {
            codes.swap_remove(at);
        }
    }
}

impl Edit<'_> {
    pub(in crate::fleet) async fn has_room_to_list(&mut self, node: &Node) -> Result<bool> {
        let waiting = self.session.newcomers_waiting(&node.cluster, &node.pool).await?;
        if waiting < MOST_LISTED || self.coordinator.summonses.name(&node.code()) {
            return Ok(true);
        }
        if waiting >= 2 * MOST_LISTED {
            return Ok(false);
        }
        let listed = self.session.newcomers_to(&node.cluster, &node.pool).await?;
        Ok(listed.iter().all(|other| other.source.map(network) != node.source.map(network)))
    }
}

/// One IPv6 machine has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
