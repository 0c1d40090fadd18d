//! Making and revoking enrollment tokens, and handing out their user-data.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::ids::{ClusterName, NodeName, PoolName, TokenId};
use muster_common::secret::Secret;
use muster_common::spec::{Vars, is_var_name};
use muster_common::text::{printable, unknown};
use muster_common::timestamp::Timestamp;
use muster_common::token::EnrollmentToken;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Coordinator;
use super::admission::TokenState;
use super::edit::Edit;
use crate::error::{Error, Result};
use crate::store::{EventKind, Token, TokenTerms, UserData};
use crate::user_data::{self, EmbeddedAgent, Format, Ingredients, Order, Platform};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct UserDataRequest {
    pub format: Format,
    /// Gives the node this name and a single-use token of its own.
    pub name: Option<NodeName>,
    /// Bound to the token, so a node cannot choose them.
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub vars: Vars,
    /// The user-data of this existing token instead.
    pub token_id: Option<TokenId>,
    // The rest is left out where it is unset, since an older coordinator refuses fields that it does not know.
    /// The text of other user-data, to be joined with muster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<Secret>,
    /// Puts the agent itself in, so that nothing is downloaded to install it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub embed_agent: bool,
    /// Of the embedded agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub arch: Option<Arch>,
    /// Refuses user-data that this platform would not take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserDataReply {
    pub user_data: Secret,
    /// For `nocloud`: the seed's other file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<String>,
    /// None for a Talos machine config, which holds no token.
    pub token_id: Option<TokenId>,
    pub warnings: Vec<String>,
}

/// A token that was found or made. Nothing of it lasts until `edit` is committed.
struct Chosen<'a> {
    edit: Edit<'a>,
    token: Token,
    script: Secret,
    ingredients: Ingredients,
    warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct TokenRequest {
    pub expires_in_seconds: Option<u64>,
    /// How many nodes it may admit.
    pub uses: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenStatus {
    pub id: TokenId,
    pub cluster: ClusterName,
    pub pool: PoolName,
    /// The node whose own token it is.
    pub name: Option<NodeName>,
    pub state: TokenState,
    pub uses: u32,
    pub max_uses: Option<u32>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    pub token: Secret,
    #[serde(flatten)]
    pub status: TokenStatus,
}

impl TokenStatus {
    fn of(token: Token, cluster: &ClusterName) -> Self {
        let state = TokenState::of(&token, Timestamp::now());
        let TokenTerms { pool, name, expires_at, most_uses: max_uses, .. } = token.terms;
        let (id, uses, created_at) = (token.id, token.uses, token.created_at);
        Self { id, cluster: cluster.clone(), pool, name, state, uses, max_uses, created_at, expires_at }
    }
}

impl Coordinator {
    /// The same request gives the same bytes until its token is revoked.
    pub async fn user_data(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: UserDataRequest,
        operator: &str,
    ) -> Result<UserDataReply> {
        if request.arch.is_some() && !request.embed_agent {
            return Err(Error::bad_request(
                "--arch goes with --embed-agent; other user-data suits every machine",
            ));
        }
        let Chosen { edit, token, script, ingredients, mut warnings } =
            self.choose_token(cluster, pool, &request, operator).await?;
        let agent = if request.embed_agent {
            Some(self.agent_to_embed(&ingredients, request.arch).await?)
        } else {
            None
        };
        let UserDataRequest { format, merge, platform, .. } = request;
        let user_data =
            Order { format, script: &script, ingredients: &ingredients, agent, merge }.render()?;
        let is_seed = format == Format::Nocloud;
        if !is_seed || platform.is_some() {
            warnings.extend(user_data::check_size(user_data.expose().as_bytes(), platform)?);
        }
        // Only now, so that a request that is refused has revoked nothing.
        edit.commit().await?;
        let meta_data = is_seed.then(|| user_data::meta_data(&token.id, token.terms.name.as_ref()));
        Ok(UserDataReply { user_data, meta_data, token_id: Some(token.id), warnings })
    }

    /// The parts of the user-data that the request's `name`, `vars` and `token_id` give, and warnings.
    pub async fn ingredients(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: UserDataRequest,
        operator: &str,
    ) -> Result<(Ingredients, Vec<String>)> {
        let Chosen { edit, ingredients, warnings, .. } =
            self.choose_token(cluster, pool, &request, operator).await?;
        edit.commit().await.map(|()| (ingredients, warnings))
    }

    async fn agent_to_embed(&self, ingredients: &Ingredients, arch: Option<Arch>) -> Result<EmbeddedAgent> {
        let (arch, digest) = ingredients.agent_for(arch)?;
        let path = self.equipment.agent_shelf.path(digest);
        let bytes = tokio::fs::read(&path).await.ok().filter(|bytes| Sha256::of(bytes) == digest);
        bytes.map(|bytes| EmbeddedAgent { arch, digest, bytes }).ok_or_else(|| {
            Error::conflict(format!(
                "this token's agent, {}, is missing or damaged; put it back, or run `muster token revoke {}` for new user-data",
                path.display(),
                ingredients.token.id
            ))
        })
    }

    async fn choose_token(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: &UserDataRequest,
        operator: &str,
    ) -> Result<Chosen<'_>> {
        if let Some((name, _)) =
            request.vars.iter().find(|(name, value)| !is_var_name(name) || value.contains('\0'))
        {
            let rule = "a variable is named with a letter, then letters, digits and `_`, and holds no NUL";
            return Err(Error::bad_request(format!("`{}`: {rule}", printable(name, 64))));
        }
        if request.token_id.is_some() && (request.name.is_some() || !request.vars.is_empty()) {
            return Err(Error::bad_request("an existing token's name and variables cannot be changed"));
        }
        let (mut edit, plain) = self.edit_pool(cluster, pool).await?;
        let most_uses = request.name.is_some().then_some(1);
        let proxy = self.proxy_for(&edit, &plain.pool, request.name.as_ref());
        let terms =
            TokenTerms { name: request.name.clone(), vars: request.vars.clone(), most_uses, proxy, ..plain };
        let tokens = edit.session.tokens(edit.cluster.id()).await?;
        let existing = tokens.iter().find(|token| match &request.token_id {
            Some(id) => token.id == *id && token.terms.pool == terms.pool,
            None => token.terms == terms && !token.revoked,
        });
        let mut warnings = Vec::new();
        let token = match (existing, &request.token_id) {
            (Some(token), _) => token.clone(),
            (None, Some(id)) => return Err(Error::not_found(format!("{cluster}/{pool} has no token {id}"))),
            (None, None) => {
                warnings.extend(tokens.iter().filter_map(|old| succession_warning(old, &terms)));
                edit.revoke_tokens(|old| supersedes(&terms, old), "newer user-data was made for that name")
                    .await?;
                self.mint(&mut edit, terms, operator).await?.0
            }
        };
        warnings.extend(edit.cluster.doubt_about(&token).map(|doubt| doubt.cause));
        let frozen = edit.session.user_data(&token.id).await?;
        let lacking = self.agents().into_keys().filter(|arch| !frozen.architectures.contains(arch));
        warnings.extend(lacking.map(|arch| {
            format!("this user-data is older than the agent for {arch}; for new user-data, run `muster token revoke {}`", token.id)
        }));
        warnings.extend(token_warnings(&token));
        let pool = format!("{}/{}", edit.cluster.name(), token.terms.pool);
        let ingredients = Ingredients::read(&frozen.script, pool, &token.terms)
            .with_context(|| format!("cannot read the stored user-data of token {}", token.id))?;
        Ok(Chosen { edit, token, script: frozen.script, ingredients, warnings })
    }

    pub async fn create_token(
        self: &Arc<Self>,
        cluster: &str,
        pool: &str,
        request: TokenRequest,
        operator: &str,
    ) -> Result<NewToken> {
        if request.uses == Some(0) || request.expires_in_seconds == Some(0) {
            return Err(Error::bad_request("a token needs at least one use and one second"));
        }
        let (mut edit, plain) = self.edit_pool(cluster, pool).await?;
        let expires_at = request.expires_in_seconds.map(|seconds| edit.now + Duration::from_secs(seconds));
        let terms = TokenTerms { expires_at, most_uses: request.uses, explicit: true, ..plain };
        let (token, secret) = self.mint(&mut edit, terms, operator).await?;
        let status = TokenStatus::of(token, edit.cluster.name());
        edit.commit().await?;
        Ok(NewToken { token: secret, status })
    }

    /// Nodes that it has admitted are not affected.
    pub async fn revoke_token(self: &Arc<Self>, id: &TokenId, operator: &str) -> Result<()> {
        let token = self.store().read().await?.token(id).await?;
        let token = token
            .ok_or_else(|| Error::not_found(format!("there is no token {id}; see `muster get tokens`")))?;
        let mut edit = self.edit(&token.cluster).await?;
        edit.revoke_tokens(|token| token.id == *id, &format!("{operator} said so")).await?;
        edit.commit().await
    }

    pub async fn token_statuses(&self, cluster: Option<&str>) -> Result<Vec<TokenStatus>> {
        let mut statuses = Vec::new();
        for cluster in self.clusters_matching(cluster).await? {
            let tokens = self.store().read().await?.tokens(cluster.id()).await?;
            statuses.extend(tokens.into_iter().map(|token| TokenStatus::of(token, cluster.name())));
        }
        Ok(statuses)
    }

    /// Locks the cluster, and returns the terms of the pool's shared token.
    async fn edit_pool(self: &Arc<Self>, cluster: &str, pool: &str) -> Result<(Edit<'_>, TokenTerms)> {
        let edit = self.edit(self.cluster_named(cluster).await?.id()).await?;
        let pools = || edit.cluster.spec().pools.keys();
        let found = pools().find(|name| name.as_str() == pool).cloned();
        let pool = found.ok_or_else(|| {
            Error::not_found(unknown("pool", pool, &pools().map(PoolName::as_str).collect::<Vec<_>>()))
        })?;
        let (urls, proxy) = (self.equipment.urls.clone(), self.proxy_for(&edit, &pool, None));
        Ok((
            edit,
            TokenTerms {
                pool,
                name: None,
                vars: Vars::new(),
                expires_at: None,
                most_uses: None,
                urls,
                proxy,
                explicit: false,
            },
        ))
    }

    fn proxy_for(&self, edit: &Edit<'_>, pool: &PoolName, name: Option<&NodeName>) -> Option<Secret> {
        let proxy = edit.cluster.spec().proxy_of_pool(pool, name)?;
        self.equipment.urls.iter().find_map(|url| Some(proxy.server_for(&url.0, true)?.url()))
    }

    async fn mint(&self, edit: &mut Edit<'_>, terms: TokenTerms, operator: &str) -> Result<(Token, Secret)> {
        let (secret, agents) = (EnrollmentToken::random(), self.agents());
        let script = user_data::script(&Ingredients {
            pool: format!("{}/{}", edit.cluster.name(), terms.pool),
            urls: terms.urls.clone(),
            proxy: terms.proxy.clone(),
            ca: self.authority.fingerprint(),
            agents: agents.clone(),
            token: secret.clone(),
        });
        if user_data::cloud_config(script.expose()).len() >= user_data::LARGEST {
            return Err(Error::conflict(
                "the user-data would be over 4 KB; give the coordinator fewer or shorter URLs",
            ));
        }
        let message = format!("{operator} made token {} for pool {}", secret.id, terms.pool);
        edit.event(EventKind::TokenCreated, terms.name.as_ref(), message);
        let (id, cluster, digest) = (secret.id.clone(), edit.cluster.id().clone(), secret.digest());
        let token = Token { id, cluster, digest, terms, created_at: edit.now, uses: 0, revoked: false };
        edit.session
            .create_token(&token, &UserData { script, architectures: agents.into_keys().collect() })
            .await?;
        Ok((token, secret.to_secret()))
    }
}

impl Edit<'_> {
    pub async fn revoke_tokens(&mut self, chosen: impl Fn(&Token) -> bool, because: &str) -> Result<()> {
        for token in self.session.tokens(self.cluster.id()).await? {
            if !token.revoked && chosen(&token) {
                self.event(
                    EventKind::TokenRevoked,
                    None,
                    format!("token {} is revoked: {because}", token.id),
                );
                self.session.save_token(&Token { revoked: true, ..token }).await?;
            }
        }
        Ok(())
    }
}

/// A name has at most one unused token.
fn supersedes(new: &TokenTerms, old: &Token) -> bool {
    new.name.is_some() && old.terms.name == new.name && old.uses == 0
}

fn succession_warning(old: &Token, new: &TokenTerms) -> Option<String> {
    let id = &old.id;
    if old.revoked {
        None
    } else if supersedes(new, old) {
        Some(format!("the earlier user-data for this name was unused, and its token {id} is now revoked"))
    } else {
        (TokenTerms { urls: new.urls.clone(), proxy: new.proxy.clone(), ..old.terms.clone() } == *new)
            .then(|| format!("the proxy or the coordinator's URL has changed, so this is new user-data; token {id} of the old stays valid"))
    }
}

fn token_warnings(token: &Token) -> Vec<String> {
    let loopback = token.terms.urls.iter().filter(|url| url.0.is_loopback()).map(|url| {
        format!(
            "{url} is a loopback URL, which other machines cannot reach; start the coordinator with --url"
        )
    });
    let state = TokenState::of(token, Timestamp::now());
    let spent = (state != TokenState::Active)
        .then(|| format!("token {} is {}, so this admits no machine", token.id, state.as_str()));
    let password = token.terms.proxy.as_ref().filter(|url| url.expose().contains('@')).map(|_| {
        "this holds the proxy's password, and any program on the machine may be able to read user-data"
            .to_owned()
    });
    loopback.chain(spent).chain(password).collect()
}
