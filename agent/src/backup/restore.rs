//! Making the datastore from a snapshot, before the distro's first start.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_common::distro::Distro;
use muster_common::ids::{BackupId, ClusterId, GrantId};
use muster_common::wire::{Assignment, DatastoreKind, Restore};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::scratch::{Scratch, remove_all};
use super::{ETCD_FILE, SQLITE_FILE, SQLITE_LOG_FILE, archive, datastore, sqlite};
use crate::agent::Agent;
use crate::distro::Layout;
use crate::halt::Halt;
use crate::link::Link;
use crate::state::Basis;
use crate::system::{Command, fs};

const NOTE: &str = "restore.json";
const TIME_LIMIT: Duration = Duration::from_secs(1800);
const FIX: &str = "the agent keeps trying; `muster restore --from` picks another backup";

/// Stored before the datastore is touched. It shows that what lies there is only an earlier try's.
#[derive(PartialEq, Serialize, Deserialize)]
struct Attempt {
    cluster: ClusterId,
    grant: Option<GrantId>,
    backup: BackupId,
}

/// Runs once the founder is configured and before its first start. Safe to repeat until that start.
pub async fn restore(
    agent: &Agent,
    link: &Link,
    assignment: &Assignment,
    basis: &Basis,
    restore: &Restore,
) -> Result<(), Halt> {
    let (kind, layout) = (datastore(assignment.role, &basis.settings), Layout::of(assignment.distro));
    let target = agent.root.at(layout.in_data(match (kind, assignment.distro) {
        (DatastoreKind::External, _) if restore.snapshot.is_some() => {
            let cause = "the backup holds a snapshot, which cannot be put into an external datastore";
            return Err(Halt::failed(cause, FIX));
        }
        (DatastoreKind::External, _) => return Ok(()),
        (DatastoreKind::Sqlite, _) => layout.sqlite,
        (DatastoreKind::Etcd, Distro::K0s) => "etcd/member",
        (DatastoreKind::Etcd, Distro::K3s) => "server/db/etcd/member",
    }));
    let snapshot = restore.snapshot.ok_or_else(|| Halt::failed("the backup holds no snapshot", FIX))?;
    let grant = agent.record().life.and_then(|life| life.grant);
    let attempt = Attempt { cluster: assignment.cluster.clone(), grant, backup: restore.backup.clone() };
    if target.exists() && agent.store.load(NOTE)?.as_ref() != Some(&attempt) {
        let cause =
            format!("{} holds a datastore already, which a restore does not replace", target.display());
        return Err(Halt::failed(cause, "move it away; the agent then carries on"));
    }
    agent.store.save(NOTE, &attempt)?;

    // On the datastore's own volume, so that a rename ends the work. k3s renames its etcd folder.
    let beside = if (kind, assignment.distro) == (DatastoreKind::Etcd, Distro::K3s) {
        fs::parent(&target)
    } else {
        &target
    };
    if assignment.distro == Distro::K0s {
        // k0s refuses, or corrects, any other mode.
        fs::create_folder(fs::parent(&target), if kind == DatastoreKind::Etcd { 0o700 } else { 0o750 })?;
    }
    let scratch = Scratch::at(beside.with_file_name(".muster-restore"))?;
    let packed = scratch.path("snapshot");
    let fetched = link.fetch_snapshot(&restore.backup, snapshot.sha256, &packed).await;
    fetched
        .map_err(|why| Halt::failed(format!("cannot fetch backup {}: {}", restore.backup, why.cause), FIX))?;

    let work = async {
        let names: &[_] =
            if kind == DatastoreKind::Etcd { &[ETCD_FILE] } else { &[SQLITE_FILE, SQLITE_LOG_FILE] };
        archive::unpack(File::open(&packed)?, names.iter().map(|name| scratch.path(name)).collect()).await?;
        fs::remove(&packed)?;
        ensure!(scratch.path(names[0]).exists(), "the backup holds no {}", names[0]);
        if kind == DatastoreKind::Sqlite {
            return place_sqlite(&scratch, &target).await;
        }
        remove_all(&target)?;
        let binary = agent.root.at(&basis.binary.path);
        match assignment.distro {
            Distro::K0s => restore_k0s(&binary, basis, &scratch, &target).await?,
            Distro::K3s => restore_k3s(&binary, basis, &scratch).await?,
        }
        // Without it the distro would found an empty cluster.
        ensure!(layout.has_whole_etcd_data(&agent.root), "{} restored no datastore", assignment.distro);
        sync_all(target.clone()).await
    };
    let done = tokio::time::timeout(TIME_LIMIT, work).await.context("the restore did not end").flatten();
    done.map_err(|error| Halt::from_error(&error, FIX))
}

/// The database comes last: without its log it would be whole, but older.
async fn place_sqlite(scratch: &Scratch, target: &Path) -> Result<()> {
    for ending in ["", "-wal", "-shm"] {
        fs::remove(&sqlite::beside(target, ending))?;
    }
    for (name, ending) in [(SQLITE_LOG_FILE, "-wal"), (SQLITE_FILE, "")] {
        if scratch.path(name).exists() {
            sync_all(scratch.path(name)).await?;
            fs::rename(&scratch.path(name), &sqlite::beside(target, ending))?;
        }
    }
    Ok(())
}

/// k0s takes the member's address from the archive's config, and would bring back the old machine's
/// certificates. So it is given an archive of this machine's, and a data folder of its own.
async fn restore_k0s(binary: &Path, basis: &Basis, scratch: &Scratch, target: &Path) -> Result<()> {
    let (config, packed, data) = (scratch.path("k0s.yaml"), scratch.path("k0s.tar.gz"), scratch.path("data"));
    let document = json!({
        "apiVersion": "k0s.k0sproject.io/v1beta1",
        "kind": "ClusterConfig",
        "spec": {"storage": {"type": "etcd", "etcd": {"peerAddress": basis.address.ip}}},
    });
    fs::ensure(&config, document.to_string().as_bytes(), 0o600)?;
    archive::pack(vec![scratch.path(ETCD_FILE), config.clone()], packed.clone()).await?;
    fs::remove(&scratch.path(ETCD_FILE))?;
    Command::new(binary)
        .arg("restore")
        .arg(packed)
        .args([format!("--data-dir={}", data.display()), format!("--config-out={}", config.display())])
        .envs(&scratch.environment())
        .without_time_limit()
        .run()
        .await?;
    fs::rename(&data.join("etcd/member"), target).context("k0s restored no datastore")
}

/// The token is in the founder's config, which names no `server`.
async fn restore_k3s(binary: &Path, basis: &Basis, scratch: &Scratch) -> Result<()> {
    let path = format!("--cluster-reset-restore-path={}", scratch.path(ETCD_FILE).display());
    let reset = Command::new(binary).arg("server").args(&basis.settings.flags);
    reset.args(["--cluster-reset", &path, "--etcd-s3=false"]).without_time_limit().run().await.map(drop)
}

async fn sync_all(path: PathBuf) -> Result<()> {
    fn sync(path: &Path) -> Result<()> {
        if fs::is_real_folder(path) {
            fs::list(path)?.iter().try_for_each(|below| sync(below))?;
        }
        File::open(path)
            .and_then(|file| file.sync_all())
            .with_context(|| format!("cannot write {}", path.display()))
    }
    fs::unblocked(move || sync(&path)).await
}
