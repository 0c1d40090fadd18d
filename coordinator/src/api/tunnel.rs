//! What a kubeconfig needs to use a tunnel, and where agents pick its connections up.

use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use muster_common::wire::{LONG_POLL, RefusalCode, TUNNEL_PROTOCOL, TUNNEL_ROUTE};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Shared;
use super::callers::Member;
use crate::error::{Error, Result};
use crate::tunnel::{SERVER_NAME, host_of};

pub(super) fn operator_routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(tunnel))
}

pub(super) fn agent_routes() -> Router<Shared> {
    Router::new().route(TUNNEL_ROUTE, get(pick_up))
}

/// For a kubeconfig whose `proxy-url` is the coordinator, and which trusts both CAs.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tunnel {
    pub server: String,
    pub tls_server_name: String,
    /// The cluster's, in PEM.
    pub certificate_authority: String,
    /// PEM.
    pub coordinator_authority: String,
    /// Why no controller could carry a connection now, if that is known.
    pub obstacle: Option<String>,
}

/// Show how to reach a cluster's Kubernetes API through the coordinator
#[utoipa::path(get, path = "/api/v1/clusters/{cluster}/tunnel", responses((status = OK, body = Tunnel)))]
async fn tunnel(State(coordinator): State<Shared>, Path(cluster): Path<String>) -> Result<Json<Tunnel>> {
    let cluster = coordinator.cluster_named(&cluster).await?;
    Ok(Json(Tunnel {
        server: format!("https://{}", host_of(cluster.name())),
        tls_server_name: SERVER_NAME.to_owned(),
        certificate_authority: cluster.definition.secrets.server_ca()?,
        coordinator_authority: coordinator.authority.root_pem().to_owned(),
        obstacle: coordinator.tunnels.obstacle(&cluster),
    }))
}

async fn pick_up(
    State(coordinator): State<Shared>,
    Member(node): Member,
    request: Request,
) -> Result<Response> {
    if !coordinator.may_carry(&node.cluster, &node.id).await? {
        let message = "only a controller that is in its cluster carries the tunnel";
        return Err(Error::refused(RefusalCode::Unauthorized, message));
    }
    if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != TUNNEL_PROTOCOL) {
        return Err(Error::bad_request(format!("this route needs `Upgrade: {TUNNEL_PROTOCOL}`")));
    }
    let Ok(offer) = tokio::time::timeout(LONG_POLL, coordinator.tunnels.next_offer(&node.id)).await else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    tokio::spawn(offer.map_err(Error::conflict)?.complete(hyper::upgrade::on(request)));
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, TUNNEL_PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}
