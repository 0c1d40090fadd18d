//! What there is one of: the coordinator's CA, its epoch, and who may operate it.

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use sqlx::query;

use super::Session;
use crate::pki::AuthorityKeys;

pub(super) const AUTHORITY: &str = "authority";

impl Session<'_> {
    /// The stored CA, which is `fresh` if there was none.
    pub async fn authority_or(&mut self, fresh: &AuthorityKeys) -> Result<AuthorityKeys> {
        let sealed = self.setting_or(AUTHORITY, self.store.key.seal(AUTHORITY, fresh)?).await?;
        self.store.key.open(AUTHORITY, &sealed)
    }

    pub async fn epoch(&mut self) -> Result<u64> {
        self.setting_or("epoch", "1".to_owned()).await?.parse().context("the stored epoch is damaged")
    }

    async fn setting_or(&mut self, name: &str, default: String) -> Result<String> {
        self.execute(
            query("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING").bind(name).bind(default),
        )
        .await?;
        let value = self.text(query("SELECT value FROM settings WHERE name = $1").bind(name)).await?;
        value.with_context(|| format!("the setting {name} is missing"))
    }

    /// Makes this the only token of the operator `name`.
    pub async fn set_operator_token(&mut self, name: &str, digest: Sha256) -> Result<()> {
        self.execute(query("DELETE FROM operator_tokens WHERE name = $1").bind(name)).await?;
        self.execute(
            query("INSERT INTO operator_tokens VALUES ($1, $2)").bind(digest.to_string()).bind(name),
        )
        .await?;
        Ok(())
    }

    pub async fn operator_with_token(&mut self, digest: Sha256) -> Result<Option<String>> {
        self.text(query("SELECT name FROM operator_tokens WHERE digest = $1").bind(digest.to_string())).await
    }
}
