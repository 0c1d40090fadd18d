//! Which machine, in which of its boots, is speaking for a node.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;
use crate::digest::Sha256;

/// Sent with every request that a node's certificate makes.
pub const INSTANCE_HEADER: &str = "muster-instance";

/// It proves nothing, and only tells apart machines that hold a copy of one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instance {
    pub boot: Mark,
    /// From what a copy of a disk does not take along: the firmware's UUID and a MAC address.
    pub hardware: Mark,
    /// The node's key was made on other hardware.
    pub moved: bool,
}

/// The start of a digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Mark(u64);

impl Mark {
    pub fn of(text: &str) -> Self {
        Self(u64::from_str_radix(&Sha256::of(text).to_string()[..16], 16).unwrap_or_default())
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{:x}.{}", self.boot.0, self.hardware.0, u8::from(self.moved))
    }
}

impl FromStr for Instance {
    type Err = Invalid;

    /// Skips further parts, which a later release may add.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut numbers = text.split('.').map(|part| u64::from_str_radix(part, 16).ok());
        let mut next = || numbers.next().flatten().ok_or_else(|| Invalid("not an instance".to_owned()));
        Ok(Self { boot: Mark(next()?), hardware: Mark(next()?), moved: next()? != 0 })
    }
}
