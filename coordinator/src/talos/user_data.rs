//! What a Talos machine is booted with: kernel arguments that lead to its config, or the config itself.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::ids::{PoolName, TokenId};
use muster_common::secret::Secret;
use muster_common::text::unknown;
use muster_common::token::EnrollmentToken;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;

use super::cluster::PoolToken;
use super::edit::Edit;
use super::{CONFIG_ROUTE, TalosCluster};
use crate::error::{Error, Result};
use crate::fleet::{Coordinator, TokenState, TokenStatus, UserDataReply, UserDataRequest};
use crate::store::EventKind;
use crate::user_data::{Format, check_size};

impl Coordinator {
    /// The same request gives the same bytes, until the spec changes or the token is revoked.
    pub async fn talos_user_data(
        &self,
        cluster: &TalosCluster,
        pool: &str,
        request: &UserDataRequest,
        operator: &str,
    ) -> Result<UserDataReply> {
        let mut edit = self.edit_talos(&cluster.id).await?;
        let pool = edit.cluster.pool_named(pool)?;
        check_request(request)?;
        let mut warnings: Vec<_> = edit.cluster.hold(self.epoch()).into_iter().collect();
        let (user_data, token_id) = if request.format == Format::Talos {
            let token = edit.token_for(&pool, operator);
            (self.kernel_arguments(&edit.cluster, &token, &mut warnings)?, Some(token.id))
        } else {
            let config = edit.render_for_all(&pool, operator, &mut warnings)?;
            let is_as_written = !edit.cluster.spec().rewrite_endpoint;
            let checked = check_size(config.expose().as_bytes(), request.platform);
            warnings
                .extend(checked.map_err(|error| if is_as_written { blame_comments(error) } else { error })?);
            (config, None)
        };
        edit.commit().await?;
        Ok(UserDataReply { user_data, meta_data: None, token_id, warnings })
    }

    fn kernel_arguments(
        &self,
        cluster: &TalosCluster,
        token: &PoolToken,
        warnings: &mut Vec<String>,
    ) -> Result<Secret> {
        let url = self.equipment.urls.first().ok_or_else(|| anyhow::anyhow!("the coordinator has no URL"))?;
        if url.0.is_loopback() {
            warnings.push(format!(
                "{url} is a loopback URL, which other machines cannot reach; start the coordinator with --url"
            ));
        }
        let listed = cluster.spec().pools.get(&token.pool).into_iter().flat_map(|pool| &pool.addresses);
        warnings.extend(listed.filter(|address| address.ip().is_none()).map(|name| {
            format!("no machine can take the seat of {name}: write the IP address that it asks from in `addresses`")
        }));
        let roots: String = self.authority.root_pem().lines().map(|line| format!("  {line}\n")).collect();
        let trust =
            format!("apiVersion: v1alpha1\nkind: TrustedRootsConfig\nname: muster\ncertificates: |\n{roots}");
        Ok(Secret::new(format!(
            "talos.config={url}{CONFIG_ROUTE}/{}?token={}&uuid=${{uuid}}&mac=${{mac}} talos.config.early={}\n",
            cluster.name(),
            token.text.expose(),
            STANDARD.encode(compress_to_vec(trust.as_bytes(), CompressionLevel::Fastest))
        )))
    }

    /// False if no Talos cluster has the token.
    pub async fn revoke_talos_token(&self, id: &TokenId, operator: &str) -> Result<bool> {
        let clusters = self.talos_clusters().await?;
        let Some(cluster) = clusters.iter().find(|it| it.tokens.iter().any(|token| token.id == *id)) else {
            return Ok(false);
        };
        let mut edit = self.edit_talos(&cluster.id).await?;
        edit.revoke_tokens(|token| token.id == *id, &format!("{operator} said so"));
        edit.commit().await.map(|()| true)
    }
}

/// They are more than half of what talosctl writes.
fn blame_comments(too_large: Error) -> Error {
    let Error::Refused(refusal) = too_large else { return too_large };
    Error::bad_request(format!(
        "{}; `rewriteEndpoint: false` keeps the config's comments, which `talosctl gen config --with-docs=false \
         --with-examples=false` leaves out",
        refusal.message
    ))
}

/// Names what was asked for by comparing with a plain request, so that no later option is passed over.
fn check_request(request: &UserDataRequest) -> Result<()> {
    if !matches!(request.format, Format::Talos | Format::TalosConfig) {
        return Err(Error::bad_request(
            "Talos runs no script. Use `--format talos` for the kernel arguments of a bare-metal machine, or \
             `--format talos-config` for the config itself as a cloud's user-data",
        ));
    }
    let platform = request.platform.filter(|_| request.format == Format::TalosConfig);
    let (asked, plain) =
        (json!(request), json!(UserDataRequest { format: request.format, platform, ..Default::default() }));
    let Some((field, _)) =
        asked.as_object().into_iter().flatten().find(|(field, value)| plain[*field] != **value)
    else {
        return Ok(());
    };
    Err(Error::bad_request(match &**field {
        "platform" => {
            "--platform does not apply to kernel arguments; a cloud needs `--format talos-config`".to_owned()
        }
        "vars" => "--var does not apply to a Talos pool".to_owned(),
        _ => {
            let flag = field
                .chars()
                .flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain(c.to_lowercase()));
            format!("--{} does not apply to a Talos pool", flag.collect::<String>())
        }
    }))
}

impl TalosCluster {
    fn pool_named(&self, name: &str) -> Result<PoolName> {
        let pools = || self.spec().pools.keys();
        pools().find(|pool| pool.as_str() == name).cloned().ok_or_else(|| {
            Error::not_found(unknown("pool", name, &pools().map(PoolName::as_str).collect::<Vec<_>>()))
        })
    }

    pub fn token_statuses(&self) -> impl Iterator<Item = TokenStatus> {
        self.tokens.iter().map(|token| TokenStatus {
            id: token.id.clone(),
            cluster: self.name().clone(),
            pool: token.pool.clone(),
            name: None,
            state: if token.revoked { TokenState::Revoked } else { TokenState::Active },
            uses: token.uses,
            max_uses: None,
            created_at: token.created_at,
            expires_at: None,
        })
    }
}

impl Edit<'_> {
    fn token_for(&mut self, pool: &PoolName, operator: &str) -> PoolToken {
        if let Some(token) = self.cluster.live_token(pool) {
            return token.clone();
        }
        let secret = EnrollmentToken::random();
        self.event(
            EventKind::TokenCreated,
            None,
            format!("{operator} made token {} for pool {pool}", secret.id),
        );
        let (text, pool) = (secret.to_secret(), pool.clone());
        let token = PoolToken { id: secret.id, pool, text, created_at: self.now, uses: 0, revoked: false };
        self.cluster.tokens.push(token.clone());
        token
    }

    fn render_for_all(
        &mut self,
        pool: &PoolName,
        operator: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Secret> {
        let config = self.cluster.render(pool, None)?.ok_or_else(|| {
            Error::conflict(
                "there is no address yet to point the config at: set `endpoint` or a controller's `addresses` in the \
                 spec, or `rewriteEndpoint: false`",
            )
        })?;
        let secrets = match self.cluster.spec().pools[pool].role.is_controller() {
            true => "the private keys of the cluster's CAs",
            false => "the tokens that join the cluster",
        };
        warnings.push(format!(
            "this user-data holds secrets: {secrets}. Whoever can read it, in the cloud's API, in a state file or from \
             a pod through the metadata service, has them, and `count` cannot limit that"
        ));
        self.cluster.rendered.insert(pool.clone());
        self.event(
            EventKind::ConfigServed,
            None,
            format!("{operator} took the config of pool {pool} as user-data"),
        );
        Ok(config)
    }

    pub(super) fn revoke_tokens(&mut self, chosen: impl Fn(&PoolToken) -> bool, because: &str) {
        for index in 0..self.cluster.tokens.len() {
            let token = &mut self.cluster.tokens[index];
            if !token.revoked && chosen(token) {
                token.revoked = true;
                let message = format!("token {} is revoked: {because}", token.id);
                self.event(EventKind::TokenRevoked, None, message);
            }
        }
    }
}
