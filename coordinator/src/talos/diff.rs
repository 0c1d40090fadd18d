//! What applying a Talos spec would change. Of a machine config it says only that it differs.

use std::collections::BTreeMap;

use muster_common::spec::talos::TalosBlueprint;

use super::apply::read;
use crate::error::{Error, Result};
use crate::fleet::diff::{Action, Change, Difference};
use crate::fleet::{ApplyRequest, Coordinator, Outcome, revisions};

impl Coordinator {
    /// `None` if the spec is for another distro.
    pub async fn diff_talos(&self, request: &ApplyRequest) -> Result<Option<Difference>> {
        let Some((new, warnings)) = read(request)? else { return Ok(None) };
        let existing = self.talos_cluster_for(&new).await?;
        let existing = existing.as_ref();
        revisions::check_expected(request, existing.map(|cluster| &cluster.authorship))?;
        let outcome = match existing {
            None => Outcome::Created,
            Some(cluster) if cluster.blueprint == new => Outcome::Unchanged,
            Some(cluster) => {
                cluster.check_change(&new).map(|()| Outcome::Changed).map_err(Error::conflict)?
            }
        };
        let is_news = (existing.zip(request.last_seen))
            .is_some_and(|(cluster, seen)| cluster.authorship.is_news(cluster.created_at, seen));
        Ok(Some(Difference {
            cluster: new.spec.name.clone(),
            version: None,
            outcome,
            seen: existing.map(|cluster| cluster.seen()).unwrap_or_default(),
            present: existing.map(|cluster| cluster.authorship.clone()),
            overwrites_unseen: is_news && outcome == Outcome::Changed,
            changes: changes(existing.map(|cluster| &cluster.blueprint), &new),
            nodes: Vec::new(),
            unchanged_nodes: existing.map_or(0, |it| it.machines.iter().filter(|it| it.is_seated()).count()),
            warnings,
        }))
    }
}

fn changes(old: Option<&TalosBlueprint>, new: &TalosBlueprint) -> Vec<Change> {
    let change = |action, kind: &str, name: &str, detail| Change {
        action,
        kind: kind.to_owned(),
        name: name.to_owned(),
        detail,
        lines: Vec::new(),
    };
    let (mut before, mut changes) = (old.map(items).unwrap_or_default(), Vec::new());
    for (key, value) in items(new) {
        match before.remove(&key) {
            None => changes.push(change(Action::Add, key.0, &key.1, value)),
            Some(was) if was != value => {
                changes.push(change(Action::Change, key.0, &key.1, format!("{was} -> {value}")))
            }
            Some(_) => {}
        }
    }
    changes.extend(before.into_iter().map(|((kind, name), was)| change(Action::Remove, kind, &name, was)));
    for (pool, config) in &new.configs {
        if old.and_then(|old| old.configs.get(pool)).is_some_and(|was| was != config) {
            let detail = "secret; machines that have theirs keep it until `talosctl apply-config`";
            changes.push(change(Action::Change, "machineConfig", pool.as_str(), detail.to_owned()));
        }
    }
    changes
}

/// By kind and name.
fn items(blueprint: &TalosBlueprint) -> BTreeMap<(&'static str, String), String> {
    let (spec, mut items) = (&blueprint.spec, BTreeMap::new());
    items.extend(spec.endpoint.as_ref().map(|endpoint| (("endpoint", String::new()), endpoint.to_string())));
    items.insert(("rewriteEndpoint", String::new()), spec.rewrite_endpoint.to_string());
    for (protocol, ports) in [("tcp", &spec.ports.tcp), ("udp", &spec.ports.udp)] {
        items.extend((!ports.is_empty()).then(|| (("ports", protocol.to_owned()), format!("{ports:?}"))));
    }
    for (name, pool) in &spec.pools {
        let addresses: Vec<_> = pool.addresses.iter().map(|address| address.host()).collect();
        let at = if addresses.is_empty() { String::new() } else { format!(" at {}", addresses.join(", ")) };
        let summary = format!("{} {} from {}{at}", pool.seats(), pool.role, pool.machine_config);
        items.insert(("pool", name.to_string()), summary);
    }
    items
}
