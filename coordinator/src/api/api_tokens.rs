//! Making, listing and revoking API tokens.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use muster_common::wire::Refusal;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use crate::access::{ApiToken, ApiTokenName, ApiTokenRequest, NewApiToken};
use crate::error::Result;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_api_tokens, create_api_token)).routes(routes!(revoke_api_token))
}

/// List API tokens, without their secrets
#[utoipa::path(get, path = "/api/v1/api-tokens", responses((status = OK, body = [ApiToken])))]
async fn list_api_tokens(State(coordinator): State<Shared>) -> Result<Json<Vec<ApiToken>>> {
    coordinator.api_tokens().await.map(Json)
}

/// Make an API token
#[utoipa::path(post, path = "/api/v1/api-tokens", responses(
    (status = OK, body = NewApiToken),
    (status = CONFLICT, body = Refusal, description = "The name is taken"),
))]
async fn create_api_token(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Json(request): Json<ApiTokenRequest>,
) -> Result<Json<NewApiToken>> {
    coordinator.create_api_token(request, &by.0).await.map(Json)
}

/// Revoke an API token, and end its sessions
#[utoipa::path(delete, path = "/api/v1/api-tokens/{name}", responses((status = NO_CONTENT)))]
async fn revoke_api_token(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    coordinator.revoke_api_token(&ApiTokenName::parse(&name)?, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}
