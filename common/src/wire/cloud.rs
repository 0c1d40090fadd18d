//! What a cloud's metadata service says of a machine.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::text_type::word_enum;

word_enum!(Cloud, "cloud", {
    Aws => "aws",
    Hetzner => "hetzner",
    OpenStack => "openstack",
    Gcp => "gcp",
    Azure => "azure",
    DigitalOcean => "digitalocean",
});

/// A claim of the machine's, like all its facts. A value is absent until the cloud has given it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CloudFacts {
    /// aws, hetzner, openstack, gcp, azure or digitalocean.
    pub name: Cloud,
    pub instance_id: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub instance_type: Option<String>,
    /// What the cloud's own controller knows the machine as.
    pub provider_id: Option<String>,
    #[serde(rename = "privateIPv4")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub private_ipv4: Option<Ipv4Addr>,
    #[serde(rename = "publicIPv4")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub public_ipv4: Option<Ipv4Addr>,
    #[serde(rename = "publicIPv6")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub public_ipv6: Option<Ipv6Addr>,
    /// Why the metadata service could not be read at the last try. The values are then earlier ones.
    pub trouble: Option<String>,
}

impl CloudFacts {
    /// With nothing known but the cloud.
    pub fn of(name: Cloud) -> Self {
        Self {
            name,
            instance_id: None,
            region: None,
            zone: None,
            instance_type: None,
            provider_id: None,
            private_ipv4: None,
            public_ipv4: None,
            public_ipv6: None,
            trouble: None,
        }
    }

    /// The values that are text.
    pub fn words_mut(&mut self) -> [&mut Option<String>; 5] {
        [
            &mut self.instance_id,
            &mut self.region,
            &mut self.zone,
            &mut self.instance_type,
            &mut self.provider_id,
        ]
    }
}
