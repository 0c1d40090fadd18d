//! The dashboard's sessions.

use axum::http::HeaderMap;
use muster_common::digest::Sha256;
use muster_common::random_text;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};

use super::oidc::Person;
use super::{Role, cookie};
use crate::error::{Error, Result};
use crate::fleet::Coordinator;

/// Someone who is signed in.
#[derive(Debug, Clone, Serialize)]
pub struct Visitor {
    pub name: String,
    pub role: Role,
    /// What `X-CSRF-Token` must hold.
    pub csrf: Secret,
}

/// What a session was opened with. It is judged anew at each request, so a session never outlasts its right.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    Token(Sha256),
    Oidc(Person),
}

impl Coordinator {
    /// From the request's cookie; `None` if it is not signed in.
    pub async fn visitor(&self, headers: &HeaderMap) -> Result<Option<Visitor>> {
        let Some(key) = cookie::SESSION.read(headers) else { return Ok(None) };
        let proof = self.store().read().await?.sign_in(Sha256::of(key), Timestamp::now()).await?;
        let Some(proof) = proof else { return Ok(None) };
        match self.visitor_with(&proof, key).await {
            Err(Error::Refused(_)) => Ok(None),
            admitted => admitted.map(Some),
        }
    }

    /// Returns the cookie's value. A session that the browser had before is ended.
    pub async fn sign_in(&self, proof: &Proof, headers: &HeaderMap) -> Result<(Secret, Visitor)> {
        let (key, now) = (random_text(48), Timestamp::now());
        let visitor = self.visitor_with(proof, &key).await?;
        let mut session = self.store().write().await?;
        session.delete_ended_sign_ins(now).await?;
        if let Some(earlier) = cookie::SESSION.read(headers) {
            session.delete_sign_in(Sha256::of(earlier)).await?;
        }
        session.add_sign_in(Sha256::of(&key), proof, now + cookie::SESSION.lifetime).await?;
        session.commit().await?;
        // Not an event: a read-only visitor could push all others out of the list.
        tracing::info!("{} signed in as {}", visitor.name, visitor.role.as_str());
        Ok((Secret::new(key), visitor))
    }

    pub async fn sign_out(&self, headers: &HeaderMap) -> Result<()> {
        let Some(key) = cookie::SESSION.read(headers) else { return Ok(()) };
        let mut session = self.store().write().await?;
        session.delete_sign_in(Sha256::of(key)).await?;
        Ok(session.commit().await?)
    }

    async fn visitor_with(&self, proof: &Proof, key: &str) -> Result<Visitor> {
        let (name, role) = match proof {
            Proof::Token(digest) => self.token_holder(*digest).await?,
            Proof::Oidc(person) => (person.name(), self.oidc()?.role_of(person)?),
        };
        // Neither the cookie nor what the store holds can be worked out from it, nor it from the store.
        Ok(Visitor { name, role, csrf: Secret::new(Sha256::of(format!("csrf {key}")).to_string()) })
    }
}
