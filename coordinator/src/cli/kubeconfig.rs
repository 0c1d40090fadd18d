//! `kubeconfig`.

mod plugin;
mod route;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::endpoint::CoordinatorUrl;
use plugin::Ticket;
use route::Route;
use serde_json::json;

use super::client::Client;
use super::credentials::Credentials;
use super::output;
use crate::api::kubeconfig::{
    Credential, CredentialRequest, Kubeconfig, KubeconfigRequest, USUAL_LIFETIME, checked_lifetime,
};
use crate::files::{check_destination, write_private};

#[derive(clap::Args)]
pub struct GetKubeconfig {
    /// The cluster's name
    cluster: String,
    /// How long it works, or with --exec each credential; Kubernetes cannot revoke it earlier [default: 24h]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    expires: Option<Duration>,
    /// Print one that holds no secret and does not expire: kubectl runs muster for its credentials
    #[arg(long)]
    exec: bool,
    /// Reach the API through the coordinator, for a cluster that accepts no inbound connection. URL is where
    /// kubectl finds the coordinator [default: where this command does]
    #[arg(long, value_name = "URL", require_equals = true)]
    tunnel: Option<Option<CoordinatorUrl>>,
    /// Write to this file, which only you can read, in place of all that it holds
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// What such a kubeconfig runs
    #[arg(long, hide = true, conflicts_with = "exec", value_name = "TICKET")]
    credential_for: Option<Ticket>,
}

impl GetKubeconfig {
    pub async fn run(self) -> Result<()> {
        let (cluster, lifetime) = (&self.cluster, self.expires.unwrap_or(USUAL_LIFETIME));
        if let Some(ticket) = self.credential_for {
            return output::line(plugin::credential(cluster, ticket, lifetime, self.tunnel.is_some()).await?);
        }
        checked_lifetime(Some(lifetime.as_secs()))?;
        let out = self.out.as_deref().filter(|path| *path != Path::new("-"));
        out.map(check_destination).transpose()?;
        let credentials = Credentials::find()?;
        let coordinator = credentials.ca;
        let client = Client::with(credentials)?;
        let route = match &self.tunnel {
            Some(url) => Some(Route::tunnel(&client, cluster, url.as_ref()).await?),
            None if self.exec => Some(Route::direct(&client, cluster).await?),
            None => None,
        };
        let kubeconfig = match route {
            Some(route) if self.exec => plugin::kubeconfig(cluster, coordinator, &route, lifetime)?,
            Some(route) => with_certificate(&client, cluster, &route, lifetime).await?,
            None => {
                let request = KubeconfigRequest { expires_in_seconds: Some(lifetime.as_secs()) };
                let reply: Kubeconfig = client.post(&["clusters", cluster, "kubeconfig"], &request).await?;
                reply.kubeconfig.expose().to_owned()
            }
        };
        if self.expires.is_none() && !self.exec {
            eprintln!(
                "This kubeconfig works for {}. For daily use, add --exec.",
                crate::units::short(lifetime)
            );
        }
        out.map_or_else(|| output::text(&kubeconfig), |path| write_private(path, &kubeconfig))
    }
}

async fn with_certificate(
    client: &Client,
    cluster: &str,
    route: &Route,
    lifetime: Duration,
) -> Result<String> {
    let request = CredentialRequest::new(route.server_ca, lifetime, route.tunnel);
    let credential: Credential = client.post(&["clusters", cluster, "credential"], &request).await?;
    let user = json!({
        "client-certificate-data": STANDARD.encode(&credential.certificate),
        "client-key-data": STANDARD.encode(credential.key.expose()),
    });
    route.kubeconfig(cluster, user)
}
