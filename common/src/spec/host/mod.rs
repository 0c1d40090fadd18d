//! The `host:` section. Each subject's module has its fields, its rules and its merging.

mod accounts;
mod files;
mod links;
mod network;
mod packages;
mod preflight;
mod scripts;
mod system;
mod units;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Path, Problems};
use super::sources::{Gatherer, SourceMap};
use super::template::{Template, Values};
use super::types::Vars;
use crate::secret::Secret;
use crate::span::Span;
use crate::text::printable;
use crate::wire::{Group, Hooks, Host, Link, Package, Preflight, Reason, Timeouts, Unit, User};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HostSection {
    /// The machine's host name, such as `{{ node.name }}`. The last one wins.
    pub hostname: Option<Template>,
    /// Interfaces to configure. Merged by interface.
    pub network: Vec<network::InterfaceEntry>,
    /// Packages to install, each a name or a map. Merged by name.
    pub packages: Vec<Package>,
    /// Disks to mount. Merged by mount point.
    pub volumes: Vec<volumes::VolumeEntry>,
    /// Groups to create, each a name or a map. Merged by name.
    pub groups: Vec<Group>,
    /// Users to create. Merged by name.
    pub users: Vec<User>,
    /// Files and folders to write. Merged by path.
    pub files: Vec<files::FileEntry>,
    /// Symbolic links. Merged by path.
    pub links: Vec<Link>,
    /// Kernel modules to load, now and at boot. Appended.
    pub modules: Vec<String>,
    /// Kernel settings, now and at boot. Merged by key.
    pub sysctl: BTreeMap<String, String>,
    /// Variables for the k3s or k0s service. Merged by name.
    pub environment: BTreeMap<String, Secret>,
    /// Services of systemd or OpenRC. Merged by name.
    pub units: Vec<Unit>,
    /// Scripts for `/bin/sh -e`. Each runs once, and again when its text changes. Appended.
    pub run: Vec<Secret>,
    /// Scripts that run around what the agent does. Appended.
    pub hooks: Hooks,
    /// How long to wait for what others hold up. Merged by field.
    pub timeouts: Timeouts,
    /// The checks before the distro is installed.
    pub preflight: Preflight,
    /// The folder for the distro's binary. By default, the first usual one that is writable and allows
    /// execution.
    pub bin_dir: Option<String>,
    /// How often the node looks for drift and repairs it; `5m` by default, and `0s` for never. The last one wins.
    pub drift_interval: Option<Span>,
}

impl HostSection {
    /// Whether it holds something that only the intended node should get.
    pub fn has_secrets(&self) -> bool {
        self.files.iter().any(|file| file.secret)
            || self.users.iter().any(|user| user.password_hash.is_some())
    }
}

pub(super) fn check(path: &Path, host: &HostSection, gatherer: &mut Gatherer<'_>, problems: &Problems<'_>) {
    // A path is a volume, a file or a link, and only one of them.
    let mut paths = Distinct::new(problems);
    volumes::check(path, host, &mut paths, problems);
    files::check(path, host, &mut paths, gatherer, problems);
    links::check(path, host, &mut paths);
    accounts::check(path, host, problems);
    network::check(path, host, problems);
    packages::check(path, host, problems);
    preflight::check(path, host, problems);
    scripts::check(path, host, problems);
    system::check(path, host, problems);
    units::check(path, host, problems);
    if host.drift_interval.is_some_and(|span| !span.0.is_zero() && span.0.as_secs() == 0) {
        problems.error(&path.key("driftInterval"), "expected at least 1s, or 0s for never");
    }
}

/// The keys that one section's list has used so far.
struct Distinct<'a> {
    taken: BTreeSet<String>,
    problems: &'a Problems<'a>,
}

impl<'a> Distinct<'a> {
    fn new(problems: &'a Problems<'a>) -> Self {
        Self { taken: BTreeSet::new(), problems }
    }

    /// Reports a key that is invalid or taken.
    fn claim(&mut self, path: &Path, key: Result<String, String>) {
        match key {
            Ok(key) if self.taken.contains(&key) => {
                self.problems.error(path, format!("{} is listed twice", printable(&key, 200)))
            }
            Ok(key) => drop(self.taken.insert(key)),
            Err(cause) => self.problems.error(path, cause),
        }
    }
}

/// What one node's host is made from.
pub(super) struct HostScope<'a> {
    /// The cluster's, the pool's and the node's.
    pub sections: Vec<&'a HostSection>,
    pub sources: &'a SourceMap,
    pub vars: &'a Vars,
    pub values: Values<'a>,
}

impl<'a> HostScope<'a> {
    pub fn resolve(&self) -> Result<Host, Reason> {
        let mut host = Host {
            timeouts: Timeouts {
                package_lock: self.last(|host| host.timeouts.package_lock),
                device: self.last(|host| host.timeouts.device),
                interface: self.last(|host| host.timeouts.interface),
                network: self.last(|host| host.timeouts.network),
            },
            drift_interval: self.last(|host| host.drift_interval),
            ..Host::default()
        };
        accounts::resolve(self, &mut host)?;
        files::resolve(self, &mut host)?;
        links::resolve(self, &mut host)?;
        network::resolve(self, &mut host)?;
        packages::resolve(self, &mut host)?;
        preflight::resolve(self, &mut host)?;
        scripts::resolve(self, &mut host)?;
        system::resolve(self, &mut host)?;
        units::resolve(self, &mut host)?;
        volumes::resolve(self, &mut host)?;
        Ok(host)
    }

    fn last<T>(&self, field: impl Fn(&'a HostSection) -> Option<T>) -> Option<T> {
        self.sections.iter().copied().rev().find_map(field)
    }

    fn all<T: 'a>(&self, list: impl Fn(&'a HostSection) -> &'a Vec<T>) -> impl Iterator<Item = &'a T> {
        self.sections.iter().copied().flat_map(list)
    }

    /// A later entry takes the place of an earlier one with the same key, whole.
    fn merged<T: 'a>(
        &self,
        list: impl Fn(&'a HostSection) -> &'a Vec<T>,
        key: impl Fn(&T) -> String,
    ) -> Vec<&'a T> {
        let (mut entries, mut places) = (Vec::new(), BTreeMap::new());
        for entry in self.all(list) {
            match *places.entry(key(entry)).or_insert(entries.len()) {
                place if place < entries.len() => entries[place] = entry,
                _ => entries.push(entry),
            }
        }
        entries
    }
}
