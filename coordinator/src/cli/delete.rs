//! `delete`.

use anyhow::Result;
use muster_common::spec::talos::AnyDistro;
use muster_common::wire::RefusalCode;
use reqwest::Method;

use super::client::{Client, is_refusal};
use super::output;
use crate::fleet::ClusterStatus;

#[derive(clap::Args)]
pub struct Delete {
    /// The cluster's name
    cluster: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Delete {
    pub async fn run(self) -> Result<()> {
        match self.delete().await {
            Err(error) if is_refusal(&error, RefusalCode::NotFound) => {
                // It names the cluster that may have been meant.
                eprintln!("warning: {error}");
                output::line(format!("there is no cluster {}; nothing was deleted", self.cluster))
            }
            outcome => outcome,
        }
    }

    async fn delete(&self) -> Result<()> {
        let client = Client::connect()?;
        let status: ClusterStatus = client.get(&["clusters", &self.cluster], None).await?;
        let nodes: u32 = status.pools.iter().map(|pool| pool.enrolled).sum();
        let (goes, reset) = match status.distro {
            AnyDistro::Talos => ("machine configs and tokens? Its", "run `talosctl reset` for it"),
            _ => ("CAs and tokens? Its backups stay, and its", "run `muster-agent reset` on it"),
        };
        let question = format!(
            "Forget {} on {} for good, with its {goes} {nodes} nodes keep running, unmanaged.",
            status.name,
            client.url()
        );
        output::confirm(&question, self.yes)?;
        client.tell(Method::DELETE, &["clusters", &self.cluster], None).await?;
        if nodes > 0 {
            eprintln!("To clean a machine, {reset}.");
        }
        output::line(format!("cluster {} deleted", status.name))
    }
}
