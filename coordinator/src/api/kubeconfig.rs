//! An administrator's credentials for a cluster, and when everyone else's lapse.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use muster_common::digest::Sha256;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Refusal, RefusalCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Operator;
use crate::error::{Error, Result};
use crate::fleet::expiry::CertificateStatus;

const DAY: u64 = 86_400;
pub const USUAL_LIFETIME: Duration = Duration::from_secs(DAY);

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(kubeconfig))
        .routes(routes!(api_server))
        .routes(routes!(credential))
        .routes(routes!(list_certificates))
}

pub fn checked_lifetime(seconds: Option<u64>) -> Result<Duration, Refusal> {
    match seconds {
        Some(seconds) if !(1..=3653 * DAY).contains(&seconds) => {
            Err(Refusal::new(RefusalCode::BadRequest, "a kubeconfig lasts between one second and ten years"))
        }
        _ => Ok(seconds.map_or(USUAL_LIFETIME, Duration::from_secs)),
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubeconfigRequest {
    /// 24 hours unless given; at most 10 years.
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
    let lifetime = checked_lifetime(request.expires_in_seconds).map_err(Error::Refused)?;
    Ok(Json(Kubeconfig { kubeconfig: coordinator.kubeconfig(&cluster, lifetime, &by.0).await? }))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiServer {
    pub url: String,
    /// PEM.
    pub certificate_authority: String,
}

/// Show where a cluster's Kubernetes API is, and its CA
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/api-server", responses(
    (status = OK, body = ApiServer),
    (status = SERVICE_UNAVAILABLE, body = Refusal, description = "No address of the API is known yet"),
))]
async fn api_server(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<Json<ApiServer>> {
    let (server, certificate_authority) = coordinator.api_server(&cluster).await?;
    Ok(Json(ApiServer { url: format!("https://{server}"), certificate_authority }))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CredentialRequest {
    /// The SHA-256 of the cluster's `certificateAuthority`, as text.
    #[schema(value_type = String)]
    pub server_ca: Sha256,
    /// 24 hours unless given; at most 10 years.
    pub expires_in_seconds: Option<u64>,
    /// Whether the certificate also opens the cluster's tunnel.
    // Left out if false, since an earlier coordinator refuses the field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tunnel: bool,
}

impl CredentialRequest {
    pub fn new(server_ca: Sha256, lifetime: Duration, tunnel: bool) -> Self {
        Self { server_ca, expires_in_seconds: Some(lifetime.as_secs()), tunnel }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    /// PEM, like the key.
    pub certificate: String,
    pub key: Secret,
    pub expires_at: Timestamp,
}

/// Issue an administrator's certificate and key
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/credential", responses(
    (status = OK, body = Credential),
    (status = CONFLICT, body = Refusal, description = "The cluster of this name has another CA"),
))]
async fn credential(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
    Json(request): Json<CredentialRequest>,
) -> Result<Json<Credential>> {
    let lifetime = checked_lifetime(request.expires_in_seconds).map_err(Error::Refused)?;
    // A certificate's dates have whole seconds.
    let expires_at = Timestamp::from_millis(Timestamp::now().millis() / 1000 * 1000) + lifetime;
    let (certificate, key) =
        coordinator.credential(&cluster, request.server_ca, lifetime, request.tunnel, &by.0).await?;
    Ok(Json(Credential { certificate, key, expires_at }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Scope {
    /// Only in this cluster.
    cluster: Option<String>,
}

/// List certificates, the first to expire first
#[utoipa::path(get, path = "/api/v1/certificates", params(Scope), responses(
    (status = OK, body = [CertificateStatus]),
))]
async fn list_certificates(
    State(coordinator): State<Shared>,
    Query(scope): Query<Scope>,
) -> Result<Json<Vec<CertificateStatus>>> {
    coordinator.certificate_statuses(scope.cluster.as_deref()).await.map(Json)
}
