//! Holds the coordinator's records against what it has told the agents.

use std::collections::HashMap;

use anyhow::Result;
use muster_common::wire::NodeState;
use serde_json::json;

use crate::figures::Figures;
use crate::fleet::{Fleet, cluster_name};
use crate::operator::Operator;

pub async fn audit(fleet: &Fleet, figures: &Figures) -> Result<()> {
    let acknowledged: Vec<u64> = fleet.nodes.iter().map(|node| node.trace().spec_revision).collect();
    let mut operator = Operator::connect(&fleet.site).await?;
    let (records, events) = (operator.records().await?, operator.offline_events().await?);
    let listed = records.len();
    let mut records: HashMap<_, _> = records.into_iter().map(|record| (record.id.clone(), record)).collect();
    let (mut lost, mut offline) = (0, 0);
    for (node, revision) in fleet.nodes.iter().zip(acknowledged) {
        let trace = node.trace();
        let Some(record) = trace.id.as_ref().and_then(|id| records.remove(id)) else {
            lost += 1;
            figures.wrong("an enrollment that was acknowledged is not on record");
            continue;
        };
        // Older events are not listed, but a node that was offline for a moment has been ready since later.
        if record.state == NodeState::Offline || Some(record.since) > trace.state_taken {
            offline += 1;
            figures.wrong("a node that kept to the protocol was marked offline");
        } else if record.state != NodeState::Ready || !record.joined || record.generation < Some(revision) {
            lost += 1;
            figures.wrong("a report that was acknowledged is not on record");
        } else if record.cluster != cluster_name(node.cluster) {
            figures.wrong("a node is on record in another cluster");
        }
    }
    records.values().for_each(|_| figures.wrong("a record belongs to no node"));
    (0..events).for_each(|_| figures.wrong("a node-offline event"));
    figures.set(
        "audit",
        json!({"records": listed, "lost": lost, "marked_offline": offline, "offline_events": events}),
    );
    Ok(())
}
