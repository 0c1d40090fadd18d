//! Approving and rejecting newcomers.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use muster_common::wire::{ApprovalCode, AwsInstanceId, Refusal};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use super::operators::Within;
use crate::error::{Error, Result};
use crate::fleet::NodeStatus;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(approve_node))
        .routes(routes!(approve_node_with_code))
        .routes(routes!(reject_node))
        .routes(routes!(release_instance))
}

/// Approve a newcomer
#[utoipa::path(post, path = "/api/v1/nodes/{node}/approval", params(Within), responses((status = NO_CONTENT)))]
async fn approve_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<StatusCode> {
    if let Some((talos, id)) = coordinator.talos_machine(&node, within.cluster.as_deref()).await? {
        return coordinator.approve_talos_machine(&talos, &id, &by.0).await.map(|()| StatusCode::NO_CONTENT);
    }
    coordinator.approve(&node, within.cluster.as_deref(), None, &by.0).await.map(|_| StatusCode::NO_CONTENT)
}

// The code is in the path because an earlier coordinator would ignore a parameter, and approve.
/// Approve a newcomer, or one that was rejected, if this is its code
#[utoipa::path(post, path = "/api/v1/nodes/{node}/approval/{code}", params(Within), responses(
    (status = OK, body = NodeStatus),
    (status = CONFLICT, body = Refusal, description = "It has another code"),
))]
async fn approve_node_with_code(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((node, code)): Path<(String, ApprovalCode)>,
    Query(within): Query<Within>,
) -> Result<Json<NodeStatus>> {
    refuse_talos(&coordinator, &node, &within, "which shows no code; approve it without one").await?;
    let node = coordinator.approve(&node, within.cluster.as_deref(), Some(&code), &by.0).await?;
    coordinator.node_status(node).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Coded {
    /// Only if this is its code.
    code: Option<ApprovalCode>,
}

/// Turn a newcomer away
#[utoipa::path(post, path = "/api/v1/nodes/{node}/rejection", params(Within, Coded), responses((status = NO_CONTENT)))]
async fn reject_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
    Query(Coded { code }): Query<Coded>,
) -> Result<StatusCode> {
    let instead = "which has no key to be turned away by; `muster token revoke` ends the URL that it asks at";
    refuse_talos(&coordinator, &node, &within, instead).await?;
    let rejected = coordinator.reject(&node, within.cluster.as_deref(), code.as_ref(), &by.0).await;
    rejected.map(|()| StatusCode::NO_CONTENT)
}

async fn refuse_talos(coordinator: &Shared, node: &str, within: &Within, instead: &str) -> Result<()> {
    match coordinator.talos_machine(node, within.cluster.as_deref()).await? {
        Some(_) => Err(Error::conflict(format!("{node} is a Talos machine, {instead}"))),
        None => Ok(()),
    }
}

/// Let an EC2 instance enroll once more
#[utoipa::path(delete, path = "/api/v1/aws-instances/{instance}", responses(
    (status = NO_CONTENT),
    (status = CONFLICT, body = Refusal, description = "Its node has not been removed"),
))]
async fn release_instance(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(instance): Path<AwsInstanceId>,
) -> Result<StatusCode> {
    coordinator.release(&instance, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}
