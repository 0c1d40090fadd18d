//! Replacing the master key or the issuing CA, with no coordinator running. Nodes notice neither.

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};

use crate::data_dir::DataDir;
use crate::store::recovery::Tenant;
use crate::store::{Database, Event, EventKind, LockedStore, Store};

pub struct Rotation<'a> {
    data_dir: &'a DataDir,
    store: Store,
    _claim: File,
}

impl<'a> Rotation<'a> {
    /// Changes nothing.
    pub async fn begin(data_dir: &'a DataDir, database: &Database) -> Result<Self> {
        let folder = data_dir.path().display();
        ensure!(data_dir.path().is_dir(), "there is no folder {folder}; check --data-dir");
        data_dir.refuse_if_restoring()?;
        super::relocation::refuse_if_unfinished(data_dir, database)?;
        ensure!(
            matches!(Tenant::of(database).await?, Tenant::Coordinator { .. }),
            "the database holds no coordinator's store; check --data-dir and --database"
        );
        let claim = data_dir.claim().context("stop the coordinator first")?;
        let store = LockedStore::open(database).await?.unlock(data_dir.master_key(true)?);
        if let Some(other) = store.running_coordinators().await?.first() {
            bail!("the coordinator at {} runs on this database; stop them all first", other.url);
        }
        store.read().await?.authority().await?;
        Ok(Self { data_dir, store, _claim: claim })
    }

    /// Returns how many values were encrypted anew. The file gets the new key first and keeps the old ones,
    /// so it opens the database wherever this is interrupted.
    pub async fn master_key(self) -> Result<usize> {
        let key = self.store.master_key().succeeded()?;
        self.data_dir.replace_master_key(&key)?;
        let store = self.store.with_key(key);
        let reseal = async {
            let mut session = store.write().await?;
            let count = session.reseal_all().await?;
            session.add_event(&Event::new(EventKind::KeyRotated, "the master key was rotated")).await?;
            session.commit().await?;
            store.purge().await.map(|()| count)
        };
        reseal.await.context("nothing is lost, but the old key may still open the database; run this again")
    }

    pub async fn issuer(self) -> Result<()> {
        let mut session = self.store.write().await?;
        let keys = session.authority().await?.with_new_issuer()?;
        session.replace_authority(&keys).await?;
        session.add_event(&Event::new(EventKind::KeyRotated, "the issuing CA was rotated")).await?;
        session.commit().await?;
        self.store.purge().await
    }
}
