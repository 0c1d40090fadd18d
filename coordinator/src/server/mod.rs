//! Starting a coordinator, with no set-up.

pub mod archive;
pub mod relocation;
pub mod rotation;

mod addresses;
mod agents;
mod conversation;
mod listener;
mod own_certificate;
mod tls;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::timestamp::Timestamp;
use own_certificate::OwnCertificate;
use tokio::net::TcpListener;

use crate::access::oidc::{self, Oidc};
use crate::access::{ADMIN, REMOTE_ADMIN};
use crate::artifacts::{Shelf, Upstream};
use crate::backups::{self, Vault};
use crate::capacity::Capacity;
use crate::data_dir::{self, DataDir};
use crate::error::Error;
use crate::files;
use crate::fleet::{Coordinator, Equipment};
use crate::monitoring::webhook::{self, Webhook};
use crate::store::{Database, LockedStore, Notice};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder for the database, keys and cached binaries [default: /var/lib/muster-coordinator for
    /// root, else ~/.local/share/muster]
    #[arg(long, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The address and port to listen on [default: port 7543 of every address]
    #[arg(long, env = "MUSTER_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// Where nodes reach the coordinator; for several, repeat it or use commas [default: this machine's address]
    #[arg(long, env = "MUSTER_URL", value_delimiter = ',')]
    pub url: Vec<CoordinatorUrl>,
    /// postgres://USER:PASSWORD@HOST/NAME [default: SQLite in the data folder]
    #[arg(long, env = "MUSTER_DATABASE", value_name = "URL", hide_env_values = true)]
    pub database: Option<String>,
    /// Where other coordinators on the same PostgreSQL reach this one [default: this machine's address]
    #[arg(long, env = "MUSTER_PEER_URL", value_name = "URL")]
    pub peer_url: Option<CoordinatorUrl>,
    /// The most connections to hold; nodes beyond that check in by turns [default: as many as the limit on open
    /// files allows]
    #[arg(long, env = "MUSTER_MAX_CONNECTIONS", value_name = "N", value_parser = clap::value_parser!(u32).range(20..))]
    pub max_connections: Option<u32>,
    /// Get k3s and k0s from this mirror instead of their release sites
    #[arg(long, env = "MUSTER_MIRROR", value_name = "URL", hide_env_values = true)]
    pub mirror: Option<reqwest::Url>,
    /// A folder with agents for more architectures, named like muster-agent-arm64
    #[arg(long, env = "MUSTER_AGENT_DIR", value_name = "DIR")]
    pub agent_dir: Option<PathBuf>,
    /// Also admit the administrator whose token has this SHA-256, so that the first login needs nothing
    /// from this machine
    #[arg(long, env = "MUSTER_ADMIN_TOKEN_SHA256", value_name = "HEX", hide_env_values = true)]
    pub admin_token_sha256: Option<String>,
    #[command(flatten)]
    pub backups: backups::Options,
    #[command(flatten)]
    webhook: webhook::Options,
    #[command(flatten)]
    certificate: own_certificate::Options,
    #[command(flatten)]
    oidc: oidc::Options,
}

/// The folder and the database that `--data-dir` and `--database` come to.
pub fn locate(data_dir: Option<PathBuf>, database: Option<String>) -> Result<(DataDir, Database)> {
    let data_dir = data_dir.map_or_else(DataDir::default_for_user, |dir| Ok(DataDir(dir)))?;
    // It may be a script's unset variable, and SQLite would then be a store that no node knows.
    ensure!(
        database.as_deref() != Some(""),
        "MUSTER_DATABASE or --database is empty; for SQLite, leave it out"
    );
    let database = database.map_or_else(|| Ok(Database::Sqlite(data_dir.database())), |url| url.parse())?;
    Ok((data_dir, database))
}

/// Not parsed by clap, which would print a token that was given here by mistake.
fn token_digest(text: &str) -> Result<Sha256> {
    let digest = text.split_whitespace().next().unwrap_or_default().parse();
    let digest = digest.context("--admin-token-sha256 takes what `printf %s TOKEN | sha256sum` prints")?;
    ensure!(digest != Sha256::of(""), "--admin-token-sha256 is the digest of an empty token");
    Ok(digest)
}

/// A coordinator that holds its port and its folder, and answers once it is run.
pub struct Server {
    pub coordinator: Arc<Coordinator>,
    listener: TcpListener,
    tls: tls::Tls,
    own_certificate: Option<OwnCertificate>,
    _claim: File,
}

impl Server {
    pub async fn prepare(options: Options) -> Result<Self> {
        let (data_dir, database) = locate(options.data_dir, options.database)?;
        let remote_admin = options.admin_token_sha256.as_deref().map(token_digest).transpose()?;
        let own_certificate = OwnCertificate::open(options.certificate)?;
        let oidc = Oidc::configure(options.oidc)?;
        let webhook = Webhook::start(options.webhook)?;
        let claim = data_dir.claim()?;
        data_dir.refuse_if_restoring()?;
        relocation::refuse_if_unfinished(&data_dir, &database)?;
        let listener = addresses::listen(options.listen.as_deref()).await?;
        let bound = listener.local_addr()?;
        let urls = if options.url.is_empty() { vec![addresses::guessed_url(bound)] } else { options.url };
        let local_url = addresses::local_url(bound);
        let hosts = urls
            .iter()
            .chain([&local_url])
            .map(|url| url.0.host())
            .chain(["localhost"])
            .map(str::to_owned)
            .collect();

        let store = LockedStore::open(&database).await?;
        let established = store.holds_secrets().await?;
        let known_root = files::read_if_present(&data_dir.ca_file())?;
        let other_store = || {
            anyhow!(
                "the database is not the one that {} was used with; check --database, or put muster.db back from a backup. \
         To start afresh, use another --data-dir",
                data_dir.path().display()
            )
        };
        // A new CA here would orphan every node, and user-data from it would found each cluster again.
        ensure!(established || known_root.is_none(), other_store());
        let key = data_dir.master_key(established)?;
        let agent_shelf = Shelf::open(data_dir.path().join(data_dir::AGENTS))?;
        let vault = Vault::open(options.backups, &data_dir, &key).await?;
        let equipment = Equipment {
            store: store.unlock(key),
            capacity: Capacity::of_this_process(options.max_connections),
            data_dir: data_dir.clone(),
            peer_url: options.peer_url.unwrap_or_else(|| addresses::guessed_url(bound)),
            admin: Sha256::of(data_dir.admin_token()?.expose()),
            urls,
            artifacts: Shelf::open(data_dir.path().join(data_dir::ARTIFACTS))?,
            upstream: Upstream { mirror: options.mirror },
            agents: agents::stock(&agent_shelf, options.agent_dir.as_deref()).await?,
            agent_shelf,
            webhook,
            oidc,
            vault,
        };
        let coordinator = Coordinator::start(equipment).await.map_err(Error::into_anyhow)?;

        ensure!(known_root.is_none_or(|root| root == coordinator.authority.root_pem().trim()), other_store());

        let mut session = coordinator.store().write().await?;
        match remote_admin {
            Some(digest) => session.set_operator_token(REMOTE_ADMIN, digest).await?,
            None => session.revoke_operator(REMOTE_ADMIN).await?,
        }
        session.set_operator_token(ADMIN, coordinator.equipment.admin).await?;
        for peer in coordinator.peers.others() {
            session.add_operator_token(ADMIN, peer.admin).await?;
        }
        session.notify(Notice::Joined);
        session.delete_ended_sign_ins(Timestamp::now()).await?;
        session.commit().await?;
        files::write_private(&data_dir.ca_file(), coordinator.authority.root_pem())?;
        let own_urls = [&local_url].into_iter().chain(&coordinator.equipment.urls);
        files::write_private(
            &data_dir.urls_file(),
            own_urls.map(|url| format!("{url}\n")).collect::<String>(),
        )?;
        coordinator.resume_recovery().await.map_err(Error::into_anyhow)?;
        let tls = tls::Tls::new(&coordinator.authority, hosts)?;
        Ok(Self { coordinator, listener, tls, own_certificate, _claim: claim })
    }

    /// Never returns. Stopping at any instant is safe, since nothing is acknowledged before it is stored.
    pub async fn run(self) {
        listener::serve(self.listener, self.coordinator, self.tls, self.own_certificate).await;
    }
}
