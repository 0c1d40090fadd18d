//! Server-side apply of any kind of object.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use muster_common::wire::Object;
use serde_json::Value;

use super::inventory::Entry;
use crate::kube::api::{Api, succeeded};
use crate::net::Request;

/// Longer than the API server waits for an admission webhook.
const LIMIT: Duration = Duration::from_secs(40);
/// The spec wins over other writers, and a misspelled field is an error.
const OPTIONS: &str = "fieldManager=muster&force=true&fieldValidation=Strict";

/// Made anew for each round of tries, since definitions add kinds.
#[derive(Default)]
pub struct Applier {
    /// What the API lists for each `apiVersion`.
    resources: BTreeMap<String, Value>,
}

impl Applier {
    /// Returns the object's path and what it has become, or `None` if the API does not know its kind.
    pub async fn apply(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<(String, Value)>> {
        let Some(path) = self.locate(api, &Entry::of(object)).await? else { return Ok(None) };
        let request = Request::apply(format!("{path}?{OPTIONS}"), object.body.expose());
        let answer = api.send_within(LIMIT, request).await?;
        succeeded(&answer).map(|()| Some((path, answer.json().unwrap_or_default())))
    }

    /// The object as the cluster has it.
    pub async fn read(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<Value>> {
        let Some(path) = self.locate(api, &Entry::of(object)).await? else { return Ok(None) };
        api.call(Request::get(path)).await
    }

    /// The version that it was applied in may no longer be served.
    pub async fn locate_in_any_version(
        &mut self,
        api: &mut Api<'_>,
        entry: &Entry,
    ) -> Result<Option<String>> {
        let (group, mut found) = (entry.identity()[0], self.locate(api, entry).await?);
        if found.is_none() && !group.is_empty() {
            let listed: Value =
                api.call(Request::get(format!("/apis/{}", escaped(group)))).await?.unwrap_or_default();
            for version in listed["versions"].as_array().into_iter().flatten() {
                let api_version = version["groupVersion"].as_str().unwrap_or_default().to_owned();
                found = found.or(self.locate(api, &Entry { api_version, ..entry.clone() }).await?);
            }
        }
        Ok(found)
    }

    async fn locate(&mut self, api: &mut Api<'_>, object: &Entry) -> Result<Option<String>> {
        let base = match object.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", escaped(group), escaped(version)),
            None => format!("/api/{}", escaped(&object.api_version)),
        };
        if !self.resources.contains_key(&base) {
            let listed: Option<Value> = api.call(Request::get(&base)).await?;
            self.resources.insert(base.clone(), listed.unwrap_or_default());
        }
        let listed = self.resources[&base]["resources"].as_array().into_iter().flatten();
        let mut of_kind = listed.filter(|resource| resource["kind"] == *object.kind);
        Ok(of_kind.find_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
            let namespace = escaped(&object.namespace);
            let within = if resource["namespaced"] == true {
                format!("/namespaces/{namespace}")
            } else {
                String::new()
            };
            Some(format!("{base}{within}/{plural}/{}", escaped(&object.name)))
        }))
    }
}

/// Whether muster has applied this very object; `None` if it is so bare that it has no writer on record.
pub fn is_applied(live: &Value) -> Option<bool> {
    Some(live["metadata"]["managedFields"].as_array()?.iter().any(|writer| writer["manager"] == "muster"))
}

fn escaped(segment: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(escape).collect()
}
