//! How a browser gets a session, by a token or through the OIDC provider, and gives it up.

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use muster_common::digest::Sha256;
use muster_common::secret::Secret;
use muster_common::text::printable;
use muster_common::timestamp::Timestamp;
use serde::Deserialize;

use super::{Peer, Shared};
use crate::access::oidc::Attempt;
use crate::access::{Proof, cookie, forgery};
use crate::error::{Error, Result};

const CALLBACK: &str = "/oidc/callback";

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/api/v1/session", post(sign_in).delete(sign_out).layer(DefaultBodyLimit::max(4096)))
        .route("/oidc/start", get(leave_for_provider))
        .route(CALLBACK, get(return_from_provider))
}

#[derive(Deserialize)]
struct Login {
    token: Secret,
}

/// Another site must not sign a browser in under a token of its choice. No form can send JSON, either.
async fn sign_in(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Json(login): Json<Login>,
) -> Result<Response> {
    forgery::check_origin(&headers)?;
    let digest = Sha256::of(login.token.expose().trim());
    coordinator.limits.logins.attempt(peer.address, digest, coordinator.token_holder(digest)).await?;
    let (key, visitor) = coordinator.sign_in(&Proof::Token(digest), &headers).await?;
    Ok(([cookie::SESSION.set(key.expose())], Json(visitor)).into_response())
}

async fn sign_out(State(coordinator): State<Shared>, headers: HeaderMap) -> Result<Response> {
    let Some(visitor) = coordinator.visitor(&headers).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    forgery::check_change(&headers, &visitor)?;
    coordinator.sign_out(&headers).await?;
    Ok((StatusCode::NO_CONTENT, [cookie::SESSION.clear()]).into_response())
}

/// On the host that holds the browser's cookie. The provider accepts only those that are registered.
fn callback_url(headers: &HeaderMap) -> Result<String> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    Ok(format!("https://{}{CALLBACK}", host.ok_or_else(|| Error::bad_request("this route needs `Host`"))?))
}

/// The page gets only a code, so that no link can put words on it.
fn problem(code: &str, detail: impl std::fmt::Display) -> Response {
    tracing::warn!("an OIDC sign-in failed: {detail:#}");
    Redirect::to(&format!("/login?problem={code}")).into_response()
}

async fn leave_for_provider(State(coordinator): State<Shared>, headers: HeaderMap) -> Result<Response> {
    let (oidc, callback) = (coordinator.oidc()?, callback_url(&headers)?);
    let attempt = Attempt::begin(Timestamp::now());
    Ok(match oidc.authorization_url(&attempt, &callback).await {
        Ok(url) => {
            let remember = cookie::ATTEMPT.set(&attempt.cookie(&coordinator.authority));
            ([remember], Redirect::to(url.as_str())).into_response()
        }
        Err(error) => problem("provider", error),
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    state: String,
    code: Option<Secret>,
    error: String,
    error_description: String,
}

async fn return_from_provider(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Query(verdict): Query<Verdict>,
) -> Result<Response> {
    let (oidc, callback) = (coordinator.oidc()?, callback_url(&headers)?);
    // Each writes to the log, and may call the provider.
    coordinator.limits.oidc_returns.admit(peer.address.into())?;
    let attempt = (cookie::ATTEMPT.read(&headers))
        .and_then(|value| Attempt::resume(value, &verdict.state, &coordinator.authority, Timestamp::now()));
    let Some(attempt) = attempt else {
        return Ok(problem("expired", "it took too long, or was begun in another browser"));
    };
    let Some(code) = verdict.code else {
        let said = printable(&format!("{} {}", verdict.error, verdict.error_description), 300);
        let kind = if verdict.error == "access_denied" { "denied" } else { "provider" };
        return Ok(problem(kind, format!("the provider gave no code: {said}")));
    };
    let person = match oidc.identify(&attempt, &callback, code.expose()).await {
        Ok(person) => person,
        Err(error) => return Ok(problem("provider", error)),
    };
    let key = match coordinator.sign_in(&Proof::Oidc(person), &headers).await {
        Err(Error::Refused(refusal)) => return Ok(problem("denied", refusal)),
        signed_in => signed_in?.0,
    };
    let cookies = AppendHeaders([cookie::SESSION.set(key.expose()), cookie::ATTEMPT.clear()]);
    Ok((cookies, Redirect::to("/")).into_response())
}
