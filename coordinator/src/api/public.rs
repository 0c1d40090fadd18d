//! Routes that tell no secret and take none, so they need no login and also answer plain HTTP.

use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use muster_common::digest::Sha256;
use muster_common::wire::RefusalCode;

use super::{Peer, Shared, send_file};
use crate::error::{Error, Result};
use crate::pki::introduction::{self, Answer, Question};

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/healthz", get(health))
        .route("/api/v1/openapi.json", get(async || Json(super::openapi())))
        .route("/download/agent/{digest}", get(agent))
        .route(introduction::ROUTE, post(introduce).layer(DefaultBodyLimit::max(4096)))
}

async fn health(State(coordinator): State<Shared>) -> Result<&'static str> {
    coordinator.store().read().await?.events(None, 1).await?;
    Ok("ok\n")
}

/// User-data checks the digest. Some busybox builds cannot speak our TLS, hence plain HTTP too.
async fn agent(
    State(coordinator): State<Shared>,
    Path(digest): Path<Sha256>,
    request: Request,
) -> Result<Response> {
    coordinator.check_now_and_then(digest);
    send_file(&coordinator.equipment.agent_shelf.path(digest), request).await
}

async fn introduce(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    Json(question): Json<Question>,
) -> Result<Json<Answer>> {
    let find = async {
        let digests = coordinator.store().read().await?.operator_token_digests().await?;
        let digest = digests.into_iter().find(|digest| Question::of(*digest) == question);
        digest.ok_or_else(|| Error::refused(RefusalCode::Unauthorized, "the token is wrong"))
    };
    let digest = coordinator.limits.logins.attempt(peer.address, question.token, find).await?;
    Ok(Json(Answer::new(digest, coordinator.authority.fingerprint())))
}
