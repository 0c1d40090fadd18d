//! What a driver is given and what it answers. Drivers do no I/O.

use std::path::{Component, Path};

use anyhow::{Result, ensure};
use muster_common::distro::{Distro, Role, Version};
use muster_common::endpoint::Endpoint;
use muster_common::ids::GrantId;
use muster_common::secret::Secret;
use muster_common::wire::{Assignment, ControllerCredentials, Peer, Settings};
use serde_json::{Map, Value};

use super::{k0s, k3s};
use crate::cloud::Placement;
use crate::system::network::Address;
use crate::system::{Root, fs};

pub const USUAL_API_PORT: u16 = 6443;
/// The first line of a file that may be removed again.
const MARK: &str = "# Written by muster; changes are overwritten.\n";

/// How the distro gets into its cluster if it finds no state of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Entry<'a> {
    Found {
        grant: GrantId,
        founders: &'a [Peer],
    },
    Join(Endpoint),
    /// Not at all: a `single` whose cluster exists, or a controller that has only its external datastore.
    Resume,
}

pub struct Spec<'a> {
    pub assignment: &'a Assignment,
    /// That of the binary to be started, which on a member may not be the assignment's.
    pub version: &'a Version,
    pub settings: &'a Settings,
    pub address: &'a Address,
    pub placement: Option<&'a Placement>,
    pub entry: Entry<'a>,
    pub node_password: &'a Secret,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlannedFile {
    pub path: String,
    pub content: Secret,
    pub mode: u32,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Folders that need a mode of their own, parents first.
    pub folders: Vec<(String, u32)>,
    /// Written only where absent: the distro takes them over, and dies if they change.
    pub pki: Vec<PlannedFile>,
    pub files: Vec<PlannedFile>,
    /// Files and folders in which marked files that are no longer planned are removed.
    pub swept: Vec<&'static str>,
    pub arguments: Vec<String>,
}

pub fn api_port(settings: &Settings) -> u16 {
    if settings.api_port == 0 { USUAL_API_PORT } else { settings.api_port }
}

impl Spec<'_> {
    pub fn plan(&self) -> Result<Plan> {
        match self.assignment.distro {
            Distro::K0s => k0s::plan(self),
            Distro::K3s => k3s::plan(self),
        }
    }

    pub fn role(&self) -> Role {
        self.assignment.role
    }

    pub fn controller(&self) -> Result<&ControllerCredentials> {
        let credentials = self.assignment.credentials.controller.as_ref();
        credentials.ok_or_else(|| anyhow::anyhow!("the assignment lacks a controller's credentials"))
    }

    /// The spec's win over the cloud's.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = self.placement.map(|placement| placement.labels.clone()).unwrap_or_default();
        labels.extend(self.settings.labels.clone());
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    /// The kubelet's argument, without dashes, unless the user's own arguments have one.
    pub fn provider_id<'a>(&self, mut own: impl Iterator<Item = &'a str>) -> Option<String> {
        let id = self.placement?.provider_id.as_ref()?;
        let sets_it =
            |argument: &str| argument.trim_start_matches('-').split('=').next() == Some("provider-id");
        (!own.any(sets_it)).then(|| format!("provider-id={id}"))
    }

    /// The names beyond its own that a controller's API answers to.
    pub fn public_names(&self) -> Vec<String> {
        let endpoint = self.settings.endpoint.iter().map(|endpoint| endpoint.host().to_owned());
        endpoint.chain(self.settings.external_ip.map(|ip| ip.to_string())).collect()
    }

    pub fn pki(&self, folder: &str, key_mode: u32) -> Result<Vec<PlannedFile>> {
        let file = |(name, pem): (&String, &Secret)| {
            let below = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(below, "the PKI file `{name}` is not below {folder}");
            let mode = if name.ends_with(".key") { key_mode } else { 0o644 };
            Ok(PlannedFile { path: format!("{folder}/{name}"), content: pem.clone(), mode })
        };
        self.controller()?.pki.iter().map(file).collect()
    }
}

impl PlannedFile {
    pub fn private(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self { path: path.into(), content: Secret::new(content), mode: 0o600 }
    }

    pub fn marked(path: impl Into<String>, content: &str) -> Self {
        Self::private(path, format!("{MARK}{content}"))
    }

    /// JSON is YAML in which no string can be taken for a number or a boolean.
    pub fn yaml(path: impl Into<String>, document: &Value) -> Self {
        Self::private(path, format!("{document:#}\n"))
    }

    fn write(&self, root: &Root) -> Result<bool> {
        fs::ensure(&root.at(&self.path), self.content.expose().as_bytes(), self.mode)
    }
}

impl Plan {
    /// Returns the paths that it changed.
    pub fn write(&self, root: &Root) -> Result<Vec<String>> {
        self.folders.iter().try_for_each(|(folder, mode)| fs::create_folder(&root.at(folder), *mode))?;
        let absent = self.pki.iter().filter(|file| root.at(&file.path).symlink_metadata().is_err());
        let mut changed = Vec::new();
        for file in absent.chain(&self.files) {
            if file.write(root)? {
                changed.push(file.path.clone());
            }
        }
        self.swept.iter().try_for_each(|path| self.sweep(root, &root.at(path)))?;
        Ok(changed)
    }

    fn sweep(&self, root: &Root, path: &Path) -> Result<()> {
        if fs::is_real_folder(path) {
            return fs::list(path)?.iter().try_for_each(|below| self.sweep(root, below));
        }
        let planned = self.files.iter().any(|file| root.at(&file.path) == path);
        if !planned && fs::read(path)?.is_some_and(|bytes| bytes.starts_with(MARK.as_bytes())) {
            fs::remove(path)?;
        }
        Ok(())
    }

    #[cfg(test)]
    pub fn document(&self, path: &str) -> Value {
        let file = self.files.iter().find(|file| file.path == path).unwrap();
        serde_json::from_str(file.content.expose()).unwrap()
    }
}

/// Adds to a list that the user may have begun, or written as a single value.
pub fn append(config: &mut Map<String, Value>, key: &str, items: Vec<String>) {
    let mut list = match config.remove(key) {
        Some(Value::Array(list)) => list,
        None | Some(Value::Null) => Vec::new(),
        Some(single) => vec![single],
    };
    for item in items.into_iter().map(Value::from) {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    if !list.is_empty() {
        config.insert(key.to_owned(), list.into());
    }
}

/// The map at `key`, made if need be.
pub fn section<'a>(config: &'a mut Map<String, Value>, key: &str) -> &'a mut Map<String, Value> {
    let value = config.entry(key).or_insert(Value::Null);
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it was just made a map")
}

pub fn set(config: &mut Map<String, Value>, key: &str, value: impl Into<Value>) {
    config.insert(key.to_owned(), value.into());
}
