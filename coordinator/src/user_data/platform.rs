//! How much user-data each cloud takes.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Aws,
    Hetzner,
    Openstack,
    Gcp,
    Azure,
    Digitalocean,
}

impl Platform {
    /// In bytes, before any base64 that its API asks for.
    fn limit(self) -> usize {
        match self {
            Self::Aws => 16 << 10,
            Self::Hetzner => 32 << 10,
            // What fits in 65,535 characters of base64.
            Self::Openstack => 49_149,
            Self::Gcp => 256 << 10,
            Self::Azure => 65_535,
            Self::Digitalocean => 64 << 10,
        }
    }

    fn objection_to(self, user_data: &[u8]) -> Option<String> {
        let is_text = || str::from_utf8(user_data).is_ok_and(|text| !text.contains('\0'));
        if user_data.len() > self.limit() {
            Some(format!("at most {} bytes", self.limit()))
        } else if matches!(self, Self::Hetzner | Self::Gcp | Self::Digitalocean) && !is_text() {
            Some("only text".to_owned())
        } else {
            None
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// Refuses what `platform` would not take. Without one, returns a warning that names those that would not.
pub fn check_size(user_data: &[u8], platform: Option<Platform>) -> Result<Option<String>> {
    let size = user_data.len();
    if let Some(platform) = platform {
        return platform.objection_to(user_data).map_or(Ok(None), |objection| {
            Err(Error::bad_request(format!(
                "this user-data has {size} bytes, and {platform} takes {objection}"
            )))
        });
    }
    let objections: Vec<_> = (Platform::value_variants().iter())
        .filter_map(|platform| Some(format!("{platform} ({})", platform.objection_to(user_data)?)))
        .collect();
    Ok((!objections.is_empty())
        .then(|| format!("this user-data has {size} bytes, and does not fit {}", objections.join(", "))))
}
