//! Named API tokens, and the dashboard's sessions.

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::timestamp::Timestamp;

use super::sql::query;
use super::{Session, json};
use crate::access::{ApiToken, ApiTokenName, Proof};

/// So that a script which signs in again and again does not fill the database.
const SESSIONS_PER_HOLDER: i64 = 50;

impl Session<'_> {
    /// False if the name is taken.
    pub async fn add_api_token(&mut self, token: &ApiToken, digest: Sha256) -> Result<bool> {
        let insert = query("INSERT INTO api_tokens VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let insert = insert.bind(token.name.as_str()).bind(digest.to_string()).bind(json(token)?);
        Ok(self.execute(insert).await? == 1)
    }

    pub async fn api_tokens(&mut self) -> Result<Vec<ApiToken>> {
        self.documents(query("SELECT document FROM api_tokens ORDER BY name")).await
    }

    pub async fn api_token_with(&mut self, digest: Sha256) -> Result<Option<ApiToken>> {
        let select = query("SELECT document FROM api_tokens WHERE digest = $1");
        self.document(select.bind(digest.to_string())).await
    }

    /// False if there was none.
    pub async fn delete_api_token(&mut self, name: &ApiTokenName) -> Result<bool> {
        Ok(self.execute(query("DELETE FROM api_tokens WHERE name = $1").bind(name.as_str())).await? == 1)
    }

    pub async fn add_sign_in(&mut self, digest: Sha256, proof: &Proof, expires_at: Timestamp) -> Result<()> {
        let holder = match proof {
            Proof::Token(token) => token.to_string(),
            Proof::Oidc(person) => format!("oidc {}", Sha256::of(&person.subject)),
        };
        let make_room = query(
            "DELETE FROM sessions WHERE holder = $1 AND digest NOT IN \
             (SELECT digest FROM sessions WHERE holder = $1 ORDER BY expires_at_millis DESC LIMIT $2)",
        );
        self.execute(make_room.bind(holder.as_str()).bind(SESSIONS_PER_HOLDER - 1)).await?;
        let insert = query("INSERT INTO sessions VALUES ($1, $2, $3, $4)").bind(digest.to_string());
        self.execute(insert.bind(holder).bind(expires_at.millis()).bind(json(proof)?)).await.map(drop)
    }

    pub async fn sign_in(&mut self, digest: Sha256, now: Timestamp) -> Result<Option<Proof>> {
        let select = query("SELECT document FROM sessions WHERE digest = $1 AND expires_at_millis > $2");
        self.document(select.bind(digest.to_string()).bind(now.millis())).await
    }

    pub async fn delete_sign_in(&mut self, digest: Sha256) -> Result<()> {
        self.execute(query("DELETE FROM sessions WHERE digest = $1").bind(digest.to_string())).await.map(drop)
    }

    /// Those that have expired, and those whose token is gone: putting it back must not revive them.
    pub async fn delete_ended_sign_ins(&mut self, now: Timestamp) -> Result<()> {
        let delete = query(
            "DELETE FROM sessions WHERE expires_at_millis <= $1 OR (holder NOT LIKE 'oidc %' AND holder NOT IN \
             (SELECT digest FROM operator_tokens UNION SELECT digest FROM api_tokens))",
        );
        self.execute(delete.bind(now.millis())).await.map(drop)
    }

    pub async fn delete_all_sign_ins(&mut self) -> Result<()> {
        self.execute(query("DELETE FROM sessions")).await.map(drop)
    }
}
