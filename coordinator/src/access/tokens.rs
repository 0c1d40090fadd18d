//! API tokens: one for each person or program, with a role, and revoked without touching the others.

use std::fmt;
use std::time::Duration;

use muster_common::digest::Sha256;
use muster_common::ids::PoolName;
use muster_common::random_text;
use muster_common::secret::Secret;
use muster_common::text::unknown;
use muster_common::timestamp::Timestamp;
use muster_common::wire::RefusalCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ADMIN, REMOTE_ADMIN, Role};
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::{Event, EventKind};

/// It has no `@` or `:`, so in an event it cannot pass for someone who came by OIDC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ApiTokenName(String);

impl ApiTokenName {
    /// The refusal does not repeat the text, which may be a token given by mistake.
    pub fn parse(text: &str) -> Result<Self> {
        if [ADMIN, REMOTE_ADMIN].contains(&text) {
            return Err(Error::bad_request(format!(
                "`{text}` is built in: its token comes from admin.token or --admin-token-sha256, at the coordinator's start"
            )));
        }
        text.parse::<PoolName>().map(|_| Self(text.to_owned())).map_err(|_| {
            Error::bad_request(
                "an API token's name has up to 63 lower-case letters, digits and inner hyphens",
            )
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ApiTokenName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// All but its secret, which is kept nowhere.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiToken {
    pub name: ApiTokenName,
    pub role: Role,
    pub created_at: Timestamp,
    pub created_by: String,
    pub expires_at: Option<Timestamp>,
}

impl ApiToken {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Timestamp::now())
    }
}

// A misspelled expiry must not give a token that lasts for ever.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiTokenRequest {
    pub name: String,
    pub role: Role,
    pub expires_in_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NewApiToken {
    /// It is shown this once.
    pub token: Secret,
    #[serde(flatten)]
    pub status: ApiToken,
}

impl Coordinator {
    /// The named ones. The built-in administrators' are not among them.
    pub async fn api_tokens(&self) -> Result<Vec<ApiToken>> {
        Ok(self.store().read().await?.api_tokens().await?)
    }

    pub async fn create_api_token(&self, request: ApiTokenRequest, by: &str) -> Result<NewApiToken> {
        let (name, role, now) = (ApiTokenName::parse(&request.name)?, request.role, Timestamp::now());
        if request.expires_in_seconds == Some(0) {
            return Err(Error::bad_request("an API token must last at least a second"));
        }
        let expires_at = request.expires_in_seconds.map(|seconds| now + Duration::from_secs(seconds));
        let until = expires_at.map(|at| format!(", until {at}")).unwrap_or_default();
        let message = format!("{by} made the API token {name} ({}{until})", role.as_str());
        let event = Event::new(EventKind::ApiTokenCreated, message);
        let status = ApiToken { name, role, created_at: now, created_by: by.to_owned(), expires_at };
        let token = Secret::new(format!("msta1.{}", random_text(40)));

        let mut session = self.store().write().await?;
        if !session.add_api_token(&status, Sha256::of(token.expose())).await? {
            let name = status.name;
            return Err(Error::conflict(format!("there is an API token {name} already; revoke it first")));
        }
        self.commit_with(session, &[event]).await?;
        Ok(NewApiToken { token, status })
    }

    pub async fn revoke_api_token(&self, name: &ApiTokenName, by: &str) -> Result<()> {
        let mut session = self.store().write().await?;
        if !session.delete_api_token(name).await? {
            let tokens = session.api_tokens().await?;
            let names: Vec<_> = tokens.iter().map(|token| token.name.as_str()).collect();
            return Err(Error::not_found(unknown("API token", name.as_str(), &names)));
        }
        let event = Event::new(EventKind::ApiTokenRevoked, format!("{by} revoked the API token {name}"));
        self.commit_with(session, &[event]).await
    }

    /// The name and role of whoever holds the token with this digest.
    pub async fn token_holder(&self, digest: Sha256) -> Result<(String, Role)> {
        let mut session = self.store().read().await?;
        if let Some(name) = session.operator_with_token(digest).await? {
            return Ok((name, Role::Admin));
        }
        let why_not = match session.api_token_with(digest).await? {
            Some(token) if token.has_expired() => format!("the API token {} has expired", token.name),
            Some(token) => return Ok((token.name.0, token.role)),
            None => "the token is wrong or revoked; the admin's is in admin.token in the coordinator's data folder"
                .to_owned(),
        };
        Err(Error::refused(RefusalCode::Unauthorized, why_not))
    }
}
