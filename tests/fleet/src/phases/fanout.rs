//! From the start of `muster apply` until the cluster's last node has the changed file.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio::time::Instant;

use crate::Options;
use crate::agent::{Node, Trace};
use crate::figures::{Figures, in_seconds};
use crate::fleet::{CHANGED, Fleet, by_connection, last};

pub async fn fanout(fleet: &Fleet, options: &Options, figures: &Figures) -> Result<()> {
    let (connected, on_turns) = by_connection(fleet.nodes.iter().filter(|node| node.cluster == 0));
    let (spec, began) = (fleet.shape.spec(&options.release, 0, CHANGED), Instant::now());
    fleet.site.apply(&spec).await?;
    let applied = began.elapsed();
    let (got, reported) = (|it: &Trace| it.got_change, |it: &Trace| it.reported_change);
    // One that is sent to wait for a turn meanwhile has been answered without the change.
    fleet.wait("changed", &connected, |it| got(it).is_some() || it.on_turn).await?;
    let (connected, sent_away): (Vec<_>, Vec<_>) =
        connected.into_iter().partition(|node| got(&node.trace()).is_some());
    let on_turns = [on_turns, sent_away].concat();
    let (all, deadline) = ([&connected[..], &on_turns[..]].concat(), Instant::now() + options.patience);
    fleet.wait_until(Some(deadline), "through with the change", &all, |it| reported(it).is_some()).await?;

    let group = |nodes: &[Arc<Node>]| {
        let count =
            |when: fn(&Trace) -> Option<Instant>| nodes.iter().filter_map(|it| when(&it.trace())).count();
        json!({
            "nodes": nodes.len(),
            "changed": count(got), "changed_s": last(nodes, began, got).map(in_seconds),
            "reported": count(reported), "reported_s": last(nodes, began, reported).map(in_seconds),
        })
    };
    figures.set("fanout_s", last(&connected, began, got).map(in_seconds));
    figures.set(
        "fanout",
        json!({
            "apply_s": in_seconds(applied), "waited_s": in_seconds(began.elapsed()),
            "connected": group(&connected), "on_turns": group(&on_turns),
        }),
    );
    if let Some(node) = fleet.nodes.iter().find(|node| node.cluster != 0 && got(&node.trace()).is_some()) {
        figures.wrong(format!("node-{} got another cluster's file", node.number));
    }
    Ok(())
}
