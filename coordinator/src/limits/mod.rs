//! What any one caller may cost. [`crate::capacity`] has what all may cost together.
//!
//! Each coordinator counts by itself, in memory.

mod connections;
mod logins;
mod pace;
mod quota;

use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

pub use connections::{Connections, Holder, Ticket};
use muster_common::ids::NodeId;
pub use pace::paced;
use quota::Quota;

/// Of a request. It is also what a slow download holds beside its chunk.
pub const LARGEST_HEAD: usize = 64 << 10;

const MINUTE: Duration = Duration::from_secs(60);
/// Beyond this many, sources are counted as one.
const MOST_SOURCES: usize = 10_000;

pub struct Limits {
    pub logins: logins::Logins,
    pub oidc_returns: Quota<Source>,
    pub refused_enrollments: Quota<Source>,
    /// Those that differ from the node's last, and so cost a write.
    pub reports: Quota<NodeId>,
    pub node_events: Quota<NodeId>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            logins: Default::default(),
            oidc_returns: Quota::new(300, MINUTE, MOST_SOURCES, "sign-ins from this address"),
            refused_enrollments: Quota::new(
                60,
                MINUTE,
                MOST_SOURCES,
                "refused enrollments from this address",
            ),
            reports: Quota::new(600, MINUTE, usize::MAX, "changed reports from this node"),
            node_events: Quota::new(60, 10 * MINUTE, usize::MAX, "events from this node"),
        }
    }
}

/// An IPv4 address, or an IPv6 /64, which is what one machine is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source(IpAddr);

impl From<IpAddr> for Source {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_an_ipv4_address_or_an_ipv6_network() {
        let source = |text: &str| Source::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(source("2001:db8:0:1::1"), source("2001:db8:0:1:ffff::2"));
        assert_ne!(source("2001:db8:0:1::1"), source("2001:db8:0:2::1"));
        assert_eq!(source("::ffff:192.0.2.1"), source("192.0.2.1"));
        assert_ne!(source("::ffff:192.0.2.1"), source("::ffff:192.0.2.2"));
    }
}
