//! Deleting what has left the spec, unless data would go with it.

use std::collections::BTreeSet;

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
/// What must not be deleted along with something else.
const HOLDERS_OF_DATA: [(&str, &str); 3] = [
    ("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims"),
    ("PersistentVolume", "/api/v1/persistentvolumes"),
    ("Namespace", "/api/v1/namespaces"),
];
const DEFINITIONS: (&str, &str) =
    ("CustomResourceDefinition", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
const OF_HELM: &str = "labelSelector=app.kubernetes.io/managed-by%3DHelm&";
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
        if let Some(data) = data_at_stake(applier, api, entry, &live).await? {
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

/// What holds data and would go with the object: as part of its release, or through any chain of owners.
async fn data_at_stake(
    applier: &mut Applier,
    api: &mut Api<'_>,
    entry: &Entry,
    live: &Value,
) -> Result<Option<String>> {
    let spec = &live["spec"];
    let release = match entry.identity() {
        ["helm.k0sproject.io", "Chart", ..] => Some((&spec["releaseName"], &spec["namespace"])),
        ["helm.cattle.io", "HelmChart", ..] => Some((&live["metadata"]["name"], &spec["targetNamespace"])),
        _ => None,
    };
    let mut deletion = Deletion { uid: &live["metadata"]["uid"], release, seen: BTreeSet::new() };
    let definitions = release.map(|_| (DEFINITIONS, OF_HELM));
    for (collection, query) in HOLDERS_OF_DATA.map(|holders| (holders, "")).into_iter().chain(definitions) {
        if let found @ Some(_) = deletion.first(applier, api, collection, query).await? {
            return Ok(found);
        }
    }
    Ok(None)
}

struct Deletion<'a> {
    uid: &'a Value,
    /// A chart's release, and its namespace.
    release: Option<(&'a Value, &'a Value)>,
    /// The owners that have been looked at, which also ends a cycle.
    seen: BTreeSet<String>,
}

impl Deletion<'_> {
    /// Names the first that would go. It reads in pages, since the agent has little memory.
    async fn first(
        &mut self,
        applier: &mut Applier,
        api: &mut Api<'_>,
        (kind, path): (&str, &str),
        query: &str,
    ) -> Result<Option<String>> {
        let mut from = String::new();
        loop {
            let request =
                Request::get(format!("{path}?{query}limit=50&continue={from}")).header(ACCEPT, ONLY_METADATA);
            let page: Value = api.call(request).await?.unwrap_or_default();
            for held in page["items"].as_array().into_iter().flatten().map(|item| &item["metadata"]) {
                if self.takes(applier, api, held).await? {
                    let within = held["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
                    return Ok(Some(format!("{kind} {within}{}", held["name"].as_str().unwrap_or_default())));
                }
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(None),
                Some(next) => from = next.to_owned(),
            }
        }
    }

    async fn takes(&mut self, applier: &mut Applier, api: &mut Api<'_>, held: &Value) -> Result<bool> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut waiting = vec![held.clone()];
        while let Some(metadata) = waiting.pop() {
            if self.uninstalls(&metadata) {
                return Ok(true);
            }
            for owner in metadata["ownerReferences"].as_array().into_iter().flatten() {
                // A pod's own claims are meant to end with it.
                if owner["apiVersion"] == "v1" && owner["kind"] == "Pod" {
                    continue;
                }
                if owner["uid"] == *self.uid {
                    return Ok(true);
                }
                if !self.seen.insert(text(&owner["uid"])) {
                    continue;
                }
                let entry = Entry {
                    api_version: text(&owner["apiVersion"]),
                    kind: text(&owner["kind"]),
                    namespace: text(&metadata["namespace"]),
                    name: text(&owner["name"]),
                    adopted: false,
                };
                let Some(path) = applier.locate_in_any_version(api, &entry).await? else { continue };
                let found = api.call::<Value>(Request::get(path)).await?;
                waiting.extend(found.map(|it| it["metadata"].clone()).filter(|it| it["uid"] == owner["uid"]));
            }
        }
        Ok(false)
    }

    fn uninstalls(&self, metadata: &Value) -> bool {
        let notes = &metadata["annotations"];
        self.release.is_some_and(|(release, namespace)| {
            !release.is_null()
                && notes["meta.helm.sh/release-name"] == *release
                && (notes["meta.helm.sh/release-namespace"] == *namespace || namespace.is_null())
                && notes["helm.sh/resource-policy"] != "keep"
        })
    }
}
