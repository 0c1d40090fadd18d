//! Approving and rejecting newcomers.

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use super::operators::Within;
use crate::error::Result;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(approve_node))
}

/// Approve a newcomer
#[utoipa::path(post, path = "/api/v1/nodes/{node}/approval", params(Within), responses((status = NO_CONTENT)))]
async fn approve_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<StatusCode> {
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    coordinator.approve(&node, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}
