//! `kubeconfig`.

use std::time::Duration;

use anyhow::Result;

use super::client::Client;
use super::output;
use crate::api::kubeconfig::{Kubeconfig, KubeconfigRequest};

#[derive(clap::Args)]
pub struct GetKubeconfig {
    cluster: String,
    /// How long it works; Kubernetes cannot revoke it earlier [default: 30d]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "DURATION")]
    expires: Option<Duration>,
}

impl GetKubeconfig {
    pub async fn run(self) -> Result<()> {
        let request =
            KubeconfigRequest { expires_in_seconds: self.expires.map(|lifetime| lifetime.as_secs()) };
        let reply: Kubeconfig =
            Client::connect()?.post(&["clusters", &self.cluster, "kubeconfig"], &request).await?;
        output::text(reply.kubeconfig.expose())
    }
}
