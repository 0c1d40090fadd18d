//! Taking a snapshot and sending it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_common::distro::Distro;
use muster_common::wire::{Assignment, BackupTask, DatastoreKind, Settings, Work};

use super::hooks;
use super::scratch::{Scratch, remove_all};
use super::{ETCD_FILE, SQLITE_FILE, SQLITE_LOG_FILE, archive, datastore, sqlite};
use crate::agent::Agent;
use crate::distro::{Layout, k3s};
use crate::link::Link;
use crate::system::{Command, fs, spawn};

const FOLDER: &str = "snapshot";
const USUAL_K3S_SERVER: &str = "https://127.0.0.1:6443";

/// Removes a snapshot that a power cut left behind.
pub fn tidy(store: &crate::state::Store) {
    let _ = remove_all(&store.path(FOLDER));
}

pub async fn take(agent: &Agent, link: &Link, assignment: &Assignment, task: &BackupTask) -> Result<()> {
    let _alone = while_asked(agent, task, async { Ok(link.backing_up.lock().await) }).await?;
    let scratch = Scratch::at(agent.store.path(FOLDER))?;
    let taken = while_asked(agent, task, Box::pin(snapshot(agent, assignment, &scratch)));
    let packed = hooks::around(agent, link, assignment, taken).await?;
    let sent =
        async { link.send_snapshot(&task.backup, packed.as_deref()).await.map_err(|why| anyhow!(why.cause)) };
    while_asked(agent, task, Box::pin(sent)).await
}

/// The coordinator's time limit is the only one, and other tasks wait behind this one.
async fn while_asked<T>(
    agent: &Agent,
    task: &BackupTask,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (mut inbox, asked) = (agent.inbox.subscribe(), Work::Backup(task.clone()));
    let withdrawn = inbox.wait_for(|inbox| {
        !inbox.delivery.iter().flat_map(|delivery| &delivery.assignment.tasks).any(|task| task.work == asked)
    });
    tokio::select! {
        biased;
        outcome = work => outcome,
        _ = withdrawn => bail!("the coordinator no longer asks for this backup"),
    }
}

/// Returns the archive, unless the datastore is external.
async fn snapshot(agent: &Agent, assignment: &Assignment, scratch: &Scratch) -> Result<Option<PathBuf>> {
    let record = agent.record();
    let basis = record.life.and_then(|life| life.basis).context("the distro has not been configured")?;
    let (binary, settings) = (agent.root.at(&basis.binary.path), &basis.settings);
    let files = match (datastore(assignment.role, settings), assignment.distro) {
        (DatastoreKind::External, _) => return Ok(None),
        (DatastoreKind::Etcd, Distro::K0s) => vec![from_k0s(&binary, settings, scratch, ETCD_FILE).await?],
        (DatastoreKind::Sqlite, Distro::K0s) => {
            vec![from_k0s(&binary, settings, scratch, SQLITE_FILE).await?]
        }
        (DatastoreKind::Etcd, Distro::K3s) => vec![from_k3s(&binary, settings, scratch).await?],
        (DatastoreKind::Sqlite, Distro::K3s) => {
            let layout = Layout::of(Distro::K3s);
            let database = agent.root.at(layout.in_data(layout.sqlite));
            let (copy, log) = (scratch.path(SQLITE_FILE), scratch.path(SQLITE_LOG_FILE));
            fs::unblocked(move || sqlite::copy(&database, &copy, &log).map(|()| vec![copy, log])).await?
        }
    };
    let packed = scratch.path("snapshot.tar.gz");
    archive::pack(files, packed.clone()).await?;
    Ok(Some(packed))
}

/// The datastore comes first in k0s's archive. k0s is stopped before the rest, which holds every image bundle.
async fn from_k0s(binary: &Path, settings: &Settings, scratch: &Scratch, name: &str) -> Result<PathBuf> {
    let (file, log) = (scratch.path(name), scratch.path("log"));
    let (reader, writer) = std::io::pipe()?;
    let mut command = tokio::process::Command::new(binary);
    command
        .args(["backup", "--save-path=-"])
        .args(settings.flags.iter().filter(|flag| flag.starts_with("--status-socket=")))
        .env_clear()
        .envs(scratch.environment())
        .stdin(Stdio::null())
        .stdout(writer)
        .stderr(fs::create_private(&log)?)
        .kill_on_drop(true);
    // Moved, so that this end of the pipe is closed afterwards.
    let mut k0s = spawn(move || command.spawn()).await.context("cannot run `k0s backup`")?;
    let unpacked = archive::unpack(reader, vec![file.clone()]).await;
    // One that has failed closes the pipe by exiting, so its status is its own.
    let _ = k0s.start_kill();
    let status = k0s.wait().await?;
    if unpacked.is_err() && status.code().is_some_and(|code| code != 0) {
        let said = fs::read(&log)?.unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        bail!("`k0s backup` failed ({status}): {}", said.trim().lines().last().unwrap_or_default());
    }
    unpacked?;
    ensure!(file.exists(), "k0s's backup holds no {name}");
    Ok(file)
}

async fn from_k3s(binary: &Path, settings: &Settings, scratch: &Scratch) -> Result<PathBuf> {
    let (folder, file) = (scratch.path("snapshots"), scratch.path(ETCD_FILE));
    fs::create_folder(&folder, 0o700)?;
    let server = format!("https://{}", k3s::supervisor(settings));
    // The flags outrank what `config` says about k3s's own snapshots.
    Command::new(binary)
        .args(["etcd-snapshot", "save", "--name=muster", "--etcd-snapshot-compress=false", "--etcd-s3=false"])
        .arg(format!("--etcd-snapshot-dir={}", folder.display()))
        .args((server != USUAL_K3S_SERVER).then(|| format!("--etcd-server={server}")))
        .without_time_limit()
        .run()
        .await?;
    let saved = fs::list(&folder)?.into_iter().find(|path| path.is_file());
    fs::rename(&saved.context("`k3s etcd-snapshot save` left no file")?, &file)?;
    Ok(file)
}
