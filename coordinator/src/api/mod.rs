//! The routes: operators' under `/api/v1`, agents' under `/agent/v1`, and a few that anyone may use.

pub mod backups;
pub mod diff;
pub mod image;
pub mod kubeconfig;
pub mod polls;
pub mod recovery;
pub mod tunnel;

mod agents;
mod api_tokens;
mod approval;
mod callers;
mod files;
mod logs;
mod metrics;
mod operators;
mod peers;
mod public;
mod rollouts;
mod sign_in;
mod spec;
mod talos;

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};

use muster_common::text::printable;
use muster_common::wire::{Refusal, RefusalCode};
pub use operators::{StoredArtifact, openapi};

use crate::capacity::Share;
use crate::error::{Error, own_trouble};
use crate::fleet::Coordinator;
use crate::limits::paced;
use crate::pki::NodeClaim;

type Shared = Arc<Coordinator>;

/// Who is at the other end of a connection.
#[derive(Debug, Clone)]
pub struct Peer {
    pub address: IpAddr,
    pub encrypted: bool,
    /// From a client certificate that chains to our CA, whatever its dates.
    pub claim: Option<NodeClaim>,
}

pub fn router(coordinator: Shared) -> Router {
    let private = agents::routes()
        .merge(backups::agent_routes())
        .merge(recovery::agent_routes())
        .merge(tunnel::agent_routes())
        .merge(logs::agent_routes())
        .merge(talos::machine_routes())
        .merge(sign_in::routes())
        .merge(operators::routes(coordinator.clone()))
        .merge(peers::routes(coordinator.clone()))
        .layer(middleware::from_fn(require_tls));
    (public::routes().merge(crate::dashboard::routes()).merge(private))
        .fallback(async || Error::not_found("there is no such route; /api/v1/openapi.json lists them"))
        .layer(middleware::from_fn(finish_changes))
        .layer(middleware::map_request(async |request: Request| request.map(paced)))
        .layer(middleware::map_response(as_refusal))
        .with_state(coordinator)
}

/// The answer to an agent that must give way, if this is one. Nothing has been read or done for it.
pub fn shed<B>(coordinator: &Coordinator, request: &Request<B>) -> Option<Response> {
    let is_agents = ["/agent/", "/download/"].iter().any(|start| request.uri().path().starts_with(start));
    if is_agents && !coordinator.peers.is_attending() {
        // It would miss orders, and the other coordinators would miss the node.
        return Some(Error::unavailable("this coordinator cannot reach its database").into_response());
    }
    (is_agents && !coordinator.equipment.capacity.has_room(Share::AnyAgent)).then(|| overloaded(coordinator))
}

fn overloaded(coordinator: &Coordinator) -> Response {
    coordinator.note_overload();
    let headers = [(header::RETRY_AFTER, "3"), (header::CONNECTION, "close")];
    (headers, Error::unavailable("the coordinator is overloaded; try again in a few seconds")).into_response()
}

async fn require_tls(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    if peer.encrypted {
        next.run(request).await
    } else {
        Error::bad_request("this route needs https").into_response()
    }
}

/// A caller that hangs up must not stop a change between its commit and its wake-ups.
async fn finish_changes(request: Request, next: Next) -> Response {
    if request.method() == Method::GET {
        return next.run(request).await;
    }
    tokio::spawn(next.run(request))
        .await
        .unwrap_or_else(|panic| Error::Internal(panic.into()).into_response())
}

/// Gives axum's own rejections, which are plain text, the form of every other failure.
async fn as_refusal(response: Response) -> Response {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let is_ours = kind.is_some_and(|kind| kind == "application/json" || kind.starts_with("text/html"));
    if is_ours
        || !response.status().is_client_error()
        || response.status() == StatusCode::RANGE_NOT_SATISFIABLE
    {
        return response;
    }
    let status = response.status();
    let text = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
    let message = match status {
        StatusCode::PAYLOAD_TOO_LARGE => "the request's body is larger than this route takes".to_owned(),
        _ if text.is_empty() => status.to_string(),
        _ => printable(&String::from_utf8_lossy(&text), 300),
    };
    let code = if status == StatusCode::NOT_FOUND { RefusalCode::NotFound } else { RefusalCode::BadRequest };
    (status, Json(Refusal::new(code, message))).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let refusal = match self {
            Self::Refused(refusal) => refusal,
            Self::Forbidden(message) => {
                let refusal = Refusal::new(RefusalCode::Unauthorized, message);
                return (StatusCode::FORBIDDEN, Json(refusal)).into_response();
            }
            Self::TooOften(refusal, wait) => {
                let hint = [(header::RETRY_AFTER, wait.as_secs())];
                return (StatusCode::TOO_MANY_REQUESTS, hint, Json(refusal)).into_response();
            }
            Self::Internal(error) => {
                tracing::error!("{error:#}");
                own_trouble(&error)
            }
        };
        let status = match refusal.code {
            RefusalCode::Unauthorized | RefusalCode::UnknownNode | RefusalCode::CertificateExpired => {
                StatusCode::UNAUTHORIZED
            }
            RefusalCode::TokenRefused | RefusalCode::NodeRemoved | RefusalCode::IdentityInUse => {
                StatusCode::FORBIDDEN
            }
            RefusalCode::BadRequest => StatusCode::BAD_REQUEST,
            RefusalCode::InvalidSpec => StatusCode::UNPROCESSABLE_ENTITY,
            RefusalCode::NotFound => StatusCode::NOT_FOUND,
            RefusalCode::Conflict | RefusalCode::NotAdmittedYet => StatusCode::CONFLICT,
            RefusalCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            RefusalCode::Internal | RefusalCode::Other => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(refusal)).into_response()
    }
}

/// Streams a file, honoring `Range`.
async fn send_file(path: &std::path::Path, request: Request) -> Result<Response, Error> {
    let sent =
        tower_http::services::ServeFile::new(path).with_buf_chunk_size(128 << 10).try_call(request).await;
    Ok(sent.map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?.map(Body::new))
}
