//! Cordoning a Node and evicting its pods, as far as disruption budgets allow.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use hyper::{Method, StatusCode};
use muster_common::ids::NodeName;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, succeeded};
use super::node_path;
use super::readiness::Node;
use crate::net::Request;

/// Tells muster's cordon from a person's, which is left in place.
const MARK: &str = "muster/cordoned";
const MOST_NAMED: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cordon {
    metadata: Metadata,
    spec: Map,
}

type Map = serde_json::Map<String, Value>;

#[derive(Deserialize)]
struct Pods {
    items: Vec<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<Map>,
    deletion_timestamp: Option<IgnoredAny>,
}

impl Pod {
    /// A daemon set's or a static pod would only come back.
    fn must_leave(&self) -> bool {
        !self
            .metadata
            .owner_references
            .iter()
            .any(|owner| owner.get("kind").is_some_and(|kind| kind == "DaemonSet"))
            && !self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
            && !["Succeeded", "Failed"].contains(&&*self.status.phase)
    }
}

/// One task's memory between its tries.
#[derive(Default)]
pub struct Drain {
    cordoned: bool,
    /// Those found at first. A later pod tolerates the cordon, and would be evicted over and over.
    pods: Option<BTreeSet<String>>,
}

impl Drain {
    /// One round. It fails for as long as a pod is left.
    pub async fn advance(&mut self, api: &mut Api<'_>, node: &NodeName, force: bool) -> Result<()> {
        let Some(found) = api.call::<Cordon>(Request::get(node_path(node))).await? else { return Ok(()) };
        if found.spec.get("unschedulable") != Some(&Value::Bool(true)) {
            // A controller that is cut off from the coordinator must not undo its successor's uncordon.
            ensure!(!self.cordoned, "someone has uncordoned it");
            set_cordon(api, node, true).await?;
        }
        self.cordoned = true;
        // Nothing would end its pods, and they serve nobody.
        if !is_ready(api, node).await? {
            return Ok(());
        }
        let listing = Request::get(format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"));
        let mut pods = api.call::<Pods>(listing).await?.context("the API lists no pods")?.items;
        pods.retain(Pod::must_leave);
        let first =
            self.pods.get_or_insert_with(|| pods.iter().map(|pod| pod.metadata.uid.clone()).collect());
        pods.retain(|pod| first.contains(&pod.metadata.uid));
        let (mut blocked, mut ending) = (Vec::new(), Vec::new());
        for Pod { metadata, .. } in &pods {
            let title = format!("pod {}/{}", metadata.namespace, metadata.name);
            match evict(api, metadata, force).await {
                Ok(()) => ending.push(format!("{title} has yet to end")),
                Err(error) => blocked.push(format!("{title} cannot be evicted: {error:#}")),
            }
        }
        let left = [blocked, ending].concat();
        match left.len() {
            0 => Ok(()),
            1..=MOST_NAMED => bail!(left.join("; ")),
            count => bail!("{}; and {} more", left[..MOST_NAMED].join("; "), count - MOST_NAMED),
        }
    }
}

async fn evict(api: &mut Api<'_>, pod: &Metadata, force: bool) -> Result<()> {
    if pod.deletion_timestamp.is_some() {
        return Ok(());
    }
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name);
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let answer = api.send(Request::post(format!("{path}/eviction"), &eviction)).await?;
    if answer.status.is_success() || [StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&answer.status) {
        return Ok(());
    } else if force {
        return api.call::<IgnoredAny>(Request::new(Method::DELETE, path)).await.map(drop);
    }
    let status: Value = answer.json().unwrap_or_default();
    match status["details"]["causes"][0]["message"].as_str() {
        Some(budget) => bail!(budget.replacen("The ", "the ", 1)),
        None => succeeded(&answer),
    }
}

pub async fn uncordon(api: &mut Api<'_>, node: &NodeName) -> Result<()> {
    let found = api.call::<Cordon>(Request::get(node_path(node))).await?;
    if found.is_some_and(|found| found.metadata.annotations.contains_key(MARK)) {
        set_cordon(api, node, false).await?;
    }
    Ok(())
}

async fn set_cordon(api: &mut Api<'_>, node: &NodeName, cordoned: bool) -> Result<()> {
    let (flag, mark) = (cordoned.then_some(true), cordoned.then_some("true"));
    let patch = json!({"metadata": {"annotations": {MARK: mark}}, "spec": {"unschedulable": flag}});
    api.call::<IgnoredAny>(Request::merge_patch(node_path(node), &patch)).await.map(drop)
}

pub async fn is_ready(api: &mut Api<'_>, node: &NodeName) -> Result<bool> {
    let found = api.call::<Node>(Request::get(node_path(node))).await?;
    Ok(found.is_some_and(|node| node.why_not_ready().is_none()))
}
