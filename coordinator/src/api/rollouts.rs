//! Following and steering a rollout.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use muster_common::wire::Refusal;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use crate::error::Result;
use crate::fleet::rollout::{Resumption, RolloutStatus};

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(get_rollout))
        .routes(routes!(pause_rollout))
        .routes(routes!(resume_rollout))
        .routes(routes!(undo_rollout))
}

/// Get a cluster's rollout
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/rollout", responses((status = OK, body = RolloutStatus)))]
async fn get_rollout(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<Json<RolloutStatus>> {
    let rollout = coordinator.cluster_statuses(Some(&cluster)).await?.remove(0).rollout;
    rollout.map(Json).ok_or_else(|| crate::talos::needs_an_agent(&cluster))
}

/// Begin no further turn
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/rollout/pause", responses((status = OK, body = RolloutStatus)))]
async fn pause_rollout(
    coordinator: State<Shared>,
    Extension(by): Extension<Operator>,
    cluster: Path<String>,
) -> Result<Json<RolloutStatus>> {
    coordinator.pause_rollout(&cluster, &by.0).await?;
    get_rollout(coordinator, cluster).await
}

/// Go on, and try again what has failed
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/rollout/resume", responses((status = OK, body = RolloutStatus)))]
async fn resume_rollout(
    coordinator: State<Shared>,
    Extension(by): Extension<Operator>,
    cluster: Path<String>,
    Json(how): Json<Resumption>,
) -> Result<Json<RolloutStatus>> {
    coordinator.resume_rollout(&cluster, how, &by.0).await?;
    get_rollout(coordinator, cluster).await
}

/// Put back the spec from before the latest rollout
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/rollout/undo", responses(
    (status = OK, body = RolloutStatus),
    (status = CONFLICT, body = Refusal, description = "There is nothing to undo, or no way back"),
))]
async fn undo_rollout(
    coordinator: State<Shared>,
    Extension(by): Extension<Operator>,
    cluster: Path<String>,
) -> Result<Json<RolloutStatus>> {
    coordinator.undo_rollout(&cluster, &by.0).await?;
    get_rollout(coordinator, cluster).await
}
