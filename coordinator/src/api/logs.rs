//! Where operators read a node's logs, and where its agent delivers them.

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use futures_util::{StreamExt, stream};
use muster_common::ids::ReadingId;
use muster_common::wire::{LOGS_ROUTE, LogBatch, LogRequest, LogSource, MOST_LOG_LINES, Refusal};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::agents::LARGEST_BODY;
use super::callers::{Member, identify};
use super::operators::Within;
use super::{Peer, Shared};
use crate::error::{Error, Result};
use crate::fleet::Reading;

const USUAL_LINES: usize = 200;
const LONGEST_READING: Duration = Duration::from_secs(3600);
const LARGEST_READING: usize = 64 << 20;
const AT_THE_LIMIT: &str = "-- a log is followed for at most 1 h and 64 MiB; ask again for more --\n";
const NO_LONGER_IN: &str = "-- the token or session that asked for this log has ended --\n";

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(read_log))
}

pub(super) fn agent_routes() -> Router<Shared> {
    Router::new().route(LOGS_ROUTE, post(deliver)).layer(DefaultBodyLimit::max(LARGEST_BODY))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Choice {
    /// `agent` unless given, `commands` or `distro`.
    #[param(value_type = Option<String>)]
    source: Option<LogSource>,
    /// How many of the latest: 200 unless given, and at most 5,000.
    lines: Option<usize>,
    /// Go on with new lines as they are written.
    follow: Option<bool>,
}

/// Read a node's log, with secrets masked; the body breaks off if the node falls silent
#[utoipa::path(get, path = "/api/v1/nodes/{node}/logs", params(Within, Choice), responses(
    (status = OK, body = String, content_type = "text/plain"),
    (status = CONFLICT, body = Refusal, description = "The node has no agent that sends logs"),
    (status = SERVICE_UNAVAILABLE, body = Refusal, description = "The node does not answer, or has no such log"),
))]
async fn read_log(
    State(coordinator): State<Shared>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
    Query(choice): Query<Choice>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
) -> Result<Response> {
    let request = LogRequest {
        id: ReadingId::random(),
        source: choice.source.unwrap_or(LogSource::Agent),
        lines: choice.lines.unwrap_or(USUAL_LINES),
        follow: choice.follow == Some(true),
    };
    if request.lines > MOST_LOG_LINES {
        return Err(Error::bad_request(format!("at most {MOST_LOG_LINES} lines can be asked for")));
    }
    if coordinator.talos_machine(&node, within.cluster.as_deref()).await?.is_some() {
        return Err(Error::conflict(format!(
            "{node} runs Talos, which has no muster agent to send logs; use `talosctl logs` or `talosctl dmesg`"
        )));
    }
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    let mut reading = coordinator.read_log(&node, request)?;
    // Before the head is sent, so that the node's failure can still be a refusal.
    let first = reading.next().await?.unwrap_or_default();
    let follower = Follower { coordinator, peer, headers, reading, sent: first.len(), began: Instant::now() };
    let rest = stream::try_unfold(Some(follower), async |follower| match follower {
        Some(follower) => follower.next().await.map_err(Error::into_anyhow),
        None => Ok(None),
    });
    let headers = [
        (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, Body::from_stream(stream::iter([anyhow::Ok(first)]).chain(rest))).into_response())
}

/// An operator who reads a log, with what admitted them.
struct Follower {
    coordinator: Shared,
    peer: Peer,
    headers: HeaderMap,
    reading: Reading,
    sent: usize,
    began: Instant,
}

impl Follower {
    /// The next text, and itself if more may follow.
    async fn next(mut self) -> Result<Option<(String, Option<Self>)>> {
        if self.sent > LARGEST_READING || self.began.elapsed() > LONGEST_READING {
            return Ok(Some((AT_THE_LIMIT.to_owned(), None)));
        }
        let Some(text) = self.reading.next().await? else { return Ok(None) };
        match identify(&self.coordinator, &self.peer, &Method::GET, &self.headers).await {
            Err(Error::Refused(_) | Error::TooOften(..)) => return Ok(Some((NO_LONGER_IN.to_owned(), None))),
            known => known?,
        };
        self.sent += text.len();
        Ok(Some((text, Some(self))))
    }
}

async fn deliver(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Json(batch): Json<LogBatch>,
) -> Result<StatusCode> {
    coordinator.take_log(&node.id, &batch).await.map(|()| StatusCode::NO_CONTENT)
}
