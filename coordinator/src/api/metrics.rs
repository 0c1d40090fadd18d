//! What Prometheus scrapes.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use crate::error::Result;
use crate::monitoring::metrics::CONTENT_TYPE;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(get_metrics))
}

/// Get metrics in Prometheus's text format
#[utoipa::path(get, path = "/api/v1/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
async fn get_metrics(State(coordinator): State<Shared>) -> Result<Response> {
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], coordinator.metrics().await?).into_response())
}
