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
mod nodes;
mod readiness;
mod schema;
mod seal;
mod settings;
mod spec_texts;
mod talos;
mod tasks;
mod tokens;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
pub use clusters::{Cluster, Definition};
pub use events::{Event, EventKind, acting_as};
pub use journal::Journal;
use muster_common::ids::ClusterId;
use muster_common::secret::Secret;
pub use nodes::{Admission, NODES_AT_ONCE, Node};
pub use readiness::{ClusterGroup, ReadyCluster};
pub use seal::MasterKey;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyPoolOptions, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AnyPool, Row, Transaction};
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
pub struct LockedStore {
    readers: AnyPool,
    writers: AnyPool,
    begin: &'static str,
}

impl LockedStore {
    pub async fn open(database: &Database) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let store = match database {
            Database::Sqlite(path) => {
                Self::sqlite(path).await.with_context(|| format!("cannot open {}", path.display()))?
            }
            Database::Postgres(url) => {
                let pool = AnyPoolOptions::new().max_connections(16).connect_lazy(url.expose());
                let pool = pool.context("the PostgreSQL URL is not valid")?;
                // The pool would retry until it times out, and then hide the cause.
                <AnyConnection as sqlx::Connection>::connect(url.expose())
                    .await
                    .context("cannot connect to PostgreSQL")?;
                Self { readers: pool.clone(), writers: pool, begin: "BEGIN" }
            }
        };
        schema::migrate(&store, matches!(database, Database::Postgres(_))).await?;
        Ok(store)
    }

    async fn sqlite(path: &std::path::Path) -> Result<Self> {
        if !path.exists() {
            crate::files::write_private(path, [])?;
        }
        let escaped: String = std::path::absolute(path)?
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(|byte| match byte {
                b'/' => "/".to_owned(),
                _ => format!("%{byte:02x}"),
            })
            .collect();
        let pool = |connections| {
            let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
            options.after_connect(|connection, _| {
                let pragmas =
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";
                Box::pin(async move { sqlx::raw_sql(pragmas).execute(connection).await.map(drop) })
            })
        };
        let url = format!("sqlite://{escaped}");
        let mut probe = <AnyConnection as sqlx::Connection>::connect(&url).await?;
        sqlx::raw_sql("SELECT count(*) FROM sqlite_master").execute(&mut probe).await?;
        // One writer: callers then queue here, instead of sleeping in SQLite's busy handler.
        let writers = pool(1).connect(&url).await?;
        Ok(Self { readers: pool(4).connect(&url).await?, writers, begin: "BEGIN IMMEDIATE" })
    }

    /// Whether anything has been sealed, so that a new master key would be the wrong one.
    pub async fn holds_secrets(&self) -> Result<bool> {
        let query = sqlx::query("SELECT name FROM settings WHERE name = $1").bind(settings::AUTHORITY);
        Ok(query.fetch_optional(&self.readers).await?.is_some())
    }

    pub fn unlock(self, key: MasterKey) -> Store {
        Store { pools: self, key, definitions: Mutex::default(), journal: Arc::default() }
    }
}

pub struct Store {
    pools: LockedStore,
    key: MasterKey,
    /// Decrypted definitions, each with the revision that wrote it.
    definitions: Mutex<HashMap<ClusterId, (u64, Arc<Definition>)>>,
    journal: Arc<Journal>,
}

impl Store {
    /// For reads. A task holds one session at a time, since connections are few.
    pub async fn read(&self) -> Result<Session<'_>> {
        let connection = self.pools.readers.acquire().await.context("cannot reach the database")?;
        Ok(Session::new(self, Link::Reading(connection)))
    }

    /// Starts a transaction, which is undone unless it is committed.
    pub async fn write(&self) -> Result<Session<'_>> {
        let transaction =
            self.pools.writers.begin_with(self.pools.begin).await.context("cannot reach the database")?;
        Ok(Session::new(self, Link::Writing(transaction)))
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
}

impl<'a> Session<'a> {
    fn new(store: &'a Store, link: Link) -> Self {
        Self { store, link, touched: HashMap::new() }
    }
}

enum Link {
    Reading(PoolConnection<Any>),
    Writing(Transaction<'static, Any>),
}

type Sql<'q> = Query<'q, Any, AnyArguments>;

impl Session<'_> {
    pub async fn commit(self) -> Result<()> {
        let Link::Writing(transaction) = self.link else { bail!("a reading session has nothing to commit") };
        let committing = self.store.journal.announce(self.touched);
        // In a task of its own: if the caller is dropped, the journal must still learn when the commit ends.
        let commit = tokio::spawn(async move {
            let outcome = transaction.commit().await;
            drop(committing);
            outcome
        });
        commit.await?.context("cannot write to the database")
    }

    async fn rows(&mut self, query: Sql<'_>) -> Result<Vec<AnyRow>> {
        let connection: &mut AnyConnection = match &mut self.link {
            Link::Reading(connection) => connection,
            Link::Writing(transaction) => transaction,
        };
        query.fetch_all(connection).await.context("cannot read from the database")
    }

    /// The JSON in each row's first column.
    async fn documents<T: DeserializeOwned>(&mut self, query: Sql<'_>) -> Result<Vec<T>> {
        let parse = |row: &AnyRow| {
            serde_json::from_str(&row.try_get::<String, _>(0)?).context("a stored record is damaged")
        };
        self.rows(query).await?.iter().map(parse).collect()
    }

    async fn document<T: DeserializeOwned>(&mut self, query: Sql<'_>) -> Result<Option<T>> {
        Ok(self.documents(query).await?.pop())
    }

    /// From rows of an id and what was sealed for `<kind> <id>`.
    async fn unsealed<T: DeserializeOwned>(&mut self, kind: &str, query: Sql<'_>) -> Result<Vec<T>> {
        let rows = self.rows(query).await?;
        let open = |row: &AnyRow| {
            self.store
                .key
                .open(&format!("{kind} {}", row.try_get::<String, _>(0)?), &row.try_get::<String, _>(1)?)
        };
        rows.iter().map(open).collect()
    }

    fn sealed(&self, kind: &str, id: &str, value: &impl Serialize) -> Result<String> {
        self.store.key.seal(&format!("{kind} {id}"), value)
    }

    async fn text(&mut self, query: Sql<'_>) -> Result<Option<String>> {
        Ok(self.rows(query).await?.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn count(&mut self, query: Sql<'_>) -> Result<u32> {
        let rows = self.rows(query).await?;
        Ok(rows.first().context("a count returned no row")?.try_get::<i64, _>(0)?.try_into()?)
    }

    /// Returns how many rows it touched.
    async fn execute(&mut self, query: Sql<'_>) -> Result<u64> {
        let Link::Writing(transaction) = &mut self.link else { bail!("a reading session cannot write") };
        Ok(query.execute(&mut **transaction).await.context("cannot write to the database")?.rows_affected())
    }
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?)
}
