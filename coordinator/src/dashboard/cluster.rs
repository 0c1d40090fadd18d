//! One cluster.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use maud::{Markup, html};

use super::Shared;
use super::frame::{Section, Viewer};
use super::node_list::{self, Filter};
use super::parts::{Tone, cause_and_fix, cluster_badge, heading, release, sentence, when};
use crate::fleet::rollout::{RolloutState, RolloutStatus};
use crate::fleet::{ClusterStatus, describe_addon};

pub async fn page(
    viewer: Viewer,
    State(coordinator): State<Shared>,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Response {
    let content = coordinator.overview(&name).await.map(|overview| {
        html! {
            div id="summary" data-live { (summary(&viewer, &overview.status)) }
            (filter.form(&overview.status))
            div id="nodes" data-live { (node_list::pools(&viewer, &overview, &filter)) }
        }
    });
    viewer.show(Section::Fleet, &name, content)
}

fn summary(viewer: &Viewer, cluster: &ClusterStatus) -> Markup {
    let name = &cluster.name;
    let actions = html! {
        a class="button" href={ "/events?cluster=" (name) } { "Events" }
        @if viewer.is_admin() {
            // Talos has no version here, and no kubeconfig.
            @if cluster.version.is_some() { button data-kubeconfig=(name) { "Kubeconfig" } }
            a class="button" href={ "/clusters/" (name) "/spec" } { "Edit spec" }
            a class="button primary" href={ "/clusters/" (name) "/add" } { "Add nodes" }
        }
    };
    html! {
        (heading(&[("/", "Fleet")], html! { (name) (cluster_badge(cluster)) }, actions))
        ul class="line" {
            li { (cluster.ready_nodes) " of " (cluster.expected_nodes) " nodes ready" }
            li { (release(cluster)) }
            @if let Some(endpoint) = &cluster.endpoint { li { (endpoint) } }
            li { "spec revision " (cluster.spec_revision) }
            li { "made " (when(cluster.created_at)) }
        }
        @if !cluster.ready {
            section id="shortfall" class="callout warn" {
                (cause_and_fix(&cluster.reason, None))
                @if let Some(bootstrap) = &cluster.bootstrap { p { (sentence(&bootstrap.advice())) } }
                @for addon in &cluster.unfinished_addons { p { (sentence(&describe_addon(addon))) } }
            }
        }
        @if let Some(it) = cluster.rollout.as_ref().filter(|it| it.state != RolloutState::Complete) {
            (rollout(viewer, it))
        }
    }
}

fn rollout(viewer: &Viewer, rollout: &RolloutStatus) -> Markup {
    let (verb, label) =
        if rollout.state == RolloutState::Paused { ("resume", "Resume") } else { ("pause", "Pause") };
    html! {
        section id="rollout" class={ "callout " (Tone::of_rollout(rollout.state).class()) } {
            h2 { "The rollout is " (rollout.state.as_str()) ", with " (rollout.left) " to go" }
            (cause_and_fix(&rollout.reason, rollout.fix.as_deref()))
            @for turn in rollout.turns.iter().take(10) { p class="faint" { (turn.describe()) ", begun " (when(turn.since)) } }
            @if viewer.is_admin() {
                button data-method="POST" data-path={ "clusters/" (rollout.cluster) "/rollout/" (verb) } { (label) }
            }
        }
    }
}
