//! Routes that tell no secret and take none, so they need no login and also answer plain HTTP.

use axum::extract::{Path, Request, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use muster_common::digest::Sha256;

use super::{Shared, send_file};
use crate::error::Result;

const GREETING: &str =
    "This is a muster coordinator. Use it with the `muster` command, or see /api/v1/openapi.json.\n";

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/", get(async || GREETING))
        .route("/healthz", get(health))
        .route("/api/v1/openapi.json", get(async || Json(super::openapi())))
        .route("/download/agent/{digest}", get(agent))
}

async fn health(State(coordinator): State<Shared>) -> Result<&'static str> {
    coordinator.store().read().await?.events(None, 1).await?;
    Ok("ok\n")
}

/// User-data checks the digest. Some busybox builds cannot speak our TLS, hence plain HTTP too.
async fn agent(
    State(coordinator): State<Shared>,
    Path(digest): Path<Sha256>,
    request: Request,
) -> Result<Response> {
    send_file(&coordinator.equipment.agent_shelf.path(digest), request).await
}
