//! How a kubeconfig leads to its cluster.

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::wire::{Refusal, RefusalCode};
use serde_json::{Value, json};

use crate::api::kubeconfig::ApiServer;
use crate::api::tunnel::Tunnel;
use crate::cli::client::Client;

pub struct Route {
    /// An entry of `clusters`.
    entry: Value,
    pub server_ca: Sha256,
    pub tunnel: bool,
}

impl Route {
    pub async fn direct(client: &Client, cluster: &str) -> Result<Self> {
        let api: ApiServer = client.get(&["clusters", cluster, "api-server"], None).await?;
        let trusted = STANDARD.encode(&api.certificate_authority);
        let entry = json!({"server": api.url, "certificate-authority-data": trusted});
        Ok(Self { entry, server_ca: Sha256::of(&api.certificate_authority), tunnel: false })
    }

    /// `given` is where kubectl reaches the coordinator, if not where this program does.
    pub async fn tunnel(client: &Client, cluster: &str, given: Option<&CoordinatorUrl>) -> Result<Self> {
        let tunnel: Tunnel = client.get(&["clusters", cluster, "tunnel"], None).await.map_err(explain)?;
        let proxy = given.unwrap_or(client.url());
        if given.is_none() && proxy.0.is_loopback() {
            eprintln!("This kubeconfig leads through {proxy}. For another machine, use --tunnel=URL.");
        }
        if let Some(obstacle) = tunnel.obstacle {
            eprintln!("warning: {obstacle}");
        }
        // kubectl checks the proxy and the API server against the same list.
        let trusted = [&*tunnel.certificate_authority, &tunnel.coordinator_authority].concat();
        let entry = json!({
            "server": tunnel.server,
            "proxy-url": proxy,
            "tls-server-name": tunnel.tls_server_name,
            "certificate-authority-data": STANDARD.encode(trusted),
        });
        Ok(Self { entry, server_ca: Sha256::of(&tunnel.certificate_authority), tunnel: true })
    }

    pub fn kubeconfig(&self, cluster: &str, credentials: Value) -> Result<String> {
        let user = format!("{cluster}-admin");
        Ok(serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": cluster,
            "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": user}}],
            "clusters": [{"name": cluster, "cluster": self.entry}],
            "users": [{"name": user, "user": credentials}],
        }))?)
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Refusal { code: RefusalCode::NotFound, message }) if message.contains("no such route") => {
            anyhow!("the coordinator is of an earlier release, which has no tunnel; upgrade it")
        }
        _ => error,
    }
}
