//! What would change for the cluster as a whole.

use muster_common::spec::Blueprint;
use muster_common::wire::holds_data;
use serde::Serialize;
use serde_json::{Value, json};

use super::items::{Items, Show};
use super::{Action, Change};

/// The fields that are shown for each node that they reach.
const PER_NODE: [&str; 11] = [
    "config",
    "flags",
    "labels",
    "taints",
    "nodeIP",
    "externalIP",
    "vars",
    "proxy",
    "images",
    "host",
    "registries",
];
const OBJECT: &str = "object";

pub fn changes(old: Option<&Blueprint>, new: &Blueprint, reaches_nodes: bool) -> Vec<Change> {
    let mut changes = old.map(items).unwrap_or_default().changes(&items(new));
    if old.is_none() {
        changes.retain(|change| change.kind != "policy");
    }
    for change in changes.iter_mut().filter(|change| change.action == Action::Remove) {
        match &*change.kind {
            OBJECT if holds_data(change.name.split(' ').next().unwrap_or_default()) => {
                change.note("it stays on the cluster, since it may hold data")
            }
            OBJECT => change.note("it is deleted, if muster created it"),
            "chart" => change.note("it is uninstalled"),
            "pool" => change.note("its tokens are revoked"),
            _ => {}
        }
    }
    if let Some(old) = old.filter(|_| changes.is_empty() && !reaches_nodes) {
        let (before, after) = (json!(old.spec), json!(new.spec));
        let fields = after.as_object().into_iter().flatten().filter(|(name, value)| before[*name] != **value);
        let names: Vec<_> = fields.map(|(name, _)| name.as_str()).collect();
        let name = if names.is_empty() { "sources".to_owned() } else { names.join(", ") };
        changes.push(Change::new(Action::Change, "spec", &name, "no present node or object is affected"));
    }
    changes
}

fn without(value: impl Serialize, fields: &[&str]) -> Value {
    let mut value = json!(value);
    if let Some(all) = value.as_object_mut() {
        all.retain(|name, _| !PER_NODE.contains(&&**name) && !fields.contains(&&**name));
    }
    value
}

fn items(blueprint: &Blueprint) -> Items {
    let (spec, mut items) = (&blueprint.spec, Items::default());
    items.add("version", "", &blueprint.version, Show::All);
    items.add("endpoint", "", &spec.endpoint, Show::All);
    let elsewhere = [
        "apiVersion",
        "kind",
        "name",
        "distro",
        "version",
        "endpoint",
        "pools",
        "nodes",
        "manifests",
        "charts",
    ];
    items.add_each("policy", without(spec, &elsewhere), Show::Harmless);
    for (name, pool) in &spec.pools {
        items.add("pool", name, without(pool, &[]), Show::Harmless);
    }
    for (name, entry) in &spec.nodes {
        items.add("entry", format!("nodes.{name}"), entry, Show::Nothing);
    }
    for chart in &spec.charts {
        items.add("chart", &chart.name, chart, Show::Harmless);
    }
    for object in blueprint.addons().unwrap_or_default().iter().filter(|object| object.chart.is_none()) {
        let [_, kind, namespace, name] = object.identity();
        let within = if namespace == "default" { String::new() } else { format!("{namespace}/") };
        let body: Value = serde_json::from_str(object.body.expose()).unwrap_or_default();
        let show = if kind == "Secret" { Show::Nothing } else { Show::Shape };
        let group = object.identity()[0];
        let group = if group.contains('.') && !group.ends_with(".k8s.io") {
            format!(" ({group})")
        } else {
            String::new()
        };
        items.add(OBJECT, format!("{kind} {within}{name}{group}"), body, show);
    }
    items
}
