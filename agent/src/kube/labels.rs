//! A Node's labels and taints. Which of them are muster's is on record in an annotation of the Node.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use hyper::StatusCode;
use muster_common::wire::{Deviation, Labeling, Marks, TaskOutcome};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::api::{Api, succeeded};
use super::node_path;
use crate::agent::Agent;
use crate::drift;
use crate::net::Request;

const RECORD: &str = "muster/marks";
const MOST_TRIES: usize = 5;
/// How often, and how many times, to look whether a controller has made the repair.
const UNTIL_REPAIRED: (Duration, usize) = (Duration::from_secs(1), 30);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Value>,
}

/// Its key, value and effect.
fn parts(taint: &str) -> [&str; 3] {
    let (pair, effect) = taint.rsplit_once(':').unwrap_or((taint, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    [key, value, effect]
}

fn parts_of(taint: &Value) -> [&str; 3] {
    ["key", "value", "effect"].map(|field| taint[field].as_str().unwrap_or_default())
}

impl Node {
    fn record(&self) -> Option<Marks> {
        serde_json::from_str(self.metadata.annotations.get(RECORD)?).ok()
    }

    fn has_taint(&self, taint: &str) -> bool {
        self.spec.taints.iter().any(|present| parts_of(present) == parts(taint))
    }

    fn lacks(&self, marks: &Marks) -> Vec<String> {
        let labels = marks.labels.iter().filter_map(|(key, value)| match self.metadata.labels.get(key) {
            None => Some(format!("label {key}: missing")),
            Some(found) => (found != value).then(|| format!("label {key}: {found} in place of {value}")),
        });
        let taints = marks.taints.iter().filter(|taint| !self.has_taint(taint));
        labels.chain(taints.map(|taint| format!("taint {taint}: missing"))).collect()
    }

    /// A list can only be replaced whole, so the patch holds for this version of the Node alone.
    fn patch(&self, Labeling { marks, former, .. }: &Labeling) -> Value {
        let mut ours = former.clone();
        ours.extend(self.record().unwrap_or_default());
        let mut labels: Map<_, _> = ours.labels.into_keys().map(|key| (key, Value::Null)).collect();
        labels.extend(marks.labels.iter().map(|(key, value)| (key.clone(), json!(value))));
        let stays = |present: &&Value| {
            let [key, _, effect] = parts_of(present);
            let same_place = |taint: &String| matches!(parts(taint), [k, _, e] if k == key && e == effect);
            marks.taints.iter().any(|taint| parts(taint) == parts_of(present))
                || !ours.taints.iter().chain(&marks.taints).any(same_place)
        };
        let added = marks.taints.iter().filter(|taint| !self.has_taint(taint)).map(|taint| {
            let [key, value, effect] = parts(taint);
            json!({"key": key, "value": value, "effect": effect})
        });
        let taints: Vec<_> = self.spec.taints.iter().filter(stays).cloned().chain(added).collect();
        let (version, annotations) =
            (&self.metadata.resource_version, json!({RECORD: json!(marks).to_string()}));
        let metadata = json!({"resourceVersion": version, "labels": labels, "annotations": annotations});
        json!({"metadata": metadata, "spec": {"taints": taints}})
    }
}

/// Returns `None` while the Node is awaited.
pub(super) async fn apply(api: &mut Api<'_>, labeling: &Labeling) -> Result<Option<TaskOutcome>> {
    let path = node_path(&labeling.node);
    for _ in 0..MOST_TRIES {
        let Some(node) = api.call::<Node>(Request::get(&path)).await? else {
            return Ok(labeling.if_present.then_some(TaskOutcome::Done));
        };
        let answer = api.send(Request::merge_patch(&path, &node.patch(labeling))).await?;
        if ![StatusCode::CONFLICT, StatusCode::NOT_FOUND].contains(&answer.status) {
            return succeeded(&answer).map(|()| Some(TaskOutcome::Done));
        }
    }
    bail!("the Node keeps changing")
}

/// A kubelet may not change its taints or every label, so the coordinator has a controller do that.
pub async fn watch_labels(agent: &Agent) {
    loop {
        drift::next_look(agent).await;
        let Some(mut what) = look(agent).await else { continue };
        post(agent, &what);
        for _ in 0..UNTIL_REPAIRED.1 {
            if what.is_empty() {
                break;
            }
            tokio::time::sleep(UNTIL_REPAIRED.0).await;
            // More may have been changed by hand since the repair was asked for.
            let Some(left) = look(agent).await.filter(|left| *left != what) else { continue };
            post(agent, &left);
            let mended = mended(std::mem::replace(&mut what, left), &what);
            if !mended.is_empty() {
                drift::repaired(agent, mended);
            }
        }
    }
}

fn post(agent: &Agent, lacks: &[String]) {
    let found = (!lacks.is_empty()).then(|| Deviation::now(lacks.to_vec()));
    agent.board.post(|posts| posts.drift.labels = found);
}

/// Not a label that has only gone from one wrong value to another.
fn mended(mut before: Vec<String>, left: &[String]) -> Vec<String> {
    before.retain(|lack| !left.iter().any(|other| other.split(": ").next() == lack.split(": ").next()));
    before
}

/// What this machine's Node lacks; `None` if that cannot be told now.
async fn look(agent: &Agent) -> Option<Vec<String>> {
    let subject = agent.watched.borrow().clone().filter(|subject| subject.role.runs_pods())?;
    let node: Node =
        Api::new(&agent.root, &subject).call(Request::get(node_path(&subject.name))).await.ok()??;
    let delivery = agent.inbox.borrow().delivery.clone()?;
    let setup = delivery.assignment.setup.ready()?;
    let registered = || Marks::new(setup.settings.labels.clone(), &setup.settings.taints);
    Some(node.lacks(&drift::last_marks(agent, node.record()).unwrap_or_else(registered)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repair_counts_though_something_else_has_drifted_meanwhile() {
        let before = ["label a: missing", "label b: x in place of y"].map(String::from);
        let left = ["label b: z in place of y", "taint c:NoSchedule: missing"].map(String::from);
        assert_eq!(mended(before.to_vec(), &left), ["label a: missing"]);
    }

    #[test]
    fn a_patch_takes_back_only_what_muster_gave() {
        let taint = |key: &str, value: &str| json!({"key": key, "value": value, "effect": "NoSchedule"});
        let record = json!({"labels": {"old": "1"}, "taints": ["gone:NoSchedule"]}).to_string();
        let node: Node = serde_json::from_value(json!({
            "metadata": {"labels": {"old": "1", "theirs": "1"}, "annotations": {RECORD: record}},
            "spec": {"taints": [taint("gone", ""), taint("theirs", ""), taint("gpu", "a"), taint("first", "")]},
        }))
        .unwrap();
        let labeling: Labeling = serde_json::from_value(json!({
            "node": "one",
            "labels": {"new": "2"},
            "taints": ["gpu=b:NoSchedule"],
            "former": {"labels": {"first": ""}, "taints": ["first:NoSchedule"]},
        }))
        .unwrap();
        assert_eq!(node.lacks(&labeling.marks), ["label new: missing", "taint gpu=b:NoSchedule: missing"]);
        let patch = node.patch(&labeling);
        assert_eq!(patch["metadata"]["labels"], json!({"first": null, "old": null, "new": "2"}));
        assert_eq!(patch["spec"]["taints"], json!([taint("theirs", ""), taint("gpu", "b")]));
    }
}
