//! `muster-agent install`: from a downloaded file to a running service.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::token::EnrollmentToken;
use muster_common::wire::{Identity, ProxyServer};

use crate::halt::reason_of;
use crate::init::{AGENT_SERVICE, Kind, Service, Unit};
use crate::progress::Standstill;
use crate::state::{self, Config, Record, Store};
use crate::system::programs::Folders;
use crate::system::{Root, fs, programs, selinux};

#[derive(Clone)]
pub struct Request {
    pub urls: Vec<CoordinatorUrl>,
    pub ca_sha256: Sha256,
    pub token: EnrollmentToken,
    pub proxy: Option<ProxyServer>,
    /// The file to install.
    pub program: PathBuf,
    /// Where it goes, from now on.
    pub bin_dir: Option<String>,
}

/// Returns what to tell the person who asked. It waits out a full disk, since user-data runs only once.
pub async fn install(root: &Root, request: Request) -> Result<String> {
    let mut standstill = Standstill::new(root);
    loop {
        match try_to_install(root, request.clone()).await {
            Err(error) if fs::is_disk_full(&error) => standstill.wait(reason_of(&error)).await,
            outcome => return outcome,
        }
    }
}

async fn try_to_install(root: &Root, request: Request) -> Result<String> {
    let service = Service::new(root, AGENT_SERVICE)?;
    let store = Store::open(root)?;
    let config = Config {
        urls: request.urls,
        ca_sha256: request.ca_sha256,
        proxy: request.proxy.map(|proxy| proxy.url()),
    };
    let token = request.token.to_secret();
    let mut member = membership(&store, &config)?;

    let folders = Folders::load(root)?;
    let new_folder = request.bin_dir.is_some() && request.bin_dir != folders.agent;
    if let Some(folder) = request.bin_dir {
        Folders { agent: Some(programs::chosen_folder(root, folder, "`--bin-dir`")?), ..folders }
            .save(&store)?;
    }
    let program = format!("{}/{AGENT_SERVICE}", programs::writable_folder(root)?);
    let new_program = copy_program(&request.program, &root.at(&program))?;
    selinux::restore_label(root, &root.at(&program))
        .await
        .context("cannot give the agent its SELinux label")?;
    let new_config = store.load_unless_damaged(state::CONFIG)?.as_ref() != Some(&config);
    let new_token = member.is_none()
        && fs::read(&store.path(state::TOKEN))?.as_deref() != Some(token.expose().as_bytes());
    let damaged_identity = member.is_none() && store.path(state::IDENTITY).exists();

    if new_program || new_folder || new_config || new_token || damaged_identity {
        service.stop().await?;
        let stored = store_settings(&store, &config, token.expose());
        if stored.is_err() && service.is_defined() {
            service.start().await?;
        }
        member = stored?;
    }
    let arguments = vec!["run".to_owned()];
    service.define(&Unit { kind: Kind::Agent, program, arguments, mounts: Vec::new(), guard: None }).await?;
    service.set_enabled(true)?;
    service.start().await?;
    Ok(match member {
        Some(node) => format!(
            "already enrolled as {} in {}/{}; the token was not used",
            node.name, node.cluster, node.pool
        ),
        None => "installed and started; `muster-agent status` shows the progress".to_owned(),
    })
}

fn copy_program(from: &Path, to: &Path) -> Result<bool> {
    let Some(bytes) = fs::read(from)? else { bail!("cannot read {}", from.display()) };
    fs::ensure(to, &bytes, 0o755)
}

/// The node that this machine is, unless it has never enrolled or was removed.
fn membership(store: &Store, wanted: &Config) -> Result<Option<Identity>> {
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    if record.removed {
        ensure!(
            record.life.is_none(),
            "this node was removed and has not yet set its state aside; see `muster-agent status`"
        );
        return Ok(None);
    }
    // Without it, the token and the node's own key get it the same identity again.
    let identity: Option<Identity> = store.load_unless_damaged(state::IDENTITY)?;
    let present = store.load_unless_damaged::<Config>(state::CONFIG)?;
    if let Some(present) = present.filter(|_| store.path(state::IDENTITY).exists() || record.life.is_some()) {
        ensure!(
            present.ca_sha256 == wanted.ca_sha256,
            "this machine is {} of another coordinator (CA {}); nothing was changed. Remove the node there first",
            identity.as_ref().map_or("a node".to_owned(), |node| format!("node {}", node.name)),
            present.ca_sha256
        );
    }
    Ok(identity)
}

fn store_settings(store: &Store, config: &Config, token: &str) -> Result<Option<Identity>> {
    let _lock = store.lock()?;
    // Asked again, because the agent may have enrolled before it stopped.
    let member = membership(store, config)?;
    let record: Record = store.load(state::RECORD)?.unwrap_or_default();
    if member.is_none() {
        // An earlier token must not reach another coordinator, whenever the power fails.
        store.remove(state::TOKEN)?;
    }
    if record.removed {
        store.forget_node()?;
    }
    store.save(state::CONFIG, config)?;
    if member.is_none() {
        fs::ensure(&store.path(state::TOKEN), token.as_bytes(), 0o600)?;
        store.remove(state::IDENTITY)?;
    }
    Ok(member)
}
