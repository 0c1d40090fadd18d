//! What a machine says that it is. It tells machines apart, and proves nothing.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What boards report whose maker set no UUID. Besides these, any of one digit is bogus.
const STOCK_UUIDS: [&str; 3] = [
    "03000200-0400-0500-0006-000700080009",
    "00020003-0004-0005-0006-000700080009",
    "12345678-1234-5678-90ab-cddeefaabbcc",
];

/// At least one of the two is known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub uuid: Option<String>,
    pub mac: Option<String>,
}

impl Hardware {
    /// Leaves out what is malformed or bogus. Talos sends `${uuid}` itself when it finds no value.
    pub fn from_claims(uuid: &str, mac: &str) -> Option<Self> {
        let uuid = hex_groups(uuid, '-', &[8, 4, 4, 4, 12]).filter(|uuid| !STOCK_UUIDS.contains(&&**uuid));
        let mac = hex_groups(&mac.replace('-', ":"), ':', &[2; 6]);
        (uuid.is_some() || mac.is_some()).then_some(Self { uuid, mac })
    }

    /// The UUID decides, since the MAC is that of whichever link came up first.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uuid, &other.uuid) {
            (Some(one), Some(other)) => one == other,
            _ => self.mac.is_some() && self.mac == other.mac,
        }
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = [("UUID", &self.uuid), ("MAC", &self.mac)];
        let known = known.iter().filter_map(|(what, value)| Some(format!("{what} {}", value.as_ref()?)));
        f.write_str(&known.collect::<Vec<_>>().join(", "))
    }
}

fn hex_groups(text: &str, separator: char, lengths: &[usize]) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.replace(separator, "").into_bytes();
    let valid = text.split(separator).map(str::len).eq(lengths.iter().copied())
        && digits.iter().all(u8::is_ascii_hexdigit)
        && digits.iter().any(|digit| *digit != digits[0]);
    valid.then_some(text)
}
