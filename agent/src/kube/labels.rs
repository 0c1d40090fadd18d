//! A Node's labels and taints.

use anyhow::Result;
use muster_common::wire::{Labeling, TaskOutcome};
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::Api;
use super::node_path;
use crate::agent::Agent;
use crate::net::Request;

/// Returns `None` while the Node is not there.
pub(super) async fn apply(
    api: &mut Api<'_>,
    Labeling { node, labels }: &Labeling,
) -> Result<Option<TaskOutcome>> {
    let patch = Request::merge_patch(node_path(node), &json!({"metadata": {"labels": labels}}));
    Ok(api.call::<IgnoredAny>(patch).await?.map(|_| TaskOutcome::Done))
}

pub async fn watch_labels(_agent: &Agent) {}
