//! The routes of `muster_common::wire`. None names a node: its certificate does.

use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use muster_common::digest::Sha256;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    Clock, Enroll, Identity, LOGS_HEADER, Renew, Report, TUNNEL_HEADER, USAGE_HEADER, route,
};
use serde::Deserialize;

use super::callers::{Member, Renewer};
use super::{Peer, Shared, send_file};
use crate::error::Result;
use crate::tunnel::Release;

pub(super) const LARGEST_BODY: usize = 256 << 10;

pub fn routes() -> Router<Shared> {
    Router::new()
        .route(route::TIME, get(async || Json(Clock { now: Timestamp::now() })))
        .route(route::ENROLL, post(enroll))
        .route(route::RENEW, post(renew))
        .route(route::ASSIGNMENT, get(assignment))
        .route(route::REPORT, post(report))
        .route(&format!("{}/{{digest}}", route::ARTIFACTS), get(artifact))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

async fn enroll(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    Json(request): Json<Enroll>,
) -> Result<Json<Identity>> {
    coordinator.enroll(request, peer.address).await.map(Json)
}

async fn renew(
    State(coordinator): State<Shared>,
    Renewer(node): Renewer,
    Json(request): Json<Renew>,
) -> Result<Json<Identity>> {
    coordinator.renew(&node, &request).await.map(Json)
}

#[derive(Deserialize)]
struct Have {
    have: Option<Sha256>,
}

async fn assignment(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Query(query): Query<Have>,
    headers: HeaderMap,
) -> Result<Response> {
    let release = if headers.contains_key(TUNNEL_HEADER) { Release::Current } else { Release::Earlier };
    let summoned = (StatusCode::NO_CONTENT, [(TUNNEL_HEADER, "1")]);
    Ok(tokio::select! {
        delivery = coordinator.next_assignment(&node, query.have) => match delivery? {
            Some(delivery) => Json(delivery).into_response(),
            None => StatusCode::NO_CONTENT.into_response(),
        },
        () = coordinator.tunnels.summons(&node.id, release) => summoned.into_response(),
        requests = coordinator.readings.requests_for(&node.id, headers.contains_key(LOGS_HEADER)) => {
            let requests = serde_json::to_string(&requests).map_err(anyhow::Error::from)?;
            (StatusCode::NO_CONTENT, [(LOGS_HEADER, requests)]).into_response()
        }
    })
}

async fn report(
    State(coordinator): State<Shared>,
    Member(node): Member,
    headers: HeaderMap,
    Json(report): Json<Report>,
) -> Result<StatusCode> {
    let usage = headers.get(USAGE_HEADER).and_then(|usage| serde_json::from_slice(usage.as_bytes()).ok());
    coordinator.note_usage(&node.id, usage);
    coordinator.take_report(&node, report).await.map(|()| StatusCode::NO_CONTENT)
}

async fn artifact(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Path(digest): Path<Sha256>,
    request: Request,
) -> Result<Response> {
    send_file(&coordinator.assigned_file(&node, digest).await?, request).await
}
