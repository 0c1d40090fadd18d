//! Merges cluster, pool and node, and expands templates, to get what one node is to be.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::template::Template;
use super::types::{Encoding, FileEntry, Layer, NodeIpChoice, Pool, Spec, Vars};
use super::{native, values};
use crate::distro::Version;
use crate::ids::{NodeId, NodeName, PoolName};
use crate::mode::Mode;
use crate::secret::Content;
use crate::wire::{Facts, File, Host, NodeIp, Reason, Settings, Setup, Volume};

/// What each `source:` held when the spec was applied, by the text of that field.
pub type SourceMap = BTreeMap<String, Source>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    File(Content),
    /// By path within the folder.
    Folder(BTreeMap<String, Content>),
}

impl Source {
    pub fn size(&self) -> usize {
        match self {
            Self::File(content) => content.0.len(),
            Self::Folder(files) => files.iter().map(|(path, content)| path.len() + content.0.len()).sum(),
        }
    }
}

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
        Ok(Resolved { setup: Setup { host: scope.host()?, settings }, reserved_labels })
    }

    /// The distro's part of [`Self::resolve`], which does not wait for what `host:` lacks.
    pub fn settings(&self, node: NodeView<'_>) -> Result<(Settings, BTreeMap<String, String>), Reason> {
        Scope::new(self, node, true)?.settings()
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
            "facts.hostname" => Some(plain_word(&node.facts.hostname)),
            "facts.arch" => Some(node.facts.arch.to_string()),
            "facts.os" => Some(plain_word(&node.facts.os)),
            "facts.osVersion" => Some(plain_word(&node.facts.os_version)),
            "facts.cpus" => Some(node.facts.cpus.to_string()),
            "facts.ipv4" => node.facts.ipv4.map(|ip| ip.to_string()),
            "facts.ipv6" => node.facts.ipv6.map(|ip| ip.to_string()),
            _ => None,
        };
        value.ok_or_else(|| Reason::new(format!("`{name}` has no value for this node")))
    }

    fn expand(&self, template: &Template) -> Result<String, Reason> {
        template.expand(&|name| self.value_of(name))
    }

    /// Expands, then checks again: a value must not make a field into something that it could not be.
    fn field<T>(
        &self,
        name: &str,
        template: &Template,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<T, Reason> {
        parse(&self.expand(template)?).map_err(|cause| {
            Reason::new(format!("{name}: {cause}")).with_fix("correct the variable or the spec, and apply it")
        })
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
            external_ip: external_ip.map(|ip| self.field("externalIP", ip, values::address)).transpose()?,
            labels,
            taints: taints.into_values().collect(),
            config,
            flags,
        };
        Ok((settings, reserved))
    }

    fn node_ip(&self, choice: &NodeIpChoice) -> Result<NodeIp, Reason> {
        match (&choice.cidr, &choice.interface, &choice.address) {
            (Some(cidr), ..) => self.field("nodeIP", cidr, values::cidr).map(NodeIp::Cidr),
            (_, Some(name), _) => self.field("nodeIP", name, values::interface).map(NodeIp::Interface),
            (.., Some(address)) => self.field("nodeIP", address, values::address).map(NodeIp::Address),
            _ => Ok(NodeIp::DefaultRoute),
        }
    }

    fn host(&self) -> Result<Host, Reason> {
        let sections = || self.layers.iter().map(|layer| layer.host);
        let (mut volumes, mut files) = (BTreeMap::new(), BTreeMap::new());
        for volume in sections().flat_map(|host| &host.volumes) {
            volumes.insert(values::absolute_path(&volume.mount).map_err(Reason::new)?, volume);
        }
        for entry in sections().flat_map(|host| &host.files) {
            let contents = contents(entry, &self.blueprint.sources).map_err(Reason::new)?;
            files.extend(contents.into_iter().map(|(path, bytes)| (path, (entry, bytes))));
        }
        let volumes = volumes.into_iter().map(|(mount, volume)| {
            let device = self.field(&format!("volume {mount}"), &volume.device, values::device)?;
            Ok(Volume { device, mount, format: volume.format, options: volume.options.clone() })
        });
        let names = [("NODE", "node.name"), ("POOL", "pool.name"), ("CLUSTER", "cluster.name")];
        let mut run_environment: BTreeMap<_, _> = self
            .vars
            .iter()
            .map(|(name, value)| (format!("MUSTER_VAR_{}", name.to_uppercase()), value.clone()))
            .collect();
        for (variable, name) in names {
            run_environment.insert(format!("MUSTER_{variable}"), self.value_of(name)?);
        }
        Ok(Host {
            volumes: volumes.collect::<Result<_, Reason>>()?,
            files: files
                .into_iter()
                .map(|(path, (entry, bytes))| self.file(path, entry, bytes))
                .collect::<Result<_, _>>()?,
            run: sections().flat_map(|host| host.run.iter().cloned()).collect(),
            run_environment,
        })
    }

    fn file(&self, path: String, entry: &FileEntry, mut bytes: Vec<u8>) -> Result<File, Reason> {
        if entry.template {
            bytes = self.expand(&Template(String::from_utf8_lossy(&bytes).into_owned()))?.into_bytes();
        }
        let account = |name: &Option<String>| name.clone().unwrap_or_else(|| "0".to_owned());
        Ok(File {
            path,
            content: Content(bytes),
            mode: entry.mode.unwrap_or(Mode(if entry.secret { 0o600 } else { 0o644 })),
            dir_mode: entry.dir_mode.unwrap_or(Mode(0o755)),
            owner: account(&entry.owner),
            group: account(&entry.group),
            secret: entry.secret,
        })
    }
}

/// A node's word for itself, with nothing left that could be syntax in a file.
fn plain_word(fact: &str) -> String {
    fact.chars()
        .take(253)
        .map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' })
        .collect()
}

/// The paths and bytes that one entry of `files` stands for, before templates are expanded.
pub(super) fn contents(entry: &FileEntry, sources: &SourceMap) -> Result<Vec<(String, Vec<u8>)>, String> {
    let path = values::absolute_path(&entry.path).unwrap_or_default();
    match (&entry.content, &entry.source, entry.encoding) {
        (Some(text), None, None) => Ok(vec![(path, text.expose().as_bytes().to_vec())]),
        (Some(text), None, Some(Encoding::Base64)) => {
            let compact: String = text.expose().split_whitespace().collect();
            Ok(vec![(path, STANDARD.decode(compact).map_err(|_| "not valid base64")?)])
        }
        (None, Some(name), None) => match sources.get(name).ok_or("the source was not sent with the spec")? {
            Source::File(content) => Ok(vec![(path, as_meant(&content.0, entry.template))]),
            Source::Folder(files) => (files.iter())
                .map(|(below, content)| {
                    Ok((
                        values::absolute_path(&format!("{path}/{below}"))?,
                        as_meant(&content.0, entry.template),
                    ))
                })
                .collect(),
        },
        (None, Some(_), Some(_)) => {
            Err("`encoding` goes with `content`; a source is copied as it is".to_owned())
        }
        (None, None, _) => {
            Err("a file needs `content` or `source`; write `content: \"\"` for an empty one".to_owned())
        }
        (Some(_), Some(_), _) => Err("a file has `content` or `source`, not both".to_owned()),
    }
}

/// Scripts and templates lose a Windows editor's BOM and line endings. All else stays byte for byte.
fn as_meant(bytes: &[u8], template: bool) -> Vec<u8> {
    match str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok(text) if template || text.starts_with("#!") => text.replace("\r\n", "\n").into_bytes(),
        _ => bytes.to_vec(),
    }
}
