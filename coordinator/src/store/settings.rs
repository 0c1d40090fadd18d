//! What there is one of: the coordinator's CA, its epoch, and who may operate it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::timestamp::Timestamp;
use serde::de::DeserializeOwned;

use super::sql::query;
use super::{Session, json};
use crate::pki::AuthorityKeys;

pub(super) const AUTHORITY: &str = "authority";
const SELECT: &str = "SELECT value FROM settings WHERE name = $1";
const AGENTS: &str = "agents";
const END_OF_ABSENCES: &str = "end of turns";

impl Session<'_> {
    /// The stored CA, which is `fresh` if there was none.
    pub async fn authority_or(&mut self, fresh: &AuthorityKeys) -> Result<AuthorityKeys> {
        let sealed = self.setting_or(AUTHORITY, self.store.key.seal(AUTHORITY, fresh)?).await?;
        self.store.key.open(AUTHORITY, &sealed)
    }

    pub async fn authority(&mut self) -> Result<AuthorityKeys> {
        self.store.key.open(AUTHORITY, &self.setting(AUTHORITY).await?)
    }

    pub async fn replace_authority(&mut self, keys: &AuthorityKeys) -> Result<()> {
        self.set_setting(AUTHORITY, self.store.key.seal(AUTHORITY, keys)?).await
    }

    /// Above `last`, and by the clock above any other that was started from the same data.
    pub async fn start_epoch(&mut self, last: u64, now: Timestamp) -> Result<u64> {
        let epoch = (last + 1).max(now.millis().unsigned_abs());
        self.set_setting("epoch", epoch.to_string()).await.map(|()| epoch)
    }

    pub async fn epoch(&mut self) -> Result<u64> {
        self.setting_or("epoch", "1".to_owned()).await?.parse().context("the stored epoch is damaged")
    }

    /// The agents of the coordinator that was started last, which all coordinators hand out.
    pub async fn agents(&mut self) -> Result<BTreeMap<Arch, Sha256>> {
        Ok(serde_json::from_str(&self.setting(AGENTS).await?)?)
    }

    pub async fn set_agents(&mut self, agents: &BTreeMap<Arch, Sha256>) -> Result<()> {
        self.set_setting(AGENTS, json(agents)?).await
    }

    /// Until when nodes may stay away because they were told to, by whichever coordinator.
    pub async fn end_of_absences(&mut self) -> Result<Option<Timestamp>> {
        Ok(self.setting_as(END_OF_ABSENCES).await?.map(Timestamp::from_millis))
    }

    pub async fn extend_absences(&mut self, end: Timestamp) -> Result<()> {
        let upsert = query(
            "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value \
             WHERE CAST(settings.value AS BIGINT) < CAST(excluded.value AS BIGINT)",
        );
        self.execute(upsert.bind(END_OF_ABSENCES).bind(end.millis().to_string())).await.map(drop)
    }

    async fn setting_or(&mut self, name: &str, default: String) -> Result<String> {
        self.execute(
            query("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING").bind(name).bind(default),
        )
        .await?;
        self.setting(name).await
    }

    pub(super) async fn set_setting(&mut self, name: &str, value: String) -> Result<()> {
        let upsert = query(
            "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        );
        self.execute(upsert.bind(name).bind(value)).await.map(drop)
    }

    async fn setting(&mut self, name: &str) -> Result<String> {
        self.setting_if_set(name).await?.with_context(|| format!("the setting {name} is missing"))
    }

    pub(super) async fn setting_if_set(&mut self, name: &str) -> Result<Option<String>> {
        self.text(query(SELECT).bind(name)).await
    }

    pub(super) async fn setting_as<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.document(query(SELECT).bind(name)).await
    }

    pub(super) async fn delete_setting(&mut self, name: &str) -> Result<()> {
        self.execute(query("DELETE FROM settings WHERE name = $1").bind(name)).await.map(drop)
    }

    /// Makes this the only token of the operator `name`, and no other operator's.
    pub async fn set_operator_token(&mut self, name: &str, digest: Sha256) -> Result<()> {
        self.revoke_operator(name).await?;
        self.add_operator_token(name, digest).await
    }

    pub async fn add_operator_token(&mut self, name: &str, digest: Sha256) -> Result<()> {
        let upsert = query(
            "INSERT INTO operator_tokens VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET name = excluded.name",
        );
        self.execute(upsert.bind(digest.to_string()).bind(name)).await.map(drop)
    }

    pub async fn revoke_operator(&mut self, name: &str) -> Result<()> {
        self.execute(query("DELETE FROM operator_tokens WHERE name = $1").bind(name)).await.map(drop)
    }

    pub async fn operator_token_digests(&mut self) -> Result<Vec<Sha256>> {
        let select = query("SELECT digest FROM operator_tokens UNION SELECT digest FROM api_tokens");
        self.parsed(select).await
    }

    pub async fn operator_with_token(&mut self, digest: Sha256) -> Result<Option<String>> {
        self.text(query("SELECT name FROM operator_tokens WHERE digest = $1").bind(digest.to_string())).await
    }
}
