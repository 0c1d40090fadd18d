//! The routes by which coordinators on one database call each other.

use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use muster_common::ids::{ClusterId, NodeId};
use muster_common::wire::{LogBatch, RefusalCode, Usage};

use super::Shared;
use super::agents::LARGEST_BODY;
use super::image::file_content;
use crate::error::{Error, Result};
use crate::peers::shelves::Inventory;
use crate::peers::{ROUTES, STATEMENT};
use crate::tunnel::relay;

pub(super) fn routes(coordinator: Shared) -> Router<Shared> {
    let routes = Router::new()
        .route("/files", get(inventory).post(copy_files))
        .route("/files/{sha256}", get(file_content))
        .route("/logs/{node}", post(deliver))
        .route("/usage/{node}", get(usage))
        .route("/tunnel/{cluster}", get(tunnel))
        .layer(DefaultBodyLimit::max(2 * LARGEST_BODY))
        .route_layer(middleware::from_fn_with_state(coordinator, require_peer));
    Router::new().nest(ROUTES, routes)
}

async fn require_peer(State(coordinator): State<Shared>, request: Request, next: Next) -> Result<Response> {
    let shown = request.headers().get(header::AUTHORIZATION);
    let tag = shown.and_then(|value| hex::decode(value.to_str().ok()?.strip_prefix("Bearer ")?).ok());
    if !tag.is_some_and(|tag| coordinator.authority.made_tag(STATEMENT, &tag)) {
        return Err(Error::refused(RefusalCode::Unauthorized, "this route is for other coordinators"));
    }
    Ok(next.run(request).await)
}

async fn inventory(State(coordinator): State<Shared>) -> Result<Json<Inventory>> {
    Ok(Json(coordinator.inventory()?))
}

async fn copy_files(State(coordinator): State<Shared>) -> Result<StatusCode> {
    let whole = coordinator.copy_files().await;
    // A file that was here already may have become a release's binary.
    coordinator.wake_everyone();
    whole.then_some(StatusCode::NO_CONTENT).ok_or_else(|| Error::unavailable("a file could not be copied"))
}

async fn deliver(
    State(coordinator): State<Shared>,
    Path(node): Path<NodeId>,
    Json(batch): Json<LogBatch>,
) -> Result<StatusCode> {
    coordinator.pass_to_reader(&node, &batch).await.map(|()| StatusCode::NO_CONTENT)
}

async fn usage(State(coordinator): State<Shared>, Path(node): Path<NodeId>) -> Json<Option<Usage>> {
    Json(coordinator.usage(&node))
}

async fn tunnel(
    State(coordinator): State<Shared>,
    Path(cluster): Path<ClusterId>,
    request: Request,
) -> Result<Response> {
    relay::answer(&coordinator, &cluster, request).await
}
