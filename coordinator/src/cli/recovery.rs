//! `coordinator backup`, `restore`, `accept` and `move`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use muster_common::secret::Secret;
use reqwest::Method;
use tempfile::NamedTempFile;

use super::client::Client;
use super::clusters::memory::Memory;
use super::credentials::Credentials;
use super::output;
use super::spec_file::SpecFile;
use crate::files;
use crate::fleet::recovery::{AcceptRequest, Acceptance};
use crate::server::archive::{self, Contents, Manifest};
use crate::server::{locate, relocation};

const PASSPHRASE_VARIABLE: &str = "MUSTER_PASSPHRASE";
const SHORTEST_PASSPHRASE: usize = 12;

#[derive(clap::Args)]
pub struct CoordinatorCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write an encrypted backup of the running coordinator, with its keys
    Backup(Backup),
    /// Fill an empty data folder and database from a backup
    Restore(Restore),
    /// Let a restored coordinator manage a cluster that has changed since the backup, and use its tokens
    Accept(Accept),
    /// Move the store of a stopped coordinator from SQLite to PostgreSQL
    Move(Move),
    /// Replace the master key or the issuing CA of a stopped coordinator; nodes and user-data keep working
    Rotate(super::rotate::Rotate),
}

impl CoordinatorCommand {
    pub async fn run(self) -> Result<()> {
        match self.action {
            Action::Backup(command) => command.run().await,
            Action::Restore(command) => command.run().await,
            Action::Accept(command) => command.run().await,
            Action::Move(command) => command.run().await,
            Action::Rotate(command) => command.run().await,
        }
    }
}

#[derive(clap::Args)]
struct Passphrase {
    /// A file that holds the passphrase [default: MUSTER_PASSPHRASE, else ask]
    #[arg(long, env = "MUSTER_PASSPHRASE_FILE", value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    /// Space around it never counts, so that it is the same from a file, a variable and the keyboard.
    fn get(&self, ask_twice: bool) -> Result<Secret> {
        if let Some(path) = &self.passphrase_file {
            let text = files::read_if_present(path)?;
            return text.map(Secret::new).with_context(|| format!("there is no file {}", path.display()));
        }
        if let Some(text) = std::env::var_os(PASSPHRASE_VARIABLE).filter(|text| !text.is_empty()) {
            let text = text.to_str().with_context(|| format!("{PASSPHRASE_VARIABLE} is not UTF-8"))?;
            return Ok(Secret::new(files::trimmed(text)));
        }
        ensure!(
            io::stdin().is_terminal(),
            "a passphrase is needed: use --passphrase-file, or set {PASSPHRASE_VARIABLE}"
        );
        let passphrase = output::ask_secret("Passphrase: ")?;
        ensure!(!ask_twice || output::ask_secret("Once more: ")? == passphrase, "the passphrases differ");
        Ok(passphrase)
    }
}

#[derive(clap::Args)]
struct Backup {
    /// Where to write it; an earlier backup there is replaced once the new one is whole
    file: PathBuf,
    /// Also keep the distro's binaries and the files that specs name by URL, for a site with no internet
    #[arg(long)]
    with_cache: bool,
    #[command(flatten)]
    passphrase: Passphrase,
}

impl Backup {
    async fn run(self) -> Result<()> {
        let name = self.file.display();
        ensure!(self.file != Path::new("-"), "a backup is written to a file, not to standard output");
        ensure!(
            !self.file.exists() || archive::is_encrypted(&self.file),
            "{name} exists and is no backup; choose another name"
        );
        let client = Client::connect()?;
        let passphrase = self.passphrase.get(true)?;
        ensure!(
            passphrase.expose().chars().count() >= SHORTEST_PASSPHRASE,
            "the passphrase guards every cluster's keys, so it needs at least {SHORTEST_PASSPHRASE} characters"
        );
        let cannot_write = || format!("cannot write {name}");
        let file = NamedTempFile::new_in(files::folder_of(&self.file)).with_context(cannot_write)?;
        let mut encrypted = archive::encrypt(file, &passphrase)?;
        let request = client.request(Method::POST, &["coordinator", "backup"])?;
        let mut response = client.send(request.query(&[("withCache", self.with_cache)])).await?;
        while let Some(chunk) =
            response.chunk().await.context("the backup broke off; see the coordinator's log")?
        {
            encrypted.write_all(&chunk).with_context(cannot_write)?;
        }
        let file = encrypted.finish().with_context(cannot_write)?;
        let Contents { manifest, .. } =
            Contents::read(file.path(), &passphrase).context("the new backup cannot be read back")?;
        let size = file.as_file().metadata()?.len();
        files::persist(file, &self.file).with_context(cannot_write)?;
        tell_left_out(&manifest);
        output::line(format!("wrote {name}: {size} bytes, with {}", clusters_of(&manifest)))
    }
}

#[derive(clap::Args)]
struct Restore {
    /// What `muster coordinator backup` wrote
    file: PathBuf,
    /// An empty folder, as for `muster serve`
    #[arg(long, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// An empty database, as for `muster serve` [default: SQLite in the data folder]
    #[arg(long, env = "MUSTER_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    #[command(flatten)]
    passphrase: Passphrase,
}

impl Restore {
    async fn run(self) -> Result<()> {
        let (data_dir, database) = locate(self.data_dir, self.database)?;
        let (manifest, tokens) =
            archive::restore(&self.file, &self.passphrase.get(false)?, &data_dir, &database).await?;
        tell_left_out(&manifest);
        eprintln!(
            "Next, make sure that the old coordinator is off, and run `muster serve` where nodes look for it: {}\n\
             `muster get clusters` then says whether anything has changed since the backup.",
            manifest.urls.join(", ")
        );
        if !tokens.api.is_empty() {
            eprint!(
                "These API tokens work at once. Run `muster api-token revoke NAME` for any that was revoked since \
                 the backup:\n{}",
                bullets(&tokens.api)
            );
        }
        if !tokens.enrollment.is_empty() {
            eprint!(
                "These tokens admit machines again after `muster coordinator accept CLUSTER`. Before that, revoke \
                 any that was revoked or used up since the backup:\n{}",
                bullets(&tokens.enrollment)
            );
        }
        output::line(format!(
            "restored the backup of {} into {}, with {}",
            manifest.taken_at,
            data_dir.path().display(),
            clusters_of(&manifest)
        ))
    }
}

#[derive(clap::Args)]
struct Move {
    /// An empty database: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "MUSTER_DATABASE", value_name = "URL", hide_env_values = true)]
    to: String,
    /// The coordinator's folder, as for `muster serve`
    #[arg(long, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Move {
    async fn run(self) -> Result<()> {
        let (data_dir, target) = locate(self.data_dir, Some(self.to))?;
        let moved = relocation::move_store(&data_dir, &target).await?;
        eprintln!(
            "Next, run `muster serve` on the same folder, with --database or MUSTER_DATABASE. Delete {} once that works.",
            moved.old_file.display()
        );
        output::line(format!("moved {} rows to PostgreSQL", moved.rows))
    }
}

fn tell_left_out(manifest: &Manifest) {
    eprint!("Not in the backup:\n{}", bullets(&manifest.left_out));
}

fn clusters_of(manifest: &Manifest) -> String {
    match &manifest.clusters[..] {
        [] => "no cluster".to_owned(),
        [name] => format!("the cluster {name}"),
        several => format!("{} clusters", several.len()),
    }
}

fn bullets(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  - {line}\n")).collect()
}

#[derive(clap::Args)]
struct Accept {
    /// The cluster's name
    cluster: String,
    /// The current spec, which is applied in the same step [default: go back to the one in the backup]
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// A node that was removed after the backup, by name or id; repeat it for several
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    gone: Vec<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Accept {
    async fn run(self) -> Result<()> {
        let spec = self.file.map(|path| SpecFile::read(&path)?.into_request()).transpose()?;
        let credentials = Credentials::find()?;
        let (ca, client) = (credentials.ca, Client::with(credentials)?);
        for archive in spec.iter().flat_map(|(_, archives)| archives) {
            archive.upload(&client).await?;
        }
        let route = ["clusters", &self.cluster, "accept"];
        let apply = spec.map(|(request, _)| request);
        let request = AcceptRequest { apply, gone: self.gone, dry_run: !self.yes, expected: None };
        let mut acceptance: Acceptance = client.post(&route, &request).await?;
        if !acceptance.differences.is_empty() {
            eprint!("Since the backup:\n{}", bullets(&acceptance.differences));
        }
        eprint!("Once this is accepted:\n{}", bullets(&acceptance.consequences));
        if request.dry_run {
            output::confirm(&format!("Accept this for {}?", self.cluster), false)?;
            let request = AcceptRequest { dry_run: false, expected: Some(acceptance), ..request };
            acceptance = client.post(&route, &request).await?;
        }
        let Some(seen) = acceptance.seen else {
            return output::line(format!("the tokens of cluster {} are confirmed", self.cluster));
        };
        Memory::of(ca, &self.cluster).keep(seen);
        output::line(format!("cluster {} is managed again", self.cluster))
    }
}
