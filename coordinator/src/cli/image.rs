//! `bake`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::digest::{Hasher, Sha256};
use muster_common::distro::Arch;
use muster_common::wire::RefusalCode;
use reqwest::Method;
use tokio::signal::unix::{SignalKind, signal};

use super::client::{Client, is_refusal};
use super::output;
use super::tokens::{PoolPath, TokenChoice};
use crate::fleet::UserDataRequest;
use crate::image::{Disk, Folder, Kit, KitFile, KitRequest, Plan, System, Target, megabytes};

const STALL_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Bake {
    /// The pool that its machines join
    #[arg(value_name = "CLUSTER/POOL")]
    pool: PoolPath,
    /// A folder that holds a root file system
    #[arg(long, value_name = "DIR", group = "target")]
    root: Option<PathBuf>,
    /// A raw or qcow2 disk image with an ext4 root; it is changed in place
    #[arg(long, value_name = "FILE", group = "target")]
    image: Option<PathBuf>,
    /// The root partition, in an image with several systems
    #[arg(long, value_name = "N", conflicts_with = "root")]
    partition: Option<u32>,
    /// amd64, arm64 or arm; by default, that of the image's programs
    #[arg(long)]
    arch: Option<Arch>,
    /// Add the k3s or k0s binary, so that clones need not download it
    #[arg(long)]
    with_distro: bool,
    /// Add the archives of the spec's `images`, likewise
    #[arg(long)]
    with_images: bool,
    #[command(flatten)]
    token: TokenChoice,
}

impl Bake {
    pub async fn run(self) -> Result<()> {
        let path = self.root.clone().or(self.image.clone()).context("give --root or --image")?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Dropping the work removes its temporary files, which hold the token.
        let outcome = tokio::select! {
            biased;
            _ = interrupt.recv() => Err(anyhow!("interrupted")),
            _ = terminate.recv() => Err(anyhow!("interrupted")),
            outcome = self.bake(&path) => outcome,
        };
        output::line(outcome.with_context(|| format!("{} was not baked, and is as it was", path.display()))?)
    }

    /// Returns what to tell the person who asked.
    async fn bake(self, path: &Path) -> Result<String> {
        let UserDataRequest { name, vars, token_id, .. } = self.token.into_request()?;
        let client = Client::connect()?;
        let mut target: Box<dyn Target> = match self.root {
            Some(_) => Box::new(Folder::open(path)?),
            None => Box::new(Disk::open(path, self.partition)?),
        };
        let system = System::inspect(target.tree(), self.arch)?;
        let (with_distro, with_images) = (self.with_distro, self.with_images);
        let request = KitRequest { arch: system.arch, with_distro, with_images, name, vars, token_id };
        let kit = await_kit(&client, &self.pool, &request).await?;
        let (plan, texts) = Plan::make(target.tree(), system, &kit)?;
        target.check_fit(&plan)?;

        let workshop = target.workshop()?;
        for text in texts.iter().map(|text| text.expose()) {
            crate::files::write_private(&workshop.join(Sha256::of(text).to_string()), text)?;
        }
        for file in [&kit.agent].into_iter().chain(&kit.files) {
            eprintln!("Adding {} ({})", file.title, megabytes(file.size));
            download(&client, file, workshop).await.with_context(|| format!("cannot get {}", file.title))?;
        }
        target.prepare(&plan)?;
        // The last moment at which a signal stops it.
        tokio::task::yield_now().await;
        target.commit(&plan)?;

        kit.warnings.iter().chain(&plan.warnings).for_each(|warning| eprintln!("warning: {warning}"));
        let who = request
            .name
            .map_or("each clone enrolls".to_owned(), |name| format!("one machine enrolls as {name}"));
        Ok(format!(
            "baked {} ({}, {}): at first boot {who} with token {}, so keep it private",
            path.display(),
            system.arch,
            system.init.name(),
            kit.token_id
        ))
    }
}

async fn await_kit(client: &Client, pool: &PoolPath, request: &KitRequest) -> Result<Kit> {
    let mut said = String::new();
    loop {
        let error = match client.post(&pool.route("image-kit"), request).await {
            Ok(kit) => return Ok(kit),
            Err(error) => error,
        };
        if !is_refusal(&error, RefusalCode::Unavailable) {
            return Err(error);
        }
        if said != error.to_string() {
            said = error.to_string();
            eprintln!("Waiting: {said}");
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn download(client: &Client, file: &KitFile, workshop: &Path) -> Result<()> {
    let name = file.sha256.to_string();
    let unwritable = || format!("cannot write to {}", workshop.display());
    let (mut copy, mut hasher) =
        (File::create(workshop.join(&name)).with_context(unwritable)?, Hasher::default());
    let request = client.send(client.request(Method::GET, &["files", &name, "content"])?);
    let mut response = tokio::time::timeout(STALL_LIMIT, request).await.context("no answer came")??;
    while let Some(chunk) =
        tokio::time::timeout(STALL_LIMIT, response.chunk()).await.context("it stalled")??
    {
        hasher.update(&chunk);
        copy.write_all(&chunk).with_context(unwritable)?;
    }
    let found = hasher.finish();
    ensure!(found == file.sha256, "the coordinator's file has the digest {found}, not {name}");
    Ok(())
}
