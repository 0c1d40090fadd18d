//! Server-side apply of any kind of object.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use muster_common::wire::Object;
use serde_json::Value;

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
    /// Returns the object's path, or `None` if the API does not know its kind.
    pub async fn apply(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<String>> {
        let Some(path) = self.locate(api, object).await? else { return Ok(None) };
        let request = Request::apply(format!("{path}?{OPTIONS}"), object.body.expose());
        succeeded(&api.send_within(LIMIT, request).await?).map(|()| Some(path))
    }

    async fn locate(&mut self, api: &mut Api<'_>, object: &Object) -> Result<Option<String>> {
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
            let namespace = escaped(object.namespace.as_deref().unwrap_or("default"));
            let within = if resource["namespaced"] == true {
                format!("/namespaces/{namespace}")
            } else {
                String::new()
            };
            Some(format!("{base}{within}/{plural}/{}", escaped(&object.name)))
        }))
    }
}

fn escaped(segment: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    segment.bytes().map(escape).collect()
}
