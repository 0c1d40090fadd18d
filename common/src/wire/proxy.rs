//! A site's HTTP proxy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secret::Secret;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Proxy {
    /// The proxy for `http://` URLs, such as `http://user:password@proxy.example.com:3128`.
    pub http: Option<Secret>,
    /// The proxy for `https://` URLs.
    pub https: Option<Secret>,
    /// Names, domains, addresses and ranges to reach directly. The cluster's own are added.
    pub no_proxy: Vec<String>,
    /// Uses the proxy for image pulls alone.
    pub images_only: bool,
}
