//! What has been applied, kept in the cluster so that any controller can remove it again.

use anyhow::{Context, Result, ensure};
use hyper::StatusCode;
use muster_common::ids::{ClusterId, Term};
use muster_common::wire::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::api::{Api, succeeded};
use crate::net::Request;

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const NAME: &str = "muster-inventory";

/// Which spec a controller works from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub cluster: ClusterId,
    /// A new one has everything applied anew. Each node counts its own, so it orders nothing.
    pub term: Term,
    pub epoch: u64,
    pub revision: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// It was there before muster first applied it, and so is never deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

impl Entry {
    pub fn of(object: &Object) -> Self {
        let [_, kind, namespace, name] = object.identity().map(str::to_owned);
        Self { api_version: object.api_version.clone(), kind, namespace, name, adopted: false }
    }

    /// As [`Object::identity`].
    pub fn identity(&self) -> [&str; 4] {
        let group = self.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        [group, &self.kind, &self.namespace, &self.name]
    }
}

#[derive(Default)]
pub struct Inventory {
    pub entries: Vec<Entry>,
    stamp: Option<Stamp>,
    /// The ConfigMap's `resourceVersion` and entries, if it exists.
    stored: Option<(Value, Vec<Entry>)>,
}

impl Inventory {
    pub async fn load(api: &mut Api<'_>) -> Result<Self> {
        let found: Option<Value> = api.call(Request::get(format!("{CONFIG_MAPS}/{NAME}"))).await?;
        let Some(map) = found else { return Ok(Self::default()) };
        let text = |key: &str| map["data"][key].as_str().unwrap_or_default();
        let entries: Vec<Entry> = serde_json::from_str(text("objects")).with_context(|| {
            format!("ConfigMap kube-system/{NAME} is damaged; delete it, and it is made anew")
        })?;
        let stored = Some((map["metadata"]["resourceVersion"].clone(), entries.clone()));
        Ok(Self { entries, stamp: serde_json::from_str(text("spec")).ok(), stored })
    }

    /// A controller that is cut off from the coordinator does not hear that another has taken over.
    /// A restored cluster has an earlier stamp, and a restored coordinator a later epoch.
    pub fn is_later_than(&self, own: &Stamp) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| {
            stamp.cluster == own.cluster && (stamp.epoch, stamp.revision) > (own.epoch, own.revision)
        })
    }

    /// Writes only what is news, and only over what was read.
    pub async fn save(&mut self, api: &mut Api<'_>, stamp: &Stamp) -> Result<()> {
        let data = json!({"objects": json!(self.entries).to_string(), "spec": json!(stamp).to_string()});
        let request = match &self.stored {
            None if self.entries.is_empty() => return Ok(()),
            Some((_, entries)) if *entries == self.entries && self.stamp.as_ref() == Some(stamp) => {
                return Ok(());
            }
            None => Request::post(CONFIG_MAPS, &json!({"metadata": {"name": NAME}, "data": data})),
            Some((version, _)) => {
                let patch = json!({"metadata": {"resourceVersion": version}, "data": data});
                Request::merge_patch(format!("{CONFIG_MAPS}/{NAME}"), &patch)
            }
        };
        let answer = api.send(request).await?;
        ensure!(answer.status != StatusCode::CONFLICT, "another controller has just written it");
        succeeded(&answer)?;
        let version = answer.json::<Value>()?["metadata"]["resourceVersion"].take();
        (self.stored, self.stamp) = (Some((version, self.entries.clone())), Some(stamp.clone()));
        Ok(())
    }
}
