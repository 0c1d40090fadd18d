//! `ports`.

use std::path::PathBuf;

use anyhow::Result;
use muster_common::ports::Port;

use super::client::Client;
use super::output::{self, Output, or_dash};
use super::spec_file::{Settings, SpecFile};

#[derive(clap::Args)]
#[group(skip)]
pub struct Ports {
    /// The cluster's name
    #[arg(required_unless_present = "file", conflicts_with_all = ["file", "set"])]
    cluster: Option<String>,
    /// A spec instead, which needs no coordinator; - for standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
}

impl Ports {
    pub async fn run(self) -> Result<()> {
        let ports: Vec<Port> = match (&self.file, self.cluster.as_deref().unwrap_or_default()) {
            (Some(file), _) => SpecFile::read_with(file, &self.settings.set)?.needed_ports()?,
            (None, cluster) => Client::connect()?.get(&["clusters", cluster, "ports"], None).await?,
        };
        self.output.print(&ports, |ports| {
            let header = ["PROTOCOL", "PORT", "FROM", "TO", "PURPOSE"].map(str::to_owned);
            output::table([header].into_iter().chain(ports.iter().map(row)))
        })
    }
}

fn row(port: &Port) -> [String; 5] {
    let numbers = or_dash(port.port) + &port.end_port.map(|last| format!("-{last}")).unwrap_or_default();
    [port.protocol.to_string(), numbers, port.from.to_string(), port.to.to_string(), port.purpose.clone()]
}
