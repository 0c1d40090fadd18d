//! The REST API under the CLI. Each route and its entry in the OpenAPI document are one declaration.

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json, Router, middleware};
use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Distro, Version};
use muster_common::ids::TokenId;
use muster_common::ports::Port;
use muster_common::spec::{LARGEST_SOURCES, LARGEST_SPEC};
use muster_common::wire::Refusal;
use serde::{Deserialize, Serialize};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoParams, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::callers::{Operator, require_operator};
use super::{Shared, files};
use crate::error::{Error, Result};
use crate::fleet::{
    Applied, ApplyRequest, ClusterStatus, NewToken, NodeStatus, TokenRequest, TokenStatus, UserDataReply,
    UserDataRequest,
};
use crate::store::Event;

/// Room for the largest spec and its sources in base64.
const LARGEST_BODY: usize = 2 * (LARGEST_SPEC + LARGEST_SOURCES);

#[derive(OpenApi)]
#[openapi(
    info(title = "muster", version = "1", description = "Every failure answers with a Refusal."),
    components(schemas(Refusal)),
    security(("token" = []))
)]
struct Document;

fn declared() -> OpenApiRouter<Shared> {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    OpenApiRouter::with_openapi(document)
        .routes(routes!(list_clusters, apply))
        .routes(routes!(get_cluster, delete_cluster))
        .routes(routes!(list_ports))
        .routes(routes!(user_data))
        .routes(routes!(create_token))
        .routes(routes!(list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(list_nodes))
        .routes(routes!(get_node, remove_node))
        .routes(routes!(retry_node))
        .routes(routes!(list_events))
        .routes(routes!(add_artifact))
        .routes(routes!(files::has_file, files::add_file))
        .merge(super::approval::operator_routes())
        .merge(super::image::operator_routes())
        .merge(super::tunnel::operator_routes())
        .merge(super::kubeconfig::operator_routes())
        .merge(super::rollouts::operator_routes())
        .merge(super::diff::operator_routes())
        .merge(super::backups::operator_routes())
        .merge(super::recovery::operator_routes())
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    declared().into_openapi()
}

pub fn routes(coordinator: Shared) -> Router<Shared> {
    let guard = middleware::from_fn_with_state(coordinator, require_operator);
    Router::from(declared()).route_layer(guard).layer(DefaultBodyLimit::max(LARGEST_BODY))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Within {
    /// Only in this cluster.
    pub cluster: Option<String>,
}

/// List clusters
#[utoipa::path(get, path = "/api/v1/clusters", responses((status = OK, body = [ClusterStatus])))]
async fn list_clusters(State(coordinator): State<Shared>) -> Result<Json<Vec<ClusterStatus>>> {
    coordinator.cluster_statuses(None).await.map(Json)
}

/// Create or change a cluster from its spec
#[utoipa::path(post, path = "/api/v1/clusters", responses(
    (status = OK, body = Applied),
    (status = UNPROCESSABLE_ENTITY, body = Refusal, description = "The spec is wrong"),
    (status = CONFLICT, body = Refusal, description = "The change cannot be made to this cluster"),
))]
async fn apply(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Json(request): Json<ApplyRequest>,
) -> Result<Json<Applied>> {
    coordinator.apply(&request, &by.0).await.map(Json)
}

/// Get a cluster
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}", responses((status = OK, body = ClusterStatus)))]
async fn get_cluster(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<Json<ClusterStatus>> {
    Ok(Json(coordinator.cluster_statuses(Some(&cluster)).await?.remove(0)))
}

/// List the ports that a cluster needs open
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/ports", responses((status = OK, body = [Port])))]
async fn list_ports(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<Json<Vec<Port>>> {
    Ok(Json(coordinator.cluster_named(&cluster).await?.spec().needed_ports()))
}

/// Forget a cluster, its secrets, tokens and nodes; the machines keep running
#[utoipa::path(delete, path = "/api/v1/clusters/{cluster}", responses((status = NO_CONTENT)))]
async fn delete_cluster(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
) -> Result<StatusCode> {
    coordinator.delete(&cluster, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

/// Get a pool's user-data; the same request gives the same bytes
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/pools/{pool}/user-data", responses((status = OK, body = UserDataReply)))]
async fn user_data(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((cluster, pool)): Path<(String, String)>,
    Json(request): Json<UserDataRequest>,
) -> Result<Json<UserDataReply>> {
    coordinator.user_data(&cluster, &pool, request, &by.0).await.map(Json)
}

/// Make an enrollment token
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/pools/{pool}/tokens", responses((status = OK, body = NewToken)))]
async fn create_token(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((cluster, pool)): Path<(String, String)>,
    Json(request): Json<TokenRequest>,
) -> Result<Json<NewToken>> {
    coordinator.create_token(&cluster, &pool, request, &by.0).await.map(Json)
}

/// List enrollment tokens, without their secrets
#[utoipa::path(get, path = "/api/v1/tokens", params(Within), responses((status = OK, body = [TokenStatus])))]
async fn list_tokens(
    State(coordinator): State<Shared>,
    Query(within): Query<Within>,
) -> Result<Json<Vec<TokenStatus>>> {
    coordinator.token_statuses(within.cluster.as_deref()).await.map(Json)
}

/// Revoke an enrollment token
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(id): Path<TokenId>,
) -> Result<StatusCode> {
    coordinator.revoke_token(&id, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

/// List nodes, and newcomers that wait to be admitted
#[utoipa::path(get, path = "/api/v1/nodes", params(Within), responses((status = OK, body = [NodeStatus])))]
async fn list_nodes(
    State(coordinator): State<Shared>,
    Query(within): Query<Within>,
) -> Result<Json<Vec<NodeStatus>>> {
    coordinator.node_statuses(within.cluster.as_deref()).await.map(Json)
}

/// Get a node
#[utoipa::path(get, path = "/api/v1/nodes/{node}", params(Within), responses((status = OK, body = NodeStatus)))]
async fn get_node(
    State(coordinator): State<Shared>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<Json<NodeStatus>> {
    coordinator.node_status(coordinator.node_named(&node, within.cluster.as_deref()).await?).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Insistence {
    /// Delete the pods that disruption budgets protect, and go on when the drain's time is up.
    force: Option<bool>,
}

/// Remove a node and free its seat; one that is alive in the cluster is `removing` until it is drained
#[utoipa::path(delete, path = "/api/v1/nodes/{node}", params(Within, Insistence), responses(
    (status = NO_CONTENT),
    (status = CONFLICT, body = Refusal, description = "The cluster cannot do without it"),
))]
async fn remove_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
    Query(insistence): Query<Insistence>,
) -> Result<StatusCode> {
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    coordinator.remove(&node, insistence.force == Some(true), &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

/// Let a controller that did not finish joining try again
#[utoipa::path(post, path = "/api/v1/nodes/{node}/retry", params(Within), responses((status = NO_CONTENT)))]
async fn retry_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<StatusCode> {
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    coordinator.retry(&node, &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Latest {
    /// How many of the latest: 200 unless given, and at most 10,000.
    limit: Option<u32>,
}

/// List events, oldest first
#[utoipa::path(get, path = "/api/v1/events", params(Within, Latest), responses((status = OK, body = [Event])))]
async fn list_events(
    State(coordinator): State<Shared>,
    Query(within): Query<Within>,
    Query(latest): Query<Latest>,
) -> Result<Json<Vec<Event>>> {
    let limit = latest.limit.unwrap_or(200).min(10_000);
    let events = coordinator.store().read().await?.events(within.cluster.as_deref(), limit).await?;
    // A deleted cluster still has events, so only an empty list can mean a wrong name.
    if let Some(name) = within.cluster.filter(|_| events.is_empty()) {
        coordinator.cluster_named(&name).await?;
    }
    Ok(Json(events))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredArtifact {
    pub sha256: Sha256,
    pub size: u64,
}

/// Add a distro's binary to the cache
#[utoipa::path(
    put,
    path = "/api/v1/artifacts/{distro}/{version}/{arch}",
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = OK, body = StoredArtifact)),
)]
async fn add_artifact(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((distro, version, arch)): Path<(Distro, Version, Arch)>,
    file: Body,
) -> Result<Json<StoredArtifact>> {
    if version.distro() != distro {
        return Err(Error::bad_request(format!("{version} is not a release of {distro}")));
    }
    let incoming = coordinator.equipment.artifacts.receive(file.into_data_stream()).await;
    let incoming = incoming.map_err(|error| Error::unavailable(format!("{error:#}")))?;
    let artifact = coordinator.add_binary(&version, arch, incoming, &by.0).await?;
    Ok(Json(StoredArtifact { sha256: artifact.sha256, size: artifact.size }))
}
