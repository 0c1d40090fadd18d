//! A spec held against the cluster.

use axum::Json;
use axum::extract::State;
use muster_common::wire::Refusal;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use crate::error::Result;
use crate::fleet::ApplyRequest;
use crate::fleet::diff::Difference;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(diff))
}

/// Show what applying a spec would change and restart; nothing is stored
#[utoipa::path(post, path = "/api/v1/diff", responses(
    (status = OK, body = Difference),
    (status = UNPROCESSABLE_ENTITY, body = Refusal, description = "The spec is wrong"),
    (status = CONFLICT, body = Refusal, description = "The change cannot be made to this cluster"),
))]
async fn diff(
    State(coordinator): State<Shared>,
    Json(request): Json<ApplyRequest>,
) -> Result<Json<Difference>> {
    coordinator.diff(&request).await.map(Json)
}
