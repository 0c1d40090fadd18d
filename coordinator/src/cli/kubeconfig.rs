//! `kubeconfig`.

mod plugin;

use std::time::Duration;

use anyhow::Result;
use plugin::Ticket;

use super::client::Client;
use super::output;
use crate::api::kubeconfig::{Kubeconfig, KubeconfigRequest, USUAL_LIFETIME};

#[derive(clap::Args)]
pub struct GetKubeconfig {
    cluster: String,
    /// How long it works, or with --exec each credential; Kubernetes cannot revoke it earlier [default: 24h]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    expires: Option<Duration>,
    /// Print one that holds no secret and does not expire: kubectl runs muster for its credentials
    #[arg(long)]
    exec: bool,
    /// What such a kubeconfig runs
    #[arg(long, hide = true, conflicts_with = "exec", value_name = "TICKET")]
    credential_for: Option<Ticket>,
}

impl GetKubeconfig {
    pub async fn run(self) -> Result<()> {
        let (cluster, lifetime) = (&self.cluster, self.expires.unwrap_or(USUAL_LIFETIME));
        if let Some(ticket) = self.credential_for {
            return output::line(plugin::credential(cluster, ticket, lifetime).await?);
        }
        if self.exec {
            return output::text(&plugin::kubeconfig(cluster, lifetime).await?);
        }
        let request = KubeconfigRequest { expires_in_seconds: Some(lifetime.as_secs()) };
        let reply: Kubeconfig =
            Client::connect()?.post(&["clusters", cluster, "kubeconfig"], &request).await?;
        if self.expires.is_none() {
            eprintln!("This kubeconfig works for {}. For daily use, add --exec.", output::short(lifetime));
        }
        output::text(reply.kubeconfig.expose())
    }
}
