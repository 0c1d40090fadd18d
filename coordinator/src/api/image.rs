//! What an image is baked from.

use axum::extract::{Path, Request, State};
use axum::response::Response;
use axum::{Extension, Json};
use muster_common::digest::Sha256;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::callers::Operator;
use super::{Shared, send_file};
use crate::error::{Error, Result};
use crate::image::{Kit, KitRequest};

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(image_kit)).routes(routes!(file_content))
}

/// Get what goes into a pool's image; 503 while the coordinator is still downloading a part of it
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/pools/{pool}/image-kit", responses((status = OK, body = Kit)))]
async fn image_kit(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((cluster, pool)): Path<(String, String)>,
    Json(request): Json<KitRequest>,
) -> Result<Json<Kit>> {
    coordinator.image_kit(&cluster, &pool, request, &by.0).await.map(Json)
}

/// Download an agent, or a file of the cache
#[utoipa::path(
    get,
    path = "/api/v1/files/{sha256}/content",
    responses((status = OK, body = Vec<u8>, content_type = "application/octet-stream")),
)]
pub(super) async fn file_content(
    State(coordinator): State<Shared>,
    Path(sha256): Path<Sha256>,
    request: Request,
) -> Result<Response> {
    let shelves = [&coordinator.equipment.artifacts, &coordinator.equipment.agent_shelf];
    let shelf = shelves.into_iter().find(|shelf| shelf.has(sha256));
    let path = shelf.ok_or_else(|| Error::not_found("the cache has no such file"))?.path(sha256);
    // Once it is open, since the check may remove it.
    send_file(&path, request).await.inspect(|_| coordinator.check_now_and_then(sha256))
}
