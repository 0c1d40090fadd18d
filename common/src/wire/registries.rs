//! Image registries.

use serde::{Deserialize, Serialize};

use crate::secret::Secret;

/// All but `mirrors` holds whenever this host is contacted, be it as a registry or as a mirror.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Registry {
    pub mirrors: Vec<Mirror>,
    pub login: Option<Login>,
    /// PEM.
    pub ca: Option<String>,
    pub insecure: bool,
}

impl Registry {
    /// The name that stands for every registry without an entry of its own.
    pub const ANY: &str = "*";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub url: String,
    /// With its port, as it would be named among the registries.
    pub host: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Login {
    pub username: String,
    pub password: Secret,
}
