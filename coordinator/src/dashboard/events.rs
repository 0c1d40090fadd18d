//! Who did what and when.

use axum::extract::{Query, State};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::Shared;
use super::frame::{Section, Viewer};
use super::parts::{Tone, badge, choice, column_heads, heading, sentence, when};
use crate::error::Result;
use crate::store::{Event, EventKind};

const SEARCHED: u32 = 3000;
const SHOWN: usize = 200;
const PROBLEMS: &str = "Problems";
const BY_PEOPLE: &str = "By people";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    cluster: String,
    kind: String,
}

impl Filter {
    fn admits(&self, event: &Event, sought: &str) -> bool {
        let is_of_kind = match self.kind.as_str() {
            PROBLEMS => matches!(tone(event.kind), Tone::Bad | Tone::Warn),
            BY_PEOPLE => event.actor.is_some(),
            _ => true,
        };
        let node = event.node.as_ref().map_or("", |node| node.as_str());
        let texts = [node, &event.message, event.actor.as_deref().unwrap_or_default()];
        is_of_kind && texts.iter().any(|text| text.to_lowercase().contains(sought))
    }
}

pub async fn page(
    viewer: Viewer,
    State(coordinator): State<Shared>,
    Query(filter): Query<Filter>,
) -> Response {
    viewer.show(Section::Events, "Events", content(&coordinator, &filter).await)
}

async fn content(coordinator: &Shared, filter: &Filter) -> Result<Markup> {
    let clusters = coordinator.overviews().await?;
    let within = Some(filter.cluster.as_str()).filter(|name| !name.is_empty());
    let sought = filter.q.trim().to_lowercase();
    let limit = if sought.is_empty() && filter.kind.is_empty() { SHOWN as u32 } else { SEARCHED };
    let events = coordinator.store().read().await?.events(within, limit).await?;
    let shown: Vec<_> =
        events.iter().rev().filter(|event| filter.admits(event, &sought)).take(SHOWN).collect();
    Ok(html! {
        (heading(&[], html! { "Events" }, html! {}))
        form class="filter" role="search" data-filter {
            input type="search" name="q" value=(filter.q) placeholder="Search nodes, people and messages" aria-label="Search";
            (choice("cluster", "Any cluster", clusters.iter().map(|it| it.status.name.as_str()), &filter.cluster))
            (choice("kind", "Any kind", [PROBLEMS, BY_PEOPLE], &filter.kind))
        }
        section id="events" class="card" data-live {
            @if shown.is_empty() { p class="blank" { "No event to show." } } @else {
                table {
                    (column_heads(&["When", "What", "Where", "Who", "Message"]))
                    tbody { @for event in &shown { (row(event)) } }
                }
            }
            @if events.len() == limit as usize {
                p class="faint" { "These are from the latest " (limit) ". " code { "muster get events" } " goes further back." }
            }
        }
    })
}

fn tone(kind: EventKind) -> Tone {
    use EventKind::*;
    match kind {
        EnrollmentRefused | NodeFailed | NodeOffline | ArtifactFailed | BackupFailed | RemovalFailed => {
            Tone::Bad
        }
        EnrollmentWaiting | NodeDegraded | JoinStalled | RolloutPaused | StoreOutdated | ExpiryNear => {
            Tone::Warn
        }
        NodeReady | Founded | ClusterReady | RolloutFinished => Tone::Good,
        _ => Tone::Idle,
    }
}

fn row(event: &Event) -> Markup {
    let kind = serde_json::to_value(event.kind).unwrap_or_default();
    html! {
        tr {
            td class="whole faint" { (when(event.at)) }
            td class="whole" { (badge(tone(event.kind), &kind.as_str().unwrap_or_default().replace('-', " "))) }
            td class="whole" {
                @if let Some(cluster) = &event.cluster {
                    a href={ "/clusters/" (cluster) } { (cluster) }
                    @if let Some(node) = &event.node { " / " a href={ "/clusters/" (cluster) "/nodes/" (node) } { (node) } }
                }
            }
            td class="whole" { @if let Some(actor) = &event.actor { (actor) } }
            td class="wide" { (sentence(&event.message)) }
        }
    }
}
