//! A cluster's user-data and enrollment tokens.

use std::cmp::Reverse;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::Shared;
use super::frame::{Section, Viewer};
use super::parts::{Tone, badge, column_heads, heading, lifetimes, when};
use crate::error::Result;
use crate::fleet::{ClusterStatus, TokenState, TokenStatus};

const MOST_TOKENS: usize = 100;
const FORMATS: &[(&str, &str)] = &[
    ("sh", "Shell script, for cloud-init"),
    ("one-liner", "One line, for a running machine"),
    ("cloud-config", "cloud-config"),
    ("ignition", "Ignition, for Flatcar and CoreOS"),
    ("nocloud", "NoCloud seed"),
];
const TALOS_FORMATS: &[(&str, &str)] =
    &[("talos", "Kernel arguments"), ("talos-config", "Machine config, with secrets")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Preset {
    pool: String,
    token: String,
}

pub async fn page(
    viewer: Viewer,
    State(coordinator): State<Shared>,
    Path(name): Path<String>,
    Query(preset): Query<Preset>,
) -> Response {
    viewer.show(Section::Fleet, "Add nodes", content(&viewer, &coordinator, &name, &preset).await)
}

async fn content(viewer: &Viewer, coordinator: &Shared, name: &str, preset: &Preset) -> Result<Markup> {
    viewer.require_admin()?;
    let (overview, talos) = (coordinator.overview(name).await?, coordinator.talos_cluster(name).await?);
    let mut tokens: Vec<TokenStatus> = match &talos {
        Some(talos) => Vec::from_iter(talos.token_statuses()),
        None => coordinator.token_statuses(Some(name)).await?,
    };
    tokens.sort_by_key(|token| (token.state != TokenState::Active, Reverse(token.created_at)));
    let (cluster, has_agents) = (&overview.status, talos.is_none());
    Ok(html! {
        (heading(&[("/", "Fleet"), (&format!("/clusters/{name}"), name)], html! { "Add nodes" }, html! {
            a class="button" href={ "/clusters/" (name) } { "Watch them come up" }
        }))
        section class="card" {
            h2 { "User-data" }
            p class="faint" { "Boot each machine with its pool's user-data, in any order. Whoever has it can enroll a machine." }
            form class="fields" data-form="user-data" data-cluster=(name) {
                (pool_choice(cluster, preset))
                label {
                    "Format"
                    select name="format" {
                        @for (value, label) in if has_agents { FORMATS } else { TALOS_FORMATS } { option value=(value) { (label) } }
                    }
                }
                @if has_agents {
                    label { "Node name" input name="name" placeholder="Its host name" autocapitalize="none"; }
                    label { "Token" input name="token" value=(preset.token) placeholder="The pool's own" autocapitalize="none"; }
                }
                button class="primary" disabled { "Show" }
                p class="problem" role="alert" {}
                output data-follows {}
            }
        }
        section class="card" {
            h2 { "Enrollment tokens" }
            div id="tokens" data-live { (list(&tokens)) }
            @if has_agents {
                form class="fields" data-form="token" data-cluster=(name) {
                    (pool_choice(cluster, preset))
                    label { "Machines" input type="number" name="uses" min="1" placeholder="Any number"; }
                    label { "Expires after" (lifetimes()) }
                    button disabled { "Create token" }
                    p class="problem" role="alert" {}
                }
            }
        }
    })
}

fn pool_choice(cluster: &ClusterStatus, preset: &Preset) -> Markup {
    html! {
        label {
            "Pool"
            select name="pool" {
                @for pool in &cluster.pools {
                    option value=(pool.name) selected[pool.name.as_str() == preset.pool] { (pool.name) " (" (pool.role) ")" }
                }
            }
        }
    }
}

fn list(tokens: &[TokenStatus]) -> Markup {
    html! {
        @if tokens.is_empty() {
            p class="faint" { "None yet. A pool gets its own with its first user-data." }
        } @else {
            table {
                (column_heads(&["Id", "For", "State", "Used", "Expires", ""]))
                tbody { @for token in tokens.iter().take(MOST_TOKENS) { (row(token)) } }
            }
        }
        @if tokens.len() > MOST_TOKENS { p class="faint" { code { "muster get tokens" } " lists all " (tokens.len()) "." } }
    }
}

fn row(token: &TokenStatus) -> Markup {
    let is_active = token.state == TokenState::Active;
    html! {
        tr id={ "token-" (token.id) } {
            td { code { (token.id) } }
            td { (token.pool) @if let Some(node) = &token.name { ", only " (node) } }
            td { (badge(if is_active { Tone::Good } else { Tone::Idle }, token.state.as_str())) }
            td data-label="Used" { (token.uses) @if let Some(most) = token.max_uses { " of " (most) } }
            td data-label="Expires" { @if let Some(at) = token.expires_at { (when(at)) } @else { "never" } }
            td class="end" {
                @if is_active {
                    button class="danger" data-method="DELETE" data-path={ "tokens/" (token.id) }
                        data-question={ "Revoke " (token.id) "? Its user-data admits no more machines. Nodes that it has admitted stay." }
                        data-done="The token is revoked." { "Revoke" }
                }
            }
        }
    }
}
