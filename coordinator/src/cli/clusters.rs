//! `apply` and `artifact add`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use muster_common::distro::{Arch, Distro, Version};
use reqwest::Method;

use super::client::Client;
use super::spec_file::SpecFile;
use super::{output, wait};
use crate::api::StoredArtifact;
use crate::fleet::{Applied, ClusterStatus, Outcome};

#[derive(clap::Args)]
pub struct Apply {
    /// The spec, in YAML or JSON; - for standard input
    #[arg(short, long)]
    file: PathBuf,
    /// Then wait until the cluster is ready
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    timeout: wait::Timeout,
}

pub fn summary(applied: &Applied) -> String {
    format!(
        "cluster {} {} ({} {})",
        applied.cluster,
        applied.outcome.as_str(),
        applied.version.distro(),
        applied.version
    )
}

impl Apply {
    pub async fn run(self) -> Result<()> {
        let (request, archives) = SpecFile::read(&self.file)?.into_request()?;
        let client = Client::connect()?;
        for archive in archives {
            archive.upload(&client).await?;
        }
        let applied: Applied = client.post(&["clusters"], &request).await?;
        output::line(summary(&applied))?;
        let cluster = applied.cluster.as_str();
        if applied.outcome == Outcome::Created {
            let status: ClusterStatus = client.get(&["clusters", cluster], None).await?;
            eprintln!("Next, give each machine its pool's user-data:");
            status.pools.iter().for_each(|pool| eprintln!("  muster user-data {cluster}/{}", pool.name));
        }
        if self.wait { wait::until_ready(&client, cluster, self.timeout).await } else { Ok(()) }
    }
}

#[derive(clap::Subcommand)]
pub enum ArtifactCommand {
    /// Put a k3s or k0s binary in the coordinator's cache
    Add {
        /// k3s or k0s
        distro: Distro,
        /// The release that the file is, such as v1.34.3+k0s.0
        version: Version,
        file: PathBuf,
        /// amd64, arm64 or arm
        #[arg(long, default_value = "amd64")]
        arch: Arch,
    },
}

impl ArtifactCommand {
    pub async fn run(self) -> Result<()> {
        let Self::Add { distro, version, file, arch } = self;
        ensure!(version.distro() == distro, "{version} is not a release of {distro}");
        ensure!(!file.is_dir(), "{} is a folder", file.display());
        let opened =
            tokio::fs::File::open(&file).await.with_context(|| format!("cannot read {}", file.display()))?;
        let body = reqwest::Body::wrap_stream(tokio_util::io::ReaderStream::with_capacity(opened, 1 << 20));
        let client = Client::connect()?;
        // A refusal in mid-upload would look like a broken connection, so the token is tried first.
        client.get::<Vec<ClusterStatus>>(&["clusters"], None).await?;
        let request =
            client.request(Method::PUT, &["artifacts", distro.as_str(), version.as_str(), arch.as_str()])?;
        let stored: StoredArtifact = client.fetch(request.body(body)).await?;
        output::line(format!(
            "added {distro} {version} for {arch}: {} bytes, sha256 {}",
            stored.size, stored.sha256
        ))
    }
}
