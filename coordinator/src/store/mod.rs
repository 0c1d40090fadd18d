//! All that the coordinator remembers, in SQLite or PostgreSQL.
//!
//! Every read and write goes through a [`Session`]. A write is durable when `commit` returns. Changes
//! to one cluster take turns at its row in the database, so no invariant rests on this process.

pub mod backups;
pub mod recovery;

mod access;
mod artifacts;
mod backlog;
mod clusters;
mod events;
mod instances;
mod journal;
mod leases;
mod link;
mod members;
mod nodes;
mod notices;
mod postgres;
mod readiness;
mod rekey;
mod schema;
mod seal;
mod settings;
mod spec_texts;
mod sql;
mod sqlite;
mod talos;
mod tasks;
mod tokens;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
pub use clusters::{Cluster, ClusterState, Definition};
pub use events::{Event, EventKind, acting_as};
pub use journal::Journal;
pub use leases::Lease;
use link::{Backend, Company, Link};
pub use members::{Attendance, CoordinatorId, Member};
use muster_common::ids::ClusterId;
use muster_common::secret::Secret;
pub use nodes::{Admission, NODES_AT_ONCE, Node};
pub use notices::{Audience, IDS_PER_NOTICE, Notice};
pub use seal::MasterKey;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sql::{Row, Sql, query};
pub use tasks::StoredTask;
pub use tokens::{Token, TokenTerms, UserData};

#[derive(Debug, Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Secret),
}

impl std::str::FromStr for Database {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Secret::new(url))),
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.strip_prefix("//").unwrap_or(path).into())),
            _ => bail!("the database is given as postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH"),
        }
    }
}

/// An open database with an up-to-date schema, whose secrets cannot be read yet.
pub struct LockedStore(Backend);

impl LockedStore {
    pub async fn open(database: &Database) -> Result<Self> {
        let backend = Backend::open(database).await?;
        schema::migrate(&backend, schema::MIGRATIONS).await?;
        Ok(Self(backend))
    }

    /// Whether anything has been sealed, so that a new master key would be the wrong one.
    pub async fn holds_secrets(&self) -> Result<bool> {
        let select = query("SELECT name FROM settings WHERE name = $1").bind(settings::AUTHORITY);
        Ok(!self.0.read().await?.rows(select).await?.is_empty())
    }

    pub fn unlock(self, key: MasterKey) -> Store {
        let id = CoordinatorId::random();
        Store {
            backend: self.0,
            id,
            key,
            definitions: Mutex::default(),
            leases: Mutex::default(),
            journal: Arc::default(),
        }
    }
}

pub struct Store {
    backend: Backend,
    id: CoordinatorId,
    key: MasterKey,
    /// Decrypted definitions, each with the revision that wrote it.
    definitions: Mutex<HashMap<ClusterId, (u64, Arc<Definition>)>>,
    leases: Mutex<HashSet<String>>,
    journal: Arc<Journal>,
}

impl Store {
    /// For reads. A task holds one session at a time, since connections are few.
    pub async fn read(&self) -> Result<Session<'_>> {
        Ok(Session::new(self, self.backend.read().await?))
    }

    /// Starts a transaction, which is undone unless it is committed.
    pub async fn write(&self) -> Result<Session<'_>> {
        Ok(Session::new(self, self.backend.write().await?))
    }

    pub fn master_key(&self) -> &MasterKey {
        &self.key
    }

    /// The same database, under another master key.
    pub fn with_key(self, key: MasterKey) -> Self {
        Self { key, ..self }
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }
}

pub struct Session<'a> {
    store: &'a Store,
    link: Link,
    /// Every write to `nodes` or `backlog` must be noted here.
    touched: journal::Touched,
    notices: Vec<Notice>,
}

impl<'a> Session<'a> {
    fn new(store: &'a Store, link: Link) -> Self {
        Self { store, link, touched: HashMap::new(), notices: Vec::new() }
    }
}

impl Session<'_> {
    pub async fn commit(self) -> Result<()> {
        self.commit_in(Company::Alone).await
    }

    /// Shares the wait for the disk with other writes. These see this one before it is durable, so it must
    /// hold nothing that one of them could pass on to a node as an order.
    pub async fn commit_with_others(self) -> Result<()> {
        self.commit_in(Company::WithOthers).await
    }

    async fn commit_in(mut self, company: Company) -> Result<()> {
        self.send_notices().await?;
        self.link.commit(self.store.journal.announce(self.touched), company).await
    }

    async fn rows(&mut self, query: Sql) -> Result<Vec<Row>> {
        self.link.rows(query).await
    }

    /// The JSON in each row's first column.
    async fn documents<T: DeserializeOwned>(&mut self, query: Sql) -> Result<Vec<T>> {
        let parse = |row: Row| serde_json::from_str(row.text(0)?).context("a stored record is damaged");
        self.rows(query).await?.into_iter().map(parse).collect()
    }

    async fn document<T: DeserializeOwned>(&mut self, query: Sql) -> Result<Option<T>> {
        Ok(self.documents(query).await?.pop())
    }

    /// From rows of an id and what was sealed for `<kind> <id>`.
    async fn unsealed<T: DeserializeOwned>(&mut self, kind: &str, query: Sql) -> Result<Vec<T>> {
        let rows = self.rows(query).await?;
        let open = |row: Row| self.store.key.open(&format!("{kind} {}", row.text(0)?), row.text(1)?);
        rows.into_iter().map(open).collect()
    }

    fn sealed(&self, kind: &str, id: &str, value: &impl Serialize) -> Result<String> {
        self.store.key.seal(&format!("{kind} {id}"), value)
    }

    async fn text(&mut self, query: Sql) -> Result<Option<String>> {
        self.rows(query).await?.first().map(|row| Ok(row.text(0)?.to_owned())).transpose()
    }

    /// Each row's first column.
    async fn parsed<T>(&mut self, query: Sql) -> Result<Vec<T>>
    where
        T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static>,
    {
        self.rows(query).await?.iter().map(|row| Ok(row.text(0)?.parse()?)).collect()
    }

    async fn count(&mut self, query: Sql) -> Result<u32> {
        Ok(self.rows(query).await?.first().context("a count returned no row")?.number(0)?.try_into()?)
    }

    /// Returns how many rows it touched.
    async fn execute(&mut self, query: Sql) -> Result<u64> {
        self.link.execute(query).await
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}
