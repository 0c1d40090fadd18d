//! Works out who is asking.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use muster_common::digest::Sha256;
use muster_common::wire::{INSTANCE_HEADER, RefusalCode};

use super::{Peer, Shared};
use crate::error::{Error, Result};
use crate::pki::NodeClaim;
use crate::store::Node;

/// The name of whoever holds the request's bearer token.
#[derive(Clone)]
pub struct Operator(pub String);

/// Guards all operator routes at once, so that a new one cannot be left open.
pub async fn require_operator(
    State(coordinator): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let refused = |message| Error::refused(RefusalCode::Unauthorized, message);
    let authorization =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let digest =
        Sha256::of(token.ok_or_else(|| refused("this route needs `Authorization: Bearer TOKEN`"))?.1.trim());
    let name = coordinator.store().read().await?.operator_with_token(digest).await?;
    let name = name.ok_or_else(|| {
        refused("the token is wrong; the admin's is in admin.token in the coordinator's data folder")
    })?;
    request.extensions_mut().insert(Operator(name));
    Ok(next.run(request).await)
}

/// An admitted node with a current certificate.
pub struct Member(pub Node);

/// An admitted node, whose certificate may have expired.
pub struct Renewer(pub Node);

/// The holder of a certificate from our CA, whom the store may not know.
pub struct Claimant(pub NodeClaim);

fn claim(parts: &Parts) -> Result<&NodeClaim> {
    let claim = parts.extensions.get::<Peer>().and_then(|peer| peer.claim.as_ref());
    claim.ok_or_else(|| {
        Error::refused(RefusalCode::Unauthorized, "this route needs a node's client certificate")
    })
}

impl FromRequestParts<Shared> for Member {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, coordinator: &Shared) -> Result<Self> {
        let node = coordinator.recognize_current(claim(parts)?).await?;
        let instance = parts.headers.get(INSTANCE_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
        if let Some((instance, peer)) = instance.zip(parts.extensions.get::<Peer>()) {
            coordinator.refuse_twin(&node, instance, peer.address).await?;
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
