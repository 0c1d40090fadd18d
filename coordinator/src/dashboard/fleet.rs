//! Every cluster, after what needs a person.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use muster_common::timestamp::Timestamp;

use super::Shared;
use super::attention::{Urgency, admission_buttons};
use super::frame::{Section, Viewer};
use super::parts::{
    Tone, badge, cause_and_fix, cluster_badge, column_heads, heading, meter, node_badge, node_link, release,
    sentence, when,
};
use crate::fleet::rollout::RolloutState;
use crate::fleet::{ClusterStatus, NodeStatus, Overview, describe_addon};

const MOST_NODES: usize = 12;

pub async fn page(viewer: Viewer, State(coordinator): State<Shared>) -> Response {
    let content = coordinator.overviews().await.map(|clusters| {
        html! {
            div id="fleet" data-live {
                @if clusters.is_empty() { (first_steps(&viewer)) } @else { (fleet(&viewer, &clusters)) }
            }
        }
    });
    viewer.show(Section::Fleet, "Fleet", content)
}

fn first_steps(viewer: &Viewer) -> Markup {
    html! {
        section class="card blank" {
            h1 { "Make your first cluster" }
            p class="faint" { "Any stock Linux machine that can reach this coordinator will do." }
            ol class="steps" {
                li { strong { "Describe it" } "Name the distro, and how many machines each pool has." }
                li { strong { "Boot the machines" } "Give each its pool's user-data, or paste one line into a shell." }
                li { strong { "Watch it come up" } "Each node says what it waits for. Then download the kubeconfig." }
            }
            @if viewer.is_admin() {
                a class="button primary" href="/new" { "New cluster" }
            } @else {
                p { "That takes an admin." }
            }
        }
    }
}

fn fleet(viewer: &Viewer, clusters: &[Arc<Overview>]) -> Markup {
    let now = Timestamp::now();
    let nodes = clusters.iter().flat_map(|cluster| &cluster.nodes);
    let mut troubled: Vec<(Urgency, &NodeStatus)> =
        nodes.map(|node| (Urgency::of(node, now), &**node)).filter(|(it, _)| it.needs_a_person()).collect();
    troubled.sort_by_key(|(urgency, _)| *urgency);
    let mut statuses: Vec<&ClusterStatus> = clusters.iter().map(|cluster| &cluster.status).collect();
    statuses.sort_by_key(|status| status.ready);
    let troubles: Vec<Markup> = statuses.iter().flat_map(|status| troubles_of(status)).collect();
    let sum = |count: fn(&ClusterStatus) -> u32| statuses.iter().map(|it| u64::from(count(it))).sum::<u64>();
    let needed = troubles.len() + troubled.len();
    html! {
        (heading(&[], html! { "Fleet" }, html! {
            @if viewer.is_admin() { a class="button" href="/new" { "New cluster" } }
        }))
        div class="tiles" {
            (tile("Clusters ready", sum(|it| u32::from(it.ready)), Some(statuses.len() as u64)))
            (tile("Nodes ready", sum(|it| it.ready_nodes), Some(sum(|it| it.expected_nodes))))
            (tile("Need a person", needed as u64, None))
        }
        @if needed > 0 {
            section id="attention" class="card" {
                h2 { "Needs a person" }
                ul class="troubles" {
                    @for trouble in &troubles { (trouble) }
                    @for (_, node) in troubled.iter().take(MOST_NODES) { (trouble_of_node(viewer, node)) }
                }
                @if troubled.len() > MOST_NODES {
                    p class="faint" { (troubled.len() - MOST_NODES) " more are at the top of their clusters' pages." }
                }
            }
        }
        section id="clusters" class="card" {
            h2 { "Clusters" }
            table {
                (column_heads(&["Name", "State", "Nodes ready", "Version", "Rollout"]))
                tbody { @for status in &statuses { (row(status)) } }
            }
        }
    }
}

fn tile(name: &str, value: u64, of: Option<u64>) -> Markup {
    html! {
        div class="card tile" { span { (name) } strong { (value) @if let Some(of) = of { small { " of " (of) } } } }
    }
}

fn cluster_link(cluster: &ClusterStatus) -> Markup {
    html! { a class="name" href={ "/clusters/" (cluster.name) } { (cluster.name) } }
}

fn troubles_of(cluster: &ClusterStatus) -> Vec<Markup> {
    let item = |what: &str, cause: &str, fix: Option<&str>| {
        html! { li { div { (cluster_link(cluster)) (badge(Tone::Warn, what)) (cause_and_fix(cause, fix)) } } }
    };
    let paused = cluster.rollout.iter().filter(|rollout| rollout.state == RolloutState::Paused);
    let failed = cluster.unfinished_addons.iter().filter(|addon| addon.failed).take(1);
    let due = cluster.bootstrap.iter().filter(|bootstrap| bootstrap.due);
    (paused.map(|rollout| item("rollout paused", &rollout.reason, rollout.fix.as_deref())))
        .chain(failed.map(|addon| item("add-on fails", &describe_addon(addon), None)))
        .chain(due.map(|bootstrap| item("bootstrap due", &bootstrap.advice(), None)))
        .collect()
}

fn trouble_of_node(viewer: &Viewer, node: &NodeStatus) -> Markup {
    html! {
        li id={ "trouble-" (node.id) } {
            div {
                (node_link(node)) (node_badge(node))
                span class="faint" { (node.cluster) "/" (node.pool) " · " (when(node.since)) }
                (cause_and_fix(&node.reason, node.fix.as_deref()))
            }
            div class="actions" { (admission_buttons(viewer, node)) }
        }
    }
}

fn row(cluster: &ClusterStatus) -> Markup {
    html! {
        tr id={ "cluster-" (cluster.name) } {
            td { (cluster_link(cluster)) }
            td class="wide" { (cluster_badge(cluster)) span class="faint" { (sentence(&cluster.reason)) } }
            td class="count" {
                (meter("Nodes ready", cluster.ready_nodes.into(), cluster.expected_nodes.into()))
                (cluster.ready_nodes) " of " (cluster.expected_nodes)
            }
            td class="whole" { (release(cluster)) }
            td class="whole" {
                @match &cluster.rollout {
                    Some(rollout) if rollout.state != RolloutState::Complete => {
                        (badge(Tone::of_rollout(rollout.state), rollout.state.as_str())) (rollout.left) " left"
                    }
                    _ => { span class="faint none" { "none" } }
                }
            }
        }
    }
}
