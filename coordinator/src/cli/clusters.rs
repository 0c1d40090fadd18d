//! `apply` and `artifact add`.

pub(super) mod memory;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use memory::Memory;
use muster_common::distro::{Arch, Distro, Version};
use muster_common::wire::RefusalCode;
use reqwest::Method;

use super::client::{Client, is_refusal};
use super::credentials::Credentials;
use super::spec_file::{Settings, SpecFile};
use super::{output, wait};
use crate::api::StoredArtifact;
use crate::fleet::diff::Seen;
use crate::fleet::{Applied, ClusterStatus, Outcome};

#[derive(clap::Args)]
pub struct Apply {
    /// The spec, in YAML or JSON; - for standard input
    #[arg(short, long)]
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// Only if the cluster's spec has this revision, which `diff` prints; 0 if it must not exist
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
    /// Even if someone else has applied since you last ran `apply` or `diff`
    #[arg(long, conflicts_with = "if_revision")]
    overwrite: bool,
    /// Then wait until the cluster is ready
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    timeout: wait::Timeout,
}

pub fn summary(applied: &Applied) -> String {
    let Applied { cluster, outcome, version, seen, replaced, .. } = applied;
    let replaced = replaced.as_ref().map(|old| format!("\nrevision {} replaces {old}", seen.revision));
    let runs =
        version.as_ref().map_or("talos".to_owned(), |version| format!("{} {version}", version.distro()));
    format!("cluster {cluster} {} ({runs}){}", outcome.as_str(), replaced.unwrap_or_default())
}

/// For a machine that remembers nothing: it still must not overwrite what is applied while it is at work.
async fn look(client: &Client, cluster: &str) -> Result<Seen> {
    match client.get::<ClusterStatus>(&["clusters", cluster], None).await {
        Ok(status) => Ok(Seen { revision: status.spec_revision, created_at: Some(status.created_at) }),
        Err(error) if is_refusal(&error, RefusalCode::NotFound) => Ok(Seen::default()),
        Err(error) => Err(error),
    }
}

impl Apply {
    pub async fn run(self) -> Result<()> {
        let file = SpecFile::read_with(&self.file, &self.settings.set)?;
        let (name, (mut request, archives)) = (file.cluster(), file.into_request()?);
        let credentials = Credentials::find()?;
        let memory = Memory::of(credentials.ca, &name);
        let client = Client::with(credentials)?;
        request.if_revision = self.if_revision;
        if !self.overwrite && self.if_revision.is_none() {
            request.last_seen = Some(match memory.recall() {
                Some(seen) => seen,
                None => look(&client, &name).await?,
            });
        }
        for archive in archives {
            archive.upload(&client).await?;
        }
        let applied: Applied = client.post(&["clusters"], &request).await?;
        memory.keep(applied.seen);
        output::line(summary(&applied))?;
        let cluster = applied.cluster.as_str();
        if applied.outcome == Outcome::Created {
            let status: ClusterStatus = client.get(&["clusters", cluster], None).await?;
            let (what, format) = match applied.version {
                Some(_) => ("user-data", ""),
                None => (
                    "kernel arguments, or on a cloud the user-data of --format talos-config",
                    " --format talos",
                ),
            };
            eprintln!("Next, give each machine its pool's {what}:");
            status
                .pools
                .iter()
                .for_each(|pool| eprintln!("  muster user-data {cluster}/{}{format}", pool.name));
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
        /// The binary, as its makers publish it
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
