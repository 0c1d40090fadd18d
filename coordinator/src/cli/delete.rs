//! `delete`.

use anyhow::Result;
use reqwest::Method;

use super::client::Client;
use super::output;
use crate::fleet::ClusterStatus;

#[derive(clap::Args)]
pub struct Delete {
    cluster: String,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Delete {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        let status: ClusterStatus = client.get(&["clusters", &self.cluster], None).await?;
        let nodes: u32 = status.pools.iter().map(|pool| pool.enrolled).sum();
        let question = format!(
            "Forget {} on {} for good, with its CAs and tokens? Its {nodes} nodes keep running, unmanaged.",
            status.name,
            client.url()
        );
        output::confirm(&question, self.yes)?;
        client.tell(Method::DELETE, &["clusters", &self.cluster], None).await?;
        output::line(format!("cluster {} deleted", status.name))
    }
}
