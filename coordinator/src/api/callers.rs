//! Works out who is asking.

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::Response;
use muster_common::digest::Sha256;
use muster_common::wire::{INSTANCE_HEADER, Instance, RefusalCode};

use super::{Peer, Shared};
use crate::access::{Role, forgery};
use crate::error::{Error, Result};
use crate::pki::NodeClaim;
use crate::store::{Node, acting_as};

/// The name of the operator who asks.
#[derive(Clone)]
pub struct Operator(pub String);

/// Guards all operator routes at once, so that a new one cannot be left open.
pub async fn require_operator(
    State(coordinator): State<Shared>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let (name, role) = identify(&coordinator, &peer, request.method(), request.headers()).await?;
    if !role.permits(request.method(), request.uri().path()) {
        return Err(Error::Forbidden(format!("this needs the role admin, and {name} is {}", role.as_str())));
    }
    request.extensions_mut().insert(Operator(name.clone()));
    Ok(acting_as(name, next.run(request)).await)
}

/// The name and role of whoever holds the request's bearer token or session.
pub(super) async fn identify(
    coordinator: &Shared,
    peer: &Peer,
    method: &Method,
    headers: &HeaderMap,
) -> Result<(String, Role)> {
    let authorization =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    if let Some((_, token)) = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        let digest = Sha256::of(token.trim());
        return coordinator
            .limits
            .logins
            .attempt(peer.address, digest, coordinator.token_holder(digest))
            .await;
    }
    let visitor = coordinator.visitor(headers).await?.ok_or_else(|| {
        let message = "this route needs `Authorization: Bearer TOKEN`, or a session that has not ended";
        Error::refused(RefusalCode::Unauthorized, message)
    })?;
    if !matches!(*method, Method::GET | Method::HEAD) {
        forgery::check_change(headers, &visitor)?;
    }
    Ok((visitor.name, visitor.role))
}

/// An admitted node with a current certificate.
pub struct Member(pub Node);

/// An admitted node, whose certificate may have expired.
pub struct Renewer(pub Node);

/// The holder of a certificate from our CA, whom the store may not know.
pub struct Claimant(pub NodeClaim);

fn claim(parts: &Parts) -> Result<&NodeClaim> {
    let claim = parts.extensions.get::<Peer>().and_then(|peer| peer.claim.as_ref());
    claim.ok_or_else(needs_certificate)
}

pub(super) fn needs_certificate() -> Error {
    Error::refused(RefusalCode::Unauthorized, "this route needs a node's client certificate")
}

pub(super) fn instance(headers: &HeaderMap) -> Option<Instance> {
    headers.get(INSTANCE_HEADER)?.to_str().ok()?.parse().ok()
}

impl FromRequestParts<Shared> for Member {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, coordinator: &Shared) -> Result<Self> {
        let node = coordinator.recognize_current(claim(parts)?).await?;
        if let Some((instance, peer)) = instance(&parts.headers).zip(parts.extensions.get::<Peer>()) {
            coordinator.refuse_twin((&node.cluster, &node.id, &node.name), instance, peer.address).await?;
        }
        Ok(Self(node))
    }
}

impl FromRequestParts<Shared> for Claimant {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self> {
        claim(parts).cloned().map(Self)
    }
}

impl FromRequestParts<Shared> for Renewer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, coordinator: &Shared) -> Result<Self> {
        coordinator.recognize(claim(parts)?).await.map(Self)
    }
}
