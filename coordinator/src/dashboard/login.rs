//! Signing in.

use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::html;
use serde::Deserialize;

use super::Shared;
use super::frame::document;
use crate::api::Peer;
use crate::error::Error;

const GREETING: &str = "This is a muster coordinator. Open it in a browser with https, use the `muster` command, \
                        or see /api/v1/openapi.json.\n";

#[derive(Deserialize)]
pub struct Setback {
    problem: Option<String>,
}

pub async fn page(
    State(coordinator): State<Shared>,
    Query(setback): Query<Setback>,
    parts: Parts,
) -> Response {
    // Only these words, so that a link cannot put its own on the page.
    let problem = setback.problem.map(|code| match code.as_str() {
        "denied" => "Your account has no role here. Ask an admin to give it one.",
        "expired" => "The sign-in took too long, or began in another browser. Try again.",
        _ => "The identity provider did not sign you in. The coordinator's log says why.",
    });
    form(&parts, &coordinator, StatusCode::OK, problem)
}

/// A probe of `/` is no person, and gets its 200.
pub fn in_place_of(parts: &Parts, coordinator: &Shared) -> Response {
    let accepted = parts.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let is_browser = is_encrypted(parts) && accepted.is_some_and(|kinds| kinds.contains("text/html"));
    match parts.uri.path() {
        "/" if !is_browser => GREETING.into_response(),
        "/" => form(parts, coordinator, StatusCode::OK, None),
        _ => form(parts, coordinator, StatusCode::UNAUTHORIZED, None),
    }
}

fn is_encrypted(parts: &Parts) -> bool {
    parts.extensions.get::<Peer>().is_some_and(|peer| peer.encrypted)
}

fn form(parts: &Parts, coordinator: &Shared, status: StatusCode, problem: Option<&str>) -> Response {
    if !is_encrypted(parts) {
        return Error::bad_request("this route needs https").into_response();
    }
    let body = html! {
        main id="login" class="login" {
            // The script enables the button. A POST anyway, so that the token is never part of a URL.
            form class="card" method="post" data-form="login" {
                h1 class="brand" { img src="/assets/icon.svg" alt=""; "muster" }
                @if coordinator.offers_oidc() {
                    a class="button primary" href="/oidc/start" { "Sign in with your organization" }
                }
                p class="problem" role="alert" { @if let Some(problem) = problem { (problem) } }
                label { "Token" input type="password" name="token" autocomplete="current-password" required autofocus; }
                button class=[(!coordinator.offers_oidc()).then_some("primary")] disabled { "Sign in" }
                p class="faint" { "The first token is in " code { "admin.token" } ", in the coordinator's data folder." }
            }
        }
    };
    document(status, "Sign in", body)
}
