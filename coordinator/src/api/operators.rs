//! The REST API under the CLI. Each route and its entry in the OpenAPI document are one declaration.

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json, Router, middleware};
use futures_util::future::try_join_all;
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
use crate::talos::TalosCluster;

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
        .merge(super::api_tokens::operator_routes())
        .merge(super::approval::operator_routes())
        .merge(super::image::operator_routes())
        .merge(super::tunnel::operator_routes())
        .merge(super::logs::operator_routes())
        .merge(super::kubeconfig::operator_routes())
        .merge(super::rollouts::operator_routes())
        .merge(super::diff::operator_routes())
        .merge(super::spec::operator_routes())
        .merge(super::metrics::operator_routes())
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

impl Within {
    /// The Talos clusters that are meant, and whether clusters with agents are meant too.
    async fn split(&self, coordinator: &Shared) -> Result<(Vec<TalosCluster>, bool)> {
        let Some(name) = &self.cluster else { return Ok((coordinator.talos_clusters().await?, true)) };
        Ok(coordinator.talos_cluster(name).await?.map_or((Vec::new(), true), |talos| (vec![talos], false)))
    }
}

/// List clusters
#[utoipa::path(get, path = "/api/v1/clusters", responses((status = OK, body = [ClusterStatus])))]
async fn list_clusters(State(coordinator): State<Shared>) -> Result<Json<Vec<ClusterStatus>>> {
    let talos = coordinator.talos_clusters().await?.into_iter().map(|it| coordinator.talos_status(it));
    let mut statuses: Vec<_> = try_join_all(talos).await?.into_iter().map(|(cluster, _)| cluster).collect();
    statuses.extend(coordinator.cluster_statuses(None).await?);
    statuses.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Json(statuses))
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
    Ok(Json(match coordinator.talos_cluster(&cluster).await? {
        Some(talos) => coordinator.talos_status(talos).await?.0,
        None => coordinator.cluster_statuses(Some(&cluster)).await?.remove(0),
    }))
}

/// List the ports that a cluster needs open
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/ports", responses((status = OK, body = [Port])))]
async fn list_ports(
    State(coordinator): State<Shared>,
    Path(cluster): Path<String>,
) -> Result<Json<Vec<Port>>> {
    Ok(Json(match coordinator.talos_cluster(&cluster).await? {
        Some(talos) => talos.blueprint.needed_ports(),
        None => coordinator.cluster_named(&cluster).await?.spec().needed_ports(),
    }))
}

/// Forget a cluster, its secrets, tokens and nodes; the machines keep running
#[utoipa::path(delete, path = "/api/v1/clusters/{cluster}", responses((status = NO_CONTENT)))]
async fn delete_cluster(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(cluster): Path<String>,
) -> Result<StatusCode> {
    match coordinator.talos_cluster(&cluster).await? {
        Some(talos) => coordinator.delete_talos(&talos, &by.0).await?,
        None => coordinator.delete(&cluster, &by.0).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Get a pool's user-data; the same request gives the same bytes
#[utoipa::path(post, path = "/api/v1/clusters/{cluster}/pools/{pool}/user-data", responses((status = OK, body = UserDataReply)))]
async fn user_data(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path((cluster, pool)): Path<(String, String)>,
    Json(request): Json<UserDataRequest>,
) -> Result<Json<UserDataReply>> {
    match coordinator.talos_cluster(&cluster).await? {
        Some(talos) => coordinator.talos_user_data(&talos, &pool, &request, &by.0).await.map(Json),
        None => coordinator.user_data(&cluster, &pool, request, &by.0).await.map(Json),
    }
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
    let (talos, others) = within.split(&coordinator).await?;
    let mut tokens =
        if others { coordinator.token_statuses(within.cluster.as_deref()).await? } else { Vec::new() };
    tokens.extend(talos.iter().flat_map(TalosCluster::token_statuses));
    Ok(Json(tokens))
}

/// Revoke an enrollment token
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(id): Path<TokenId>,
) -> Result<StatusCode> {
    if !coordinator.revoke_talos_token(&id, &by.0).await? {
        coordinator.revoke_token(&id, &by.0).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// List nodes, and newcomers that wait to be admitted
#[utoipa::path(get, path = "/api/v1/nodes", params(Within), responses((status = OK, body = [NodeStatus])))]
async fn list_nodes(
    State(coordinator): State<Shared>,
    Query(within): Query<Within>,
) -> Result<Json<Vec<NodeStatus>>> {
    let (talos, others) = within.split(&coordinator).await?;
    let talos = try_join_all(talos.into_iter().map(|cluster| coordinator.talos_status(cluster))).await?;
    let mut nodes =
        if others { coordinator.node_statuses(within.cluster.as_deref()).await? } else { Vec::new() };
    nodes.extend(talos.into_iter().flat_map(|(_, nodes)| nodes));
    Ok(Json(nodes.into_iter().map(|node| coordinator.with_usage(node)).collect()))
}

/// Get a node
#[utoipa::path(get, path = "/api/v1/nodes/{node}", params(Within), responses((status = OK, body = NodeStatus)))]
async fn get_node(
    State(coordinator): State<Shared>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<Json<NodeStatus>> {
    if let Some((talos, id)) = coordinator.talos_machine(&node, within.cluster.as_deref()).await? {
        let found = coordinator.talos_status(talos).await?.1.into_iter().find(|node| node.id == id);
        return found
            .map(Json)
            .ok_or_else(|| Error::not_found(format!("{node} has stopped asking for a config")));
    }
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    let usage = coordinator.usage_anywhere(&node.id).await;
    Ok(Json(NodeStatus { usage, ..coordinator.node_status(node).await? }))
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
    if let Some((talos, id)) = coordinator.talos_machine(&node, within.cluster.as_deref()).await? {
        return coordinator.remove_talos_machine(&talos, &id, &by.0).await.map(|()| StatusCode::NO_CONTENT);
    }
    let node = coordinator.node_named(&node, within.cluster.as_deref()).await?;
    coordinator.remove(&node, insistence.force == Some(true), &by.0).await.map(|()| StatusCode::NO_CONTENT)
}

/// Let a controller that did not finish joining try again, or a Talos machine fetch its config once more
#[utoipa::path(post, path = "/api/v1/nodes/{node}/retry", params(Within), responses((status = NO_CONTENT)))]
async fn retry_node(
    State(coordinator): State<Shared>,
    Extension(by): Extension<Operator>,
    Path(node): Path<String>,
    Query(within): Query<Within>,
) -> Result<StatusCode> {
    if let Some((talos, id)) = coordinator.talos_machine(&node, within.cluster.as_deref()).await? {
        return coordinator.retry_talos_machine(&talos, &id, &by.0).await.map(|()| StatusCode::NO_CONTENT);
    }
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
    if let Some(name) = within.cluster.filter(|_| events.is_empty())
        && coordinator.talos_cluster(&name).await?.is_none()
    {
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
