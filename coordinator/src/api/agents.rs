//! The routes of `muster_common::wire`. None names a node: its certificate does.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use muster_common::digest::Sha256;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Clock, Enroll, HEARD_HEADER, NodeState, Renew, Report, route};

use super::callers::{Member, Renewer};
use super::polls::usage;
use super::{Peer, Shared, overloaded, send_file};
use crate::capacity::Share;
use crate::error::Result;

pub(super) const LARGEST_BODY: usize = 256 << 10;

pub fn routes() -> Router<Shared> {
    Router::new()
        .route(route::TIME, get(async || Json(Clock { now: Timestamp::now() })))
        .route(route::ENROLL, post(enroll))
        .route(route::RENEW, post(renew))
        .route(route::REPORT, post(report))
        .route(&format!("{}/{{digest}}", route::ARTIFACTS), get(artifact))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
}

async fn enroll(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    Json(request): Json<Enroll>,
) -> Result<Response> {
    let Some(_queued) = coordinator.equipment.capacity.queue_write() else {
        return Ok(overloaded(&coordinator));
    };
    Ok(Json(coordinator.enroll(request, peer.address).await?).into_response())
}

async fn renew(
    State(coordinator): State<Shared>,
    Renewer(node): Renewer,
    Json(request): Json<Renew>,
) -> Result<Response> {
    let Some(_queued) = coordinator.equipment.capacity.queue_write() else {
        return Ok(overloaded(&coordinator));
    };
    Ok(Json(coordinator.renew(&node, &request).await?).into_response())
}

async fn report(
    State(coordinator): State<Shared>,
    Member(node): Member,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let (capacity, digest) = (&coordinator.equipment.capacity, Sha256::of(&body));
    coordinator.note_usage(&node.id, usage(&headers));
    coordinator.note_heartbeat(&node.id);
    let mut is_last_for_now = false;
    if node.offline || node.report_digest != Some(digest) {
        coordinator.limits.reports.admit(node.id.clone())?;
        let report = match Json::<Report>::from_bytes(&body) {
            Ok(Json(report)) => report,
            Err(rejection) => return Ok(rejection.into_response()),
        };
        let Some(_queued) = capacity.queue_write() else { return Ok(overloaded(&coordinator)) };
        is_last_for_now = report.state == NodeState::Ready;
        coordinator.take_report(&node, report, digest).await?;
    }
    let closes = !capacity.has_room(Share::Spare) || (is_last_for_now && capacity.holds_many());
    let connection = closes.then_some([(header::CONNECTION, "close")]);
    Ok((StatusCode::NO_CONTENT, [(HEARD_HEADER, "1")], connection, ()).into_response())
}

async fn artifact(
    State(coordinator): State<Shared>,
    Member(node): Member,
    Path(digest): Path<Sha256>,
    request: Request,
) -> Result<Response> {
    let path = coordinator.assigned_file(&node, digest).await?;
    coordinator.check_now_and_then(digest);
    send_file(&path, request).await
}
