//! SQLite, called on the caller's own thread: a lookup takes less time than waking another thread would.
//!
//! There is one writer. Each write is a savepoint, so that several can share a transaction, and with it the
//! wait for the disk.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, OpenFlags};
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio::task::spawn_blocking;

use super::journal::Committing;
use super::sql::{Cell, Row, Sql};

const IDLE_READERS: usize = 4;
const STATEMENTS_KEPT: usize = 96;

pub struct Sqlite {
    path: PathBuf,
    idle: Arc<Mutex<Vec<Connection>>>,
    writer: Arc<tokio::sync::Mutex<Writer>>,
}

fn connect(path: &Path) -> Result<Connection> {
    // Without the flag for URIs, so that a path means only itself.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.set_prepared_statement_cache_capacity(STATEMENTS_KEPT);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY",
    )?;
    Ok(connection)
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            crate::files::write_private(path, [])?;
        }
        let path = std::path::absolute(path)?;
        let connection = connect(&path)?;
        // Room for the indexes of 100,000 nodes.
        connection.execute_batch("PRAGMA cache_size = -16000; SELECT count(*) FROM sqlite_master")?;
        let writer = Writer { connection, riders: Vec::new() };
        Ok(Self { path, idle: Arc::default(), writer: Arc::new(writer.into()) })
    }

    pub fn read(&self) -> Result<Reading> {
        let idle = self.idle.lock().expect("no holder panics").pop();
        Ok(Reading {
            connection: Some(idle.map_or_else(|| connect(&self.path), Ok)?),
            home: self.idle.clone(),
        })
    }

    pub async fn write(&self) -> Result<Writing> {
        let writer = self.writer.clone().lock_owned().await;
        if writer.connection.is_autocommit() {
            run(&writer.connection, "BEGIN IMMEDIATE")?;
        }
        let writing = Writing(Some(writer));
        run(writing.connection()?, "SAVEPOINT change")?;
        Ok(writing)
    }

    /// Writes the file anew, with nothing of what was deleted, and empties its log.
    pub async fn compact(&self) -> Result<()> {
        let writer = self.writer.lock().await;
        Ok(writer.connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

pub struct Reading {
    connection: Option<Connection>,
    home: Arc<Mutex<Vec<Connection>>>,
}

impl Reading {
    pub fn connection(&self) -> &Connection {
        self.connection.as_ref().expect("it is only taken when dropped")
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        let mut idle = self.home.lock().expect("no holder panics");
        let room = idle.len() < IDLE_READERS;
        // Closing one that is in a transaction ends that.
        idle.extend(self.connection.take().filter(|connection| room && connection.is_autocommit()));
    }
}

struct Writer {
    connection: Connection,
    /// Writes that are in the open transaction, and wait for its end.
    riders: Vec<(Committing, oneshot::Sender<Result<()>>)>,
}

impl Writer {
    /// Blocks until the disk has it.
    fn flush(&mut self) -> Result<()> {
        let outcome = run(&self.connection, "COMMIT");
        self.end(outcome.as_ref().err());
        outcome
    }

    fn end(&mut self, failure: Option<&anyhow::Error>) {
        if !self.connection.is_autocommit() {
            let _ = run(&self.connection, "ROLLBACK");
        }
        for (committing, rider) in self.riders.drain(..) {
            drop(committing);
            let _ = rider.send(failure.map_or(Ok(()), |failure| Err(anyhow!("{failure:#}"))));
        }
    }
}

/// Undone unless it is committed.
pub struct Writing(Option<OwnedMutexGuard<Writer>>);

impl Writing {
    pub fn connection(&self) -> Result<&Connection> {
        let connection = &self.0.as_ref().expect("it is only taken at the end").connection;
        // After a full disk, for one, SQLite undoes the transaction by itself.
        ensure!(!connection.is_autocommit(), "the transaction has been undone");
        Ok(connection)
    }

    fn release(mut self) -> Result<OwnedMutexGuard<Writer>> {
        run(self.connection()?, "RELEASE change")?;
        Ok(self.0.take().expect("it is only taken at the end"))
    }

    /// No other write sees this one before it is durable.
    pub async fn commit(self, committing: Committing) -> Result<()> {
        let mut writer = self.release()?;
        let flush = move || {
            let outcome = writer.flush();
            drop(committing);
            outcome
        };
        spawn_blocking(flush).await?
    }

    /// Lets the writes that are waiting now go ahead, and is committed along with them.
    pub async fn commit_with_others(self, committing: Committing) -> Result<()> {
        let (mut writer, (rider, outcome)) = (self.release()?, oneshot::channel());
        if writer.riders.is_empty() {
            let queue = OwnedMutexGuard::mutex(&writer).clone();
            tokio::spawn(async move {
                let mut writer = queue.lock_owned().await;
                if !writer.riders.is_empty() {
                    spawn_blocking(move || writer.flush());
                }
            });
        }
        writer.riders.push((committing, rider));
        drop(writer);
        outcome.await?
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let Some(mut writer) = self.0.take() else { return };
        let undone = writer.connection.execute_batch("ROLLBACK TO change; RELEASE change");
        if undone.is_err() || writer.riders.is_empty() {
            writer.end(Some(&anyhow!("another write in the same transaction failed")));
        }
    }
}

pub fn run(connection: &Connection, statement: &str) -> Result<()> {
    Ok(connection.prepare_cached(statement)?.execute([]).map(drop)?)
}

fn prepare<'c>(connection: &'c Connection, sql: &Sql) -> Result<CachedStatement<'c>> {
    // To SQLite `$2` is a name, and `?2` the second value.
    let mut statement = connection.prepare_cached(&sql.text.replace('$', "?"))?;
    for (place, value) in (1..).zip(&sql.values) {
        match value {
            Cell::Number(number) => statement.raw_bind_parameter::<usize, _>(place, number)?,
            Cell::Text(text) => statement.raw_bind_parameter::<usize, _>(place, text)?,
        }
    }
    Ok(statement)
}

pub fn rows(connection: &Connection, sql: &Sql) -> Result<Vec<Row>> {
    let mut statement = prepare(connection, sql)?;
    let (width, mut rows) = (statement.column_count(), Vec::new());
    let mut found = statement.raw_query();
    while let Some(row) = found.next()? {
        let cell = |column: usize| match row.get_ref(column)? {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(number) => Ok(Some(Cell::Number(number))),
            ValueRef::Text(text) => Ok(Some(str::from_utf8(text).context("a text is not UTF-8")?.into())),
            _ => bail!("column {column} holds neither text nor a whole number"),
        };
        rows.push(Row((0..width).map(cell).collect::<Result<_>>()?));
    }
    Ok(rows)
}

pub fn execute(connection: &Connection, sql: &Sql) -> Result<u64> {
    Ok(prepare(connection, sql)?.raw_execute()? as u64)
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::store::Journal;
    use crate::store::sql::query;

    /// Each write adds a row of `size` bytes, and the third is dropped. Says which were acknowledged and stored.
    async fn write_together(sizes: [usize; 5]) -> (Vec<i64>, Vec<i64>) {
        let folder = tempfile::tempdir().unwrap();
        let (sqlite, journal) =
            (Sqlite::open(&folder.path().join("db")).unwrap(), Arc::new(Journal::default()));
        let first = sqlite.write().await.unwrap();
        let setup = "CREATE TABLE t (n BIGINT, pad TEXT); PRAGMA max_page_count = 20";
        first.connection().unwrap().execute_batch(setup).unwrap();
        first.commit(journal.announce(Default::default())).await.unwrap();
        let stored = || {
            let found = rows(sqlite.read().unwrap().connection(), &query("SELECT n FROM t ORDER BY n"));
            found.unwrap().iter().map(|row| row.number(0).unwrap()).collect::<Vec<_>>()
        };
        let write = async |(number, size): (i64, usize)| {
            let writing = sqlite.write().await.unwrap();
            let insert = query("INSERT INTO t (pad, n) VALUES ($2, $1)").bind(number).bind("x".repeat(size));
            execute(writing.connection().unwrap(), &insert).ok().filter(|_| number != 3)?;
            writing.commit_with_others(journal.announce(Default::default())).await.ok()?;
            assert!(stored().contains(&number), "{number} was acknowledged before it was stored");
            Some(number)
        };
        let acknowledged = join_all((1..).zip(sizes).map(write)).await;
        (acknowledged.into_iter().flatten().collect(), stored())
    }

    #[tokio::test]
    async fn a_write_that_is_dropped_takes_no_other_with_it() {
        assert_eq!(write_together([1; 5]).await, (vec![1, 2, 4, 5], vec![1, 2, 4, 5]));
    }

    #[tokio::test]
    async fn on_a_full_disk_exactly_what_was_acknowledged_is_stored() {
        let (acknowledged, stored) = write_together([1, 1, 1, 1 << 20, 1]).await;
        assert_eq!(acknowledged, stored);
        assert!(stored.contains(&5) && !stored.contains(&4), "{stored:?}");
    }
}
