//! What a node's distro reads only when it starts, so that a change to it costs a restart.

use serde_json::{Map, Value, json};

use super::native;
use super::resolve::{Blueprint, NodeView};
use crate::digest::Sha256;
use crate::distro::{Distro, Version};
use crate::wire::{Edition, Reason};

/// Each under the name that a person knows it by. It has no `Debug`, since it holds secrets.
#[derive(PartialEq)]
pub struct Ingredients(Map<String, Value>);

impl Ingredients {
    pub fn edition(&self) -> Edition {
        Edition(Sha256::of(serde_json::to_vec(&self.0).expect("a map is valid JSON")))
    }

    /// The names of those that differ.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let names = self.0.keys().chain(other.0.keys().filter(|name| !self.0.contains_key(*name)));
        names.filter(|name| self.0.get(*name) != other.0.get(*name)).cloned().collect()
    }
}

impl Blueprint {
    /// A later release must come to the same edition, or it would restart every node.
    pub fn ingredients(&self, node: NodeView<'_>, version: &Version) -> Result<Ingredients, Reason> {
        let (settings, _) = self.settings(node)?;
        let all = [
            ("version", json!(version)),
            ("endpoint", json!(settings.endpoint)),
            ("the API's port", json!(settings.api_port)),
            ("nodeIP", json!(settings.node_ip)),
            ("externalIP", json!(settings.external_ip)),
            ("config", json!(settings.config)),
            ("config for workers", self.k0s_config_for_workers()),
            ("flags", json!(settings.flags)),
            ("registries", json!(settings.registries)),
            ("cloudProvider", json!(settings.external_cloud_provider.then_some(true))),
            ("the charts' repositories", json!(settings.helm_repositories)),
            ("proxy", json!(settings.proxy)),
            ("host.environment", json!(self.spec.environment(node.pool, node.name))),
        ];
        let is_set = |value: &Value| !value.is_null() && *value != json!({}) && *value != json!([]);
        let set = all.into_iter().filter(|(_, value)| is_set(value));
        Ok(Ingredients(set.map(|(name, value)| (name.to_owned(), value)).collect()))
    }

    /// A k0s worker is sent no `config`. It reads these parts from the cluster when it starts.
    fn k0s_config_for_workers(&self) -> Value {
        let spec = &self.spec;
        let controllers = spec.pools.values().find(|pool| pool.role.is_controller());
        let Some(pool) = controllers.filter(|_| spec.distro == Distro::K0s) else { return Value::Null };
        let config = Value::Object(native::merge(spec, pool.role, &[spec.layer(), pool.layer()]).0);
        let balancing = config
            .pointer("/network/nodeLocalLoadBalancing")
            .filter(|balancing| balancing["enabled"] == true);
        let parts = ["/workerProfiles", "/featureGates", "/images/pause", "/images/repository"]
            .into_iter()
            .filter_map(|path| Some((path.to_owned(), config.pointer(path)?.clone())));
        Value::Object(parts.chain(balancing.map(|value| ("balancing".to_owned(), value.clone()))).collect())
    }
}
