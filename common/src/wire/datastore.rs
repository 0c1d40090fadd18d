//! Telling an external datastore from the distro's own.

use serde_json::{Map, Value};

use super::Settings;

/// The URL in a k3s or k0s `config`. It may hold a password.
pub(crate) fn datastore_url(config: &Map<String, Value>) -> Option<&str> {
    let k0s = || config.get("storage")?.pointer("/kine/dataSource");
    config.get("datastore-endpoint").or_else(k0s)?.as_str()
}

impl Settings {
    /// Such a controller runs no etcd. Always false for a worker.
    pub fn has_external_datastore(&self) -> bool {
        datastore_url(&self.config).is_some()
    }
}
