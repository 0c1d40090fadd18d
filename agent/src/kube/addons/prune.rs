//! Deleting what has left the spec, unless data would go with it.

use anyhow::Result;
use hyper::Method;
use hyper::header::ACCEPT;
use muster_common::wire::{Object, holds_data};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Progress::{self, Done, Failed, Waiting};
use super::inventory::Entry;
use super::server_side::{Applier, is_applied};
use crate::kube::api::Api;
use crate::net::Request;

const KEEP: &str = "muster/keep";
const CLAIMS: (&str, &str) = ("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims");
/// What Helm would delete with a release.
const HELD_BY_CHARTS: [(&str, &str); 4] = [
    CLAIMS,
    ("PersistentVolume", "/api/v1/persistentvolumes"),
    ("Namespace", "/api/v1/namespaces"),
    ("CustomResourceDefinition", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
];
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub fn title(entry: &Entry) -> String {
    match entry.identity() {
        ["helm.k0sproject.io", "Chart", _, name] => {
            format!("chart {}", name.strip_prefix("muster-").unwrap_or(name))
        }
        ["helm.cattle.io", "HelmChart", _, name] => format!("chart {name}"),
        [_, kind, "default", name] => format!("{kind} {name}"),
        [_, kind, namespace, name] => format!("{kind} {namespace}/{name}"),
    }
}

/// `Done` once the entry can be forgotten.
pub async fn remove(
    applier: &mut Applier,
    api: &mut Api<'_>,
    entry: &Entry,
    wanted: &[Object],
) -> Result<Progress> {
    if holds_data(&entry.kind) {
        return Ok(Done);
    }
    let Some(path) = applier.locate_in_any_version(api, entry).await? else { return Ok(Done) };
    let Some(live) = api.call::<Value>(Request::get(&path)).await? else { return Ok(Done) };
    let (metadata, [group, kind, _, name]) = (&live["metadata"], entry.identity());
    // An object outside all namespaces is the same whichever one its file names.
    let namesake =
        |object: &Object| matches!(object.identity(), [g, k, _, n] if [g, k, n] == [group, kind, name]);
    let is_wanted = metadata["namespace"].is_null() && wanted.iter().any(namesake);
    if is_wanted || is_applied(&live) == Some(false) || metadata["annotations"][KEEP] == "true" {
        return Ok(Done);
    }
    if metadata["deletionTimestamp"].is_null() {
        if let Some(data) = data_at_stake(api, entry, &live).await? {
            let within = metadata["namespace"].as_str().map(|it| format!(" -n {it}")).unwrap_or_default();
            let object = format!("{}.{group}", kind.to_lowercase());
            let object = format!("{}/{name}{within}", object.trim_end_matches('.'));
            return Ok(Failed(format!(
                "it has left the spec, but {data} would be deleted with it; `kubectl delete {object}` does \
                 that, and `kubectl annotate {object} {KEEP}=true` leaves it in place"
            )));
        }
        api.call::<IgnoredAny>(Request::new(Method::DELETE, format!("{path}?propagationPolicy=Background")))
            .await?;
    }
    Ok(match api.call::<Value>(Request::get(&path)).await? {
        Some(left) if left["metadata"]["uid"] == metadata["uid"] => Waiting(format!(
            "it has left the spec, and its deletion waits for {}",
            left["metadata"]["finalizers"]
        )),
        _ => Done,
    })
}

/// A claim that the object owns or, for a chart, what its release has that holds data.
async fn data_at_stake(api: &mut Api<'_>, entry: &Entry, live: &Value) -> Result<Option<String>> {
    let spec = &live["spec"];
    let (release, namespace) = match entry.identity() {
        ["helm.k0sproject.io", "Chart", ..] => (&spec["releaseName"], &spec["namespace"]),
        ["helm.cattle.io", "HelmChart", ..] => (&live["metadata"]["name"], &spec["targetNamespace"]),
        // A pod's own claims are meant to end with it.
        ["", "Pod", ..] => return Ok(None),
        _ => {
            let is_owner = |owner: &Value| owner["uid"] == live["metadata"]["uid"];
            let owned =
                |held: &Value| held["ownerReferences"].as_array().is_some_and(|all| all.iter().any(is_owner));
            return first(api, CLAIMS, "", &owned).await;
        }
    };
    let goes = |held: &Value| {
        let notes = &held["annotations"];
        notes["meta.helm.sh/release-name"] == *release
            && (notes["meta.helm.sh/release-namespace"] == *namespace || namespace.is_null())
            && notes["helm.sh/resource-policy"] != "keep"
    };
    for collection in HELD_BY_CHARTS {
        let selector = "labelSelector=app.kubernetes.io/managed-by%3DHelm&";
        if let found @ Some(_) = first(api, collection, selector, &goes).await? {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Names the first whose metadata `fits`. It reads in pages, since the agent has little memory.
async fn first(
    api: &mut Api<'_>,
    (kind, path): (&str, &str),
    query: &str,
    fits: &dyn Fn(&Value) -> bool,
) -> Result<Option<String>> {
    let mut from = String::new();
    loop {
        let request =
            Request::get(format!("{path}?{query}limit=50&continue={from}")).header(ACCEPT, ONLY_METADATA);
        let page: Value = api.call(request).await?.unwrap_or_default();
        let mut all = page["items"].as_array().into_iter().flatten().map(|item| &item["metadata"]);
        if let Some(found) = all.find(|metadata| fits(metadata)) {
            let within = found["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
            return Ok(Some(format!("{kind} {within}{}", found["name"].as_str().unwrap_or_default())));
        }
        match page["metadata"]["continue"].as_str() {
            None | Some("") => return Ok(None),
            Some(next) => from = next.to_owned(),
        }
    }
}
