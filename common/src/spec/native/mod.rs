//! `config` and `flags`: the distro's own settings, checked here because the distros drop many typos
//! in silence and answer others by not starting.

mod datastore;
mod fixed;
mod flags;
mod k0s;
mod k3s;

use serde_json::{Map, Value};

use super::problem::{Path, Problems};
use super::types::{Layer, Spec, VersionChoice};
use super::yaml::parse_bool;
use crate::distro::{Distro, Role};
use crate::text::{nearest, unknown};

/// The latest Kubernetes minor whose settings the tables here list.
const NEWEST_KNOWN_MINOR: u32 = 36;
const DEFAULT_API_PORT: u16 = 6443;

type Config = Map<String, Value>;

/// Which nodes take a setting.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Both,
    Controller,
    Worker,
}

impl Side {
    fn includes(self, role: Role) -> bool {
        self == Self::Both || (self == Self::Controller) == role.is_controller()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Bool,
    Number,
    TextList,
    TextMap,
    /// Passed on unchecked.
    Any,
}

impl Kind {
    /// Turns a value into this kind, as the author of `mode: 644` or `debug: "true"` meant it.
    fn coerce(self, value: &Value) -> Result<Value, &'static str> {
        let text = |value: &Value| match value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            _ => None,
        };
        let string = |value: &Value| text(value).map(Value::String);
        match (self, value) {
            (Self::Any, _) => Ok(value.clone()),
            (Self::Text, _) => string(value).ok_or("expected text"),
            (Self::Bool, _) => text(value)
                .and_then(|text| parse_bool(&text))
                .map(Value::Bool)
                .ok_or("expected true or false"),
            (Self::Number, _) => text(value)
                .and_then(|text| text.parse::<i64>().ok())
                .map(Value::from)
                .ok_or("expected a whole number"),
            (Self::TextList, _) => {
                (value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter())
                    .map(string)
                    .collect::<Option<_>>()
                    .ok_or("expected a list of text")
            }
            (Self::TextMap, _) => (value.as_object())
                .and_then(|map| map.iter().map(|(key, value)| Some((key.clone(), string(value)?))).collect())
                .map(Value::Object)
                .ok_or("expected a map of `name: text`"),
        }
    }
}

/// Names, separated by blanks, that share a side and a kind.
type Table = &'static [(Side, Kind, &'static str)];

fn look_up(table: Table, name: &str) -> Option<(Side, Kind)> {
    table.iter().find(|(.., names)| lists(names, name)).map(|(side, kind, _)| (*side, *kind))
}

fn names(table: Table) -> Vec<&'static str> {
    table.iter().flat_map(|(.., names)| names.split_whitespace()).collect()
}

fn lists(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

/// Why a setting that the distro knows cannot be passed through.
#[derive(Clone, Copy)]
enum Barred {
    /// muster sets it; the text says what to do instead.
    Managed(&'static str),
    NotYet(&'static str),
}

/// One layer's settings under check.
struct Site<'a> {
    distro: Distro,
    /// Known only for a pool. The cluster's and a node's settings go to whichever role takes them.
    role: Option<Role>,
    /// Whether what is set here reaches every controller.
    all_controllers: bool,
    may_be_newer: bool,
    problems: &'a Problems<'a>,
}

impl Site<'_> {
    /// Reports a name that is not in the tables, and says whether to pass it on all the same.
    fn unknown(&self, path: &Path, what: &str, name: &str, known: &[&str]) -> bool {
        let message = unknown(&format!("{} {what}", self.distro), name, known);
        let pass = self.may_be_newer && nearest(name, known).is_none();
        if pass {
            self.problems
                .warn(path, format!("{message}; passed on, as the release may be newer than muster"));
        } else {
            self.problems.error(path, message);
        }
        pass
    }

    /// Reports a setting that is in `barred`, and says whether it is.
    fn bars(&self, path: &Path, barred: &[(&str, Barred)], name: &str) -> bool {
        let found = barred.iter().find(|(names, _)| lists(names, name));
        match found {
            Some((_, Barred::Managed(instead))) => {
                self.problems.error(path, format!("muster manages this; {instead}"))
            }
            Some((_, Barred::NotYet(what))) => self.problems.unsupported(path, what),
            None => {}
        }
        found.is_some()
    }

    fn check_side(&self, path: &Path, side: Side) {
        if let Some(role) = self.role.filter(|role| !side.includes(*role)) {
            self.problems
                .error(path, format!("{} does not take this on a node of role `{role}`", self.distro));
        }
    }

    fn check_same_everywhere(&self, path: &Path) {
        if !self.all_controllers {
            self.problems
                .error(path, "this must be the same on all controllers; set it at the top of the spec");
        }
    }
}

/// Checks every `config` and `flags`, and rewrites them in the form that the distro reads.
pub(super) fn normalize(spec: &mut Spec, problems: &Problems<'_>) {
    let distro = spec.distro;
    let may_be_newer = !matches!(&spec.version, VersionChoice::Release(v) if v.minor() <= NEWEST_KNOWN_MINOR);
    let controller_pools = spec.pools.values().filter(|pool| pool.role.is_controller()).count();
    let layer = |path: Path, role, all_controllers, config: &mut Config, flags: &mut Vec<String>| {
        let site = Site { distro, role, all_controllers, may_be_newer, problems };
        match distro {
            Distro::K3s => k3s::normalize(&site, &path.key("config"), config),
            Distro::K0s => k0s::normalize(&site, &path.key("config"), config),
        }
        flags::normalize(&site, &path.key("flags"), flags);
    };
    layer(Path::default(), None, true, &mut spec.config, &mut spec.flags);
    for (name, pool) in &mut spec.pools {
        layer(
            Path::of("pools").key(name),
            Some(pool.role),
            controller_pools == 1,
            &mut pool.config,
            &mut pool.flags,
        );
    }
    for (name, node) in &mut spec.nodes {
        layer(Path::of("nodes").key(name), None, false, &mut node.config, &mut node.flags);
    }
    if distro == Distro::K0s {
        k0s::check_balancing(spec, problems);
    }
}

/// The `config` and `flags` that a node of this role gets from these layers.
pub(super) fn merge(spec: &Spec, role: Role, layers: &[Layer<'_>]) -> (Config, Vec<String>) {
    let configs = layers.iter().map(|layer| layer.config);
    let config = match spec.distro {
        Distro::K3s => k3s::merge(role, configs),
        Distro::K0s => k0s::merge(spec, role, configs),
    };
    (config, flags::merge(spec.distro, role, layers.iter().flat_map(|layer| layer.flags)))
}

pub(super) fn api_port(spec: &Spec) -> u16 {
    let controllers = spec.pools.values().filter(|pool| pool.role.is_controller());
    let port =
        controllers.map(|pool| &pool.config).chain([&spec.config]).find_map(|config| match spec.distro {
            Distro::K3s => config.get(k3s::API_PORT),
            Distro::K0s => config.get("api")?.get("port"),
        });
    port.and_then(as_port).unwrap_or(DEFAULT_API_PORT)
}

/// Whether any layer gives this setting a value that `fits`, in `config` or among `flags`.
fn sets(spec: &Spec, name: &str, fits: fn(&str) -> bool) -> bool {
    spec.layers().any(|(_, layer)| {
        let flags = layer.flags.iter().filter_map(|flag| flags::split(flag));
        layer.config.get(name).is_some_and(|value| fits(&value.to_string()))
            || flags.filter(|(flag, _)| *flag == name).any(|(_, value)| fits(value.unwrap_or("true")))
    })
}

pub(super) fn turns_off_helm(spec: &Spec) -> bool {
    sets(spec, "disable-helm-controller", |value| value == "true")
        || sets(spec, "disable-components", |list| list.split(',').any(|component| component == "helm"))
}

pub(super) fn turns_on_own_cloud_provider(spec: &Spec) -> bool {
    sets(spec, "disable-cloud-controller", |value| value == "false")
        || sets(spec, "enable-k0s-cloud-provider", |value| value == "true")
}

pub(super) fn names_registries_file(spec: &Spec) -> bool {
    sets(spec, "private-registry", |_| true)
}

fn as_port(value: &Value) -> Option<u16> {
    value.as_u64().and_then(|port| port.try_into().ok()).filter(|port| *port != 0)
}
