//! Enrollment tokens, each with the user-data that was made for it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::ids::{ClusterId, NodeName, PoolName, TokenId};
use muster_common::secret::Secret;
use muster_common::spec::Vars;
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::query;
use super::{Session, json};

const WARNED_OF: &str = "expiries-warned-of";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub id: TokenId,
    pub cluster: ClusterId,
    pub digest: Sha256,
    pub terms: TokenTerms,
    pub created_at: Timestamp,
    pub uses: u32,
    pub revoked: bool,
}

/// All that is fixed when a token is made. `user-data` reuses a token whose terms are the same.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenTerms {
    pub pool: PoolName,
    /// Set for a node's own token.
    pub name: Option<NodeName>,
    pub vars: Vars,
    pub expires_at: Option<Timestamp>,
    pub most_uses: Option<u32>,
    pub urls: Vec<CoordinatorUrl>,
    /// The URL of the proxy that leads to them.
    #[serde(default)]
    pub proxy: Option<Secret>,
    /// Made by `token create`, so never handed out by a plain `user-data`.
    pub explicit: bool,
}

/// Frozen, so that a later release hands out the same bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserData {
    pub script: Secret,
    /// Those that it has an agent for.
    pub architectures: Vec<Arch>,
}

/// Sealed, since variables can be secrets.
pub(super) const KIND: &str = "token";
pub(super) const USER_DATA: &str = "user-data of token";

impl Session<'_> {
    pub async fn create_token(&mut self, token: &Token, user_data: &UserData) -> Result<()> {
        let id = token.id.as_str();
        let insert =
            query("INSERT INTO tokens VALUES ($1, $2, $3, $4)").bind(id).bind(token.cluster.as_str());
        let insert = insert.bind(self.sealed(KIND, id, token)?).bind(self.sealed(USER_DATA, id, user_data)?);
        self.execute(insert).await.map(drop)
    }

    pub async fn save_token(&mut self, token: &Token) -> Result<()> {
        let (id, update) = (token.id.as_str(), query("UPDATE tokens SET sealed_document = $1 WHERE id = $2"));
        self.execute(update.bind(self.sealed(KIND, id, token)?).bind(id)).await.map(drop)
    }

    pub async fn token(&mut self, id: &TokenId) -> Result<Option<Token>> {
        let select = query("SELECT id, sealed_document FROM tokens WHERE id = $1").bind(id.as_str());
        Ok(self.unsealed(KIND, select).await?.pop())
    }

    /// Oldest first.
    pub async fn tokens(&mut self, cluster: &ClusterId) -> Result<Vec<Token>> {
        let select =
            query("SELECT id, sealed_document FROM tokens WHERE cluster_id = $1").bind(cluster.as_str());
        let mut tokens: Vec<Token> = self.unsealed(KIND, select).await?;
        tokens.sort_by(|a, b| (a.created_at, &a.id).cmp(&(b.created_at, &b.id)));
        Ok(tokens)
    }

    pub async fn user_data(&mut self, id: &TokenId) -> Result<UserData> {
        let select = query("SELECT id, sealed_user_data FROM tokens WHERE id = $1").bind(id.as_str());
        self.unsealed(USER_DATA, select).await?.pop().with_context(|| format!("token {id} is gone"))
    }

    /// The tokens and certificates whose end an event has announced. Events do not last.
    pub async fn expiries_warned_of(&mut self) -> Result<BTreeSet<String>> {
        Ok(self.setting_as(WARNED_OF).await?.unwrap_or_default())
    }

    pub async fn set_expiries_warned_of(&mut self, subjects: &BTreeSet<String>) -> Result<()> {
        self.set_setting(WARNED_OF, json(subjects)?).await
    }
}
