//! A cluster's spec, for editing.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use crate::error::Result;
use crate::fleet::EditableSpec;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(get_spec))
}

/// Get the spec in force, secrets included; apply it again with `keepSources`
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/spec", responses((status = OK, body = EditableSpec)))]
async fn get_spec(State(coordinator): State<Shared>, Path(cluster): Path<String>) -> Result<Response> {
    let spec = coordinator.editable_spec(&cluster).await?;
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(spec)).into_response())
}
