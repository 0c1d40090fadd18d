//! `logs`: a node's log, through its agent.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, anyhow};
use muster_common::wire::LogSource;
use reqwest::Method;

use super::client::Client;
use super::nodes::NodeArgument;

#[derive(clap::Args)]
pub struct Logs {
    #[command(flatten)]
    node: NodeArgument,
    /// Go on with new lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// agent, commands (the spec's scripts and hooks) or distro (k3s or k0s)
    #[arg(short, long, default_value = "agent")]
    source: LogSource,
    /// How many of the latest lines, up to 5000
    #[arg(short = 'n', long, default_value_t = 200, value_name = "N")]
    lines: usize,
}

impl Logs {
    pub async fn run(self) -> Result<()> {
        let (client, (cluster, name)) = (Client::connect()?, self.node.parts());
        let request = client.request(Method::GET, &["nodes", name, "logs"])?;
        let request = request.query(&[("cluster", cluster), ("source", Some(self.source.as_str()))]);
        let request = request.query(&[("lines", self.lines)]).query(&[("follow", self.follow)]);
        let mut response = client.send(request).await?;
        let broke_off = |_| {
            anyhow!(
                "the log of {name} broke off: the node or the coordinator stopped answering, or the output was \
                 not read in time"
            )
        };
        while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
            let mut stdout = std::io::stdout();
            match stdout.write_all(&chunk).and_then(|()| stdout.flush()) {
                // A reader such as `head` has had enough.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                written => written.context("cannot write to standard output")?,
            }
        }
        Ok(())
    }
}
