//! Merges cluster, pool and node, and expands templates, to get what one node is to be.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::host::HostScope;
use super::sources::SourceMap;
use super::template::{Template, Values, cloud, fact};
use super::types::{Layer, NodeIpChoice, Pool, Spec, Vars};
use super::{addons, images, native, ports, proxy, registries, values};
use crate::distro::Version;
use crate::ids::{NodeId, NodeName, PoolName};
use crate::ports::Native;
use crate::wire::{Facts, NodeIp, Object, Reason, Settings, Setup};

/// A checked spec with everything that it refers to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Blueprint {
    pub spec: Spec,
    /// The spec's release, or what its channel came to.
    pub version: Version,
    pub sources: SourceMap,
}

/// What templates can know of a node.
#[derive(Debug, Clone, Copy)]
pub struct NodeView<'a> {
    pub id: &'a NodeId,
    pub name: &'a NodeName,
    pub pool: &'a PoolName,
    /// From the token that it enrolled with.
    pub vars: &'a Vars,
    pub facts: &'a Facts,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Resolved {
    pub setup: Setup,
    /// Labels that only an administrator may set.
    pub reserved_labels: BTreeMap<String, String>,
}

impl Blueprint {
    /// The name that a newcomer would like; `node.name` is its host name.
    pub fn name_for(&self, node: NodeView<'_>) -> Result<NodeName, Reason> {
        let scope = Scope::new(self, node, false)?;
        match &scope.pool.node_name {
            Some(template) => Ok(NodeName::from_hostname(&scope.expand(template)?)),
            None => Ok(node.name.clone()),
        }
    }

    pub fn resolve(&self, node: NodeView<'_>) -> Result<Resolved, Reason> {
        let scope = Scope::new(self, node, true)?;
        let (settings, reserved_labels) = scope.settings()?;
        Ok(Resolved { setup: scope.setup(settings)?, reserved_labels })
    }

    /// The distro's part of [`Self::resolve`], which does not wait for what `host:` lacks.
    pub fn settings(&self, node: NodeView<'_>) -> Result<(Settings, BTreeMap<String, String>), Reason> {
        Scope::new(self, node, true)?.settings()
    }

    /// What `manifests` and `charts` come to.
    pub fn addons(&self) -> Result<Vec<Object>, Reason> {
        addons::objects(&self.spec, &self.sources)
    }

    /// The port that the controllers' API listens on.
    pub fn api_port(&self) -> u16 {
        native::api_port(&self.spec)
    }
}

struct Scope<'a> {
    blueprint: &'a Blueprint,
    node: NodeView<'a>,
    pool: &'a Pool,
    layers: Vec<Layer<'a>>,
    vars: Vars,
}

impl<'a> Scope<'a> {
    fn new(blueprint: &'a Blueprint, node: NodeView<'a>, with_entry: bool) -> Result<Self, Reason> {
        let spec = &blueprint.spec;
        let pool = spec
            .pools
            .get(node.pool)
            .ok_or_else(|| Reason::new(format!("the spec has no pool {}", node.pool)))?;
        let entry = spec.nodes.get(node.name).filter(|_| with_entry);
        let layers =
            [spec.layer(), pool.layer()].into_iter().chain(entry.map(|entry| entry.layer())).collect();
        // `nodes:` comes last, so that it can correct what user-data holds.
        let vars = [&spec.vars, &pool.vars, node.vars].into_iter().chain(entry.map(|entry| &entry.vars));
        let vars = vars.flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok(Self { blueprint, node, pool, layers, vars })
    }

    fn value_of(&self, name: &str) -> Result<String, Reason> {
        let (spec, node) = (&self.blueprint.spec, self.node);
        if let Some(var) = name.strip_prefix("vars.") {
            return self.vars.get(var).cloned().ok_or_else(|| {
                Reason::new(format!("the variable `{var}` is not set"))
                    .with_fix(format!("set `nodes.{}.vars.{var}` in the spec and apply it", node.name))
            });
        }
        let value = match name {
            "node.name" => Some(node.name.to_string()),
            "node.id" => Some(node.id.to_string()),
            "node.role" => Some(self.pool.role.to_string()),
            "pool.name" => Some(node.pool.to_string()),
            "cluster.name" => Some(spec.name.to_string()),
            "cluster.distro" => Some(spec.distro.to_string()),
            "cluster.version" => Some(self.blueprint.version.to_string()),
            "cluster.endpoint" => spec.endpoint.as_ref().map(ToString::to_string),
            _ => fact(node.facts, name),
        };
        value.ok_or_else(|| {
            cloud::why_lacking(node.facts, name)
                .unwrap_or_else(|| Reason::new(format!("`{name}` has no value for this node")))
        })
    }

    fn expand(&self, template: &Template) -> Result<String, Reason> {
        template.expand(&|name| self.value_of(name))
    }

    fn field<T>(
        &self,
        name: &str,
        template: &Template,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<T, Reason> {
        Values(&|name| self.value_of(name)).field(name, template, parse)
    }

    fn settings(&self) -> Result<(Settings, BTreeMap<String, String>), Reason> {
        let (spec, role) = (&self.blueprint.spec, self.pool.role);
        let with_node = || self.layers.iter().filter(|_| role.runs_pods());
        let templates: BTreeMap<_, _> = with_node().flat_map(|layer| layer.labels).collect();
        let (mut labels, mut reserved) = (BTreeMap::new(), BTreeMap::new());
        for (key, template) in templates {
            let value = self.field(&format!("label {key}"), template, values::label_value)?;
            if values::kubelet_may_set(key) { &mut labels } else { &mut reserved }.insert(key.clone(), value);
        }
        let taints: BTreeMap<_, _> = with_node()
            .flat_map(|layer| layer.taints)
            .map(|taint| (values::taint(taint), taint.clone()))
            .collect();
        let node_ip = self.layers.iter().rev().find_map(|layer| layer.node_ip);
        let external_ip = self.layers.iter().rev().find_map(|layer| layer.external_ip);
        let (config, flags) = native::merge(spec, role, &self.layers);
        let settings = Settings {
            endpoint: spec.endpoint.clone(),
            api_port: self.blueprint.api_port(),
            node_ip: node_ip.map_or(Ok(NodeIp::DefaultRoute), |choice| self.node_ip(choice))?,
            external_ip: external_ip.map(|ip| self.external_ip(ip)).transpose()?,
            labels,
            taints: taints.into_values().collect(),
            config,
            flags,
            registries: registries::resolve(spec, &self.blueprint.sources, role)?,
            external_cloud_provider: spec.cloud_provider.is_some(),
            helm_repositories: addons::repositories(spec, role),
            proxy: proxy::resolve(spec, &self.layers),
        };
        Ok((settings, reserved))
    }

    fn external_ip(&self, template: &Template) -> Result<IpAddr, Reason> {
        if !cloud::is_auto(&self.expand(template)?) {
            return self.field("externalIP", template, values::address);
        }
        values::address(&cloud::external_ip(self.node.facts, self.node.name)?).map_err(|cause| {
            Reason::new(format!("`externalIP: auto`: the cloud's {cause}"))
                .with_fix(format!("set `nodes.{}.externalIP` in the spec and apply it", self.node.name))
        })
    }

    fn node_ip(&self, choice: &NodeIpChoice) -> Result<NodeIp, Reason> {
        match (&choice.cidr, &choice.interface, &choice.address) {
            (Some(cidr), ..) => self.field("nodeIP", cidr, values::cidr).map(NodeIp::Cidr),
            (_, Some(name), _) => self.field("nodeIP", name, values::interface).map(NodeIp::Interface),
            (.., Some(address)) => self.field("nodeIP", address, values::address).map(NodeIp::Address),
            _ => Ok(NodeIp::DefaultRoute),
        }
    }

    fn setup(&self, settings: Settings) -> Result<Setup, Reason> {
        let (spec, sources) = (&self.blueprint.spec, &self.blueprint.sources);
        let sections = self.layers.iter().map(|layer| layer.host).collect();
        let value_of = |name: &str| self.value_of(name);
        let host = HostScope { sections, sources, vars: &self.vars, values: Values(&value_of) }.resolve()?;
        let own = Native { config: &settings.config, flags: &settings.flags };
        Ok(Setup {
            traffic: ports::traffic(spec, self.pool.role, own),
            host,
            settings,
            addons: Default::default(),
            images: images::resolve(&self.layers, self.pool.role, self.node.facts.arch)?,
            disabled: spec.disables(self.node.name),
        })
    }
}
