//! Moving the store from SQLite to PostgreSQL, so that at no instant a coordinator can run on each.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::data_dir::DataDir;
use crate::store::recovery::{Snapshot, Tenant};
use crate::store::{Database, LockedStore};

/// The SQLite file is renamed before the copy is made, and again when that has been checked.
const MOVING: &str = "muster.db.moving";
const MOVED: &str = "muster.db.moved";

pub struct Moved {
    pub rows: usize,
    pub old_file: PathBuf,
}

pub(super) fn refuse_if_unfinished(data_dir: &DataDir, database: &Database) -> Result<()> {
    let folder = data_dir.path();
    ensure!(
        !folder.join(MOVING).exists(),
        "a move of the store in {} was interrupted; run `muster coordinator move` again to finish it",
        folder.display()
    );
    ensure!(
        !matches!(database, Database::Sqlite(path) if !path.exists() && folder.join(MOVED).exists()),
        "the store of {} has been moved to PostgreSQL; give its URL with --database",
        folder.display()
    );
    Ok(())
}

/// If it is interrupted, the same call finishes it.
pub async fn move_store(data_dir: &DataDir, target: &Database) -> Result<Moved> {
    ensure!(matches!(target, Database::Postgres(_)), "--to takes postgres://USER:PASSWORD@HOST/NAME");
    let folder = data_dir.path();
    let (present, moving, old_file) = (data_dir.database(), folder.join(MOVING), folder.join(MOVED));
    ensure!(
        present.exists() || moving.exists(),
        "{} holds no SQLite store{}",
        folder.display(),
        if old_file.exists() { ": it has been moved already" } else { "; check --data-dir" }
    );
    let _claim = data_dir.claim().context("stop the coordinator first")?;
    let is_resumed = moving.exists();
    let snapshot =
        read(data_dir, &Database::Sqlite(if is_resumed { &moving } else { &present }.clone())).await?;
    match Tenant::of(target).await? {
        Tenant::Nobody => {
            // First, since a user who may not make tables is the likeliest failure.
            LockedStore::open(target).await?;
            if !is_resumed {
                rename(&present, &moving)?;
            }
            snapshot.load_into(target).await.context("the move is unfinished; mend this and run it again")?;
        }
        Tenant::Coordinator { .. } if is_resumed => {}
        _ => bail!("the database is not empty, and nothing was changed; give --to a new one"),
    }
    ensure!(
        read(data_dir, target).await?.is_same_as(&snapshot),
        "the database holds something other than {}; run this again with a new one",
        moving.display()
    );
    rename(&moving, &old_file)?;
    Ok(Moved { rows: snapshot.row_count(), old_file })
}

async fn read(data_dir: &DataDir, database: &Database) -> Result<Snapshot> {
    let store = LockedStore::open(database).await?.unlock(data_dir.master_key(true)?);
    let mut session = store.freeze().await?;
    session.authority().await?;
    session.snapshot().await
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    // SQLite empties its log into the file when the last program closes it.
    let log = PathBuf::from(format!("{}-wal", from.display()));
    ensure!(!log.exists(), "another program has {} open; close it, and run this again", from.display());
    std::fs::rename(from, to).with_context(|| format!("cannot rename {}", from.display()))?;
    Ok(File::open(crate::files::folder_of(to))?.sync_all()?)
}
