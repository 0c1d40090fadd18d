//! An administrator's credentials for a cluster.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use muster_common::secret::Secret;
use muster_common::wire::Refusal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use crate::error::{Error, Result};

const DAY: u64 = 86_400;

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(kubeconfig))
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubeconfigRequest {
    /// 30 days unless given; at most 10 years.
    pub expires_in_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Kubeconfig {
    pub kubeconfig: Secret,
}

/// Issue an administrator's kubeconfig
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/kubeconfig", responses(
    (status = OK, body = Kubeconfig),
    (status = SERVICE_UNAVAILABLE, body = Refusal, description = "No address of the API is known yet"),
))]
async fn kubeconfig(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
    Json(request): Json<KubeconfigRequest>,
) -> Result<Json<Kubeconfig>> {
    let seconds = request.expires_in_seconds.unwrap_or(30 * DAY);
    if !(1..=3653 * DAY).contains(&seconds) {
        return Err(Error::bad_request("a kubeconfig lasts between one second and ten years"));
    }
    Ok(Json(Kubeconfig {
        kubeconfig: coordinator.kubeconfig(&cluster, Duration::from_secs(seconds), &by.0).await?,
    }))
}
