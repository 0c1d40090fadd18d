//! A connection to either database.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use sqlx::pool::PoolConnection;
use sqlx::{Postgres as Pg, Transaction};
use tokio::task::coop::consume_budget;

use super::Database;
use super::journal::{Committing, Journal};
use super::postgres::{self, Postgres};
use super::sql::{Row, Sql};
use super::sqlite::{self, Sqlite};

/// A coordinator that hangs must not keep a cluster locked.
const BEGIN_WRITING: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'";
const UNREACHABLE: &str = "cannot reach the database";
const CANNOT_WRITE: &str = "cannot write to the database";

pub enum Backend {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

impl Backend {
    /// Makes no table.
    pub async fn open(database: &Database) -> Result<Self> {
        Ok(match database {
            Database::Sqlite(path) => {
                Self::Sqlite(Sqlite::open(path).with_context(|| format!("cannot open {}", path.display()))?)
            }
            Database::Postgres(url) => Self::Postgres(Postgres::open(url).await?),
        })
    }

    pub async fn read(&self) -> Result<Link> {
        Ok(match self {
            Self::Sqlite(sqlite) => Link::SqliteReading(sqlite.read().context(UNREACHABLE)?),
            Self::Postgres(pools) => {
                Link::PostgresReading(pools.readers.acquire().await.context(UNREACHABLE)?)
            }
        })
    }

    pub async fn write(&self) -> Result<Link> {
        Ok(match self {
            Self::Sqlite(sqlite) => Link::SqliteWriting(sqlite.write().await.context(UNREACHABLE)?),
            Self::Postgres(pools) => {
                Link::PostgresWriting(pools.writers.begin_with(BEGIN_WRITING).await.context(UNREACHABLE)?)
            }
        })
    }

    /// For reads that all see the store as it was at the first of them. Writers go on meanwhile.
    pub async fn freeze(&self) -> Result<Link> {
        Ok(match self {
            Self::Sqlite(sqlite) => {
                let reading = sqlite.read().context(UNREACHABLE)?;
                sqlite::run(reading.connection(), "BEGIN")?;
                Link::SqliteReading(reading)
            }
            Self::Postgres(pools) => {
                let begun = pools.readers.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await;
                Link::PostgresWriting(begun.context(UNREACHABLE)?)
            }
        })
    }
}

pub enum Link {
    SqliteReading(sqlite::Reading),
    SqliteWriting(sqlite::Writing),
    PostgresReading(PoolConnection<Pg>),
    PostgresWriting(Transaction<'static, Pg>),
}

/// Whether other writers may see a write before it is durable, and so share its wait for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Company {
    Alone,
    WithOthers,
}

impl Link {
    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::PostgresReading(_) | Self::PostgresWriting(_))
    }

    pub fn is_reading(&self) -> bool {
        matches!(self, Self::SqliteReading(_) | Self::PostgresReading(_))
    }

    pub async fn rows(&mut self, sql: Sql) -> Result<Vec<Row>> {
        // SQLite never waits, so a long run of statements would hold up other tasks.
        consume_budget().await;
        let rows = match self {
            Self::SqliteReading(reading) => sqlite::rows(reading.connection(), &sql),
            Self::SqliteWriting(writing) => sqlite::rows(writing.connection()?, &sql),
            // Boxed, since every held request would otherwise carry room for it.
            Self::PostgresReading(connection) => Box::pin(postgres::rows(&mut **connection, sql)).await,
            Self::PostgresWriting(transaction) => Box::pin(postgres::rows(&mut **transaction, sql)).await,
        };
        rows.context("cannot read from the database")
    }

    /// Returns how many rows it touched.
    pub async fn execute(&mut self, sql: Sql) -> Result<u64> {
        consume_budget().await;
        let touched = match self {
            Self::SqliteWriting(writing) => sqlite::execute(writing.connection()?, &sql),
            Self::PostgresWriting(transaction) => Box::pin(postgres::execute(&mut **transaction, sql)).await,
            _ => bail!("a reading session cannot write"),
        };
        touched.context(CANNOT_WRITE)
    }

    /// Several statements, with no values.
    pub async fn script(&mut self, text: &'static str) -> Result<()> {
        match self {
            Self::SqliteWriting(writing) => writing.connection()?.execute_batch(text)?,
            Self::PostgresWriting(transaction) => {
                sqlx::raw_sql(text).execute(&mut **transaction).await?;
            }
            _ => bail!("a reading session cannot write"),
        }
        Ok(())
    }

    /// For a database that no coordinator serves from yet.
    pub async fn commit_unnoted(self) -> Result<()> {
        self.commit(Arc::new(Journal::default()).announce(Default::default()), Company::Alone).await
    }

    /// `committing` lives until the database has answered, even if the caller is dropped.
    pub async fn commit(self, committing: Committing, company: Company) -> Result<()> {
        let outcome = match (self, company) {
            (Self::SqliteWriting(writing), Company::Alone) => writing.commit(committing).await,
            (Self::SqliteWriting(writing), Company::WithOthers) => {
                writing.commit_with_others(committing).await
            }
            (Self::PostgresWriting(transaction), _) => {
                let commit = tokio::spawn(async move {
                    let outcome = transaction.commit().await;
                    drop(committing);
                    outcome
                });
                commit.await?.map_err(Into::into)
            }
            _ => bail!("a reading session has nothing to commit"),
        };
        outcome.context(CANNOT_WRITE)
    }
}
