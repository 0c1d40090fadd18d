//! Every table at one instant, in a form that SQLite and PostgreSQL share.
//!
//! Tables and columns are asked of the database, so a new migration needs no change here.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use muster_common::secret::Secret;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, query};

use crate::store::schema::MIGRATIONS;
use crate::store::{Database, Link, LockedStore, Session, Store};

const VERSIONS: &str = "muster_schema";
/// Keeps a statement's parameters within what both databases allow.
const ROWS_PER_INSERT: usize = 200;

/// Sealed values stay sealed in it.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// How many migrations the store had been through.
    schema: usize,
    /// Each after those that it refers to.
    tables: Vec<Table>,
}

#[derive(Serialize, Deserialize)]
struct Table {
    name: String,
    columns: Vec<String>,
    rows: Vec<Vec<Option<Cell>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Number(i64),
    Text(String),
}

/// The queries that describe a database. The last two take a table's name.
struct Catalog {
    tables: &'static str,
    columns: &'static str,
    references: &'static str,
}

const SQLITE: Catalog = Catalog {
    tables: "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%' ORDER BY name",
    columns: "SELECT name FROM pragma_table_info($1) ORDER BY cid",
    references: "SELECT \"table\" FROM pragma_foreign_key_list($1)",
};

const POSTGRES: Catalog = Catalog {
    tables: "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1",
    columns: "SELECT column_name::text FROM information_schema.columns \
              WHERE table_schema = current_schema() AND table_name::text = $1 ORDER BY ordinal_position",
    references: "SELECT relname::text FROM pg_constraint JOIN pg_class ON pg_class.oid = confrelid \
                 WHERE conrelid = quote_ident($1)::regclass",
};

fn is_postgres(connection: &AnyConnection) -> bool {
    connection.backend_name() == "PostgreSQL"
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

fn names(rows: Vec<AnyRow>) -> Result<Vec<String>> {
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

impl Store {
    /// For reads that all see the store as it was at the first of them. Writers go on meanwhile.
    pub async fn freeze(&self) -> Result<Session<'_>> {
        let postgres = is_postgres(&*self.pools.readers.acquire().await?);
        let begin = if postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        let transaction = self.pools.readers.begin_with(begin).await.context("cannot reach the database")?;
        Ok(Session::new(self, Link::Writing(transaction)))
    }

    pub fn master_key_text(&self) -> &Secret {
        self.key.text()
    }
}

impl Session<'_> {
    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        let postgres = match &self.link {
            Link::Reading(connection) => is_postgres(connection),
            Link::Writing(transaction) => is_postgres(transaction),
        };
        let catalog = if postgres { POSTGRES } else { SQLITE };
        let mut left = Vec::new();
        for name in names(self.rows(query(catalog.tables)).await?)? {
            if name != VERSIONS {
                let parents = names(self.rows(query(catalog.references).bind(name.as_str())).await?)?;
                left.push((name, parents));
            }
        }
        let mut tables: Vec<Table> = Vec::new();
        while !left.is_empty() {
            let is_taken = |parent: &String| tables.iter().any(|table| table.name == *parent);
            let next = left.iter().position(|(_, parents)| parents.iter().all(is_taken));
            let (name, _) =
                left.remove(next.context("the database's tables refer to each other in a circle")?);
            let columns = names(self.rows(query(catalog.columns).bind(name.as_str())).await?)?;
            let select = format!("SELECT {} FROM {}", quoted_list(&columns), quoted(&name));
            let rows = self.rows(query(AssertSqlSafe(select))).await?;
            let rows = rows.iter().map(cells).collect::<Result<_>>();
            let rows = rows.with_context(|| format!("cannot copy the table {name}"))?;
            tables.push(Table { name, columns, rows });
        }
        let schema = self.count(query("SELECT max(version) FROM muster_schema")).await?;
        Ok(Snapshot { schema: schema as usize, tables })
    }
}

fn cells(row: &AnyRow) -> Result<Vec<Option<Cell>>> {
    let cell = |column| match row.try_get::<Option<i64>, _>(column) {
        Ok(number) => Ok(number.map(Cell::Number)),
        Err(_) => Ok(row.try_get::<Option<String>, _>(column)?.map(Cell::Text)),
    };
    (0..row.len()).map(cell).collect()
}

impl Snapshot {
    /// Makes a new SQLite file of the snapshot's own schema, and then migrates it like any other store.
    pub async fn migrate_in(&self, path: &Path) -> Result<LockedStore> {
        ensure!(
            self.schema <= MIGRATIONS.len(),
            "the backup's database has version {}, from a later muster; this one reads up to {}",
            self.schema,
            MIGRATIONS.len()
        );
        sqlx::any::install_default_drivers();
        let mut transaction = LockedStore::sqlite(path).await?.writers.begin().await?;
        query("CREATE TABLE muster_schema (version BIGINT PRIMARY KEY)").execute(&mut *transaction).await?;
        for (version, migration) in (1i64..).zip(&MIGRATIONS[..self.schema]) {
            sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
            query("INSERT INTO muster_schema VALUES ($1)").bind(version).execute(&mut *transaction).await?;
        }
        self.insert(&mut transaction).await?;
        transaction.commit().await?;
        LockedStore::open(&Database::Sqlite(path.to_owned())).await
    }

    /// All or nothing. The snapshot has this release's schema, and the database no rows.
    pub async fn load_into(&self, database: &Database) -> Result<()> {
        let store = LockedStore::open(database).await?;
        let mut transaction = store.writers.begin_with(store.begin).await?;
        self.insert(&mut transaction).await?;
        transaction.commit().await?;
        store.readers.close().await;
        store.writers.close().await;
        Ok(())
    }

    async fn insert(&self, connection: &mut AnyConnection) -> Result<()> {
        for table in &self.tables {
            for rows in table.rows.chunks(ROWS_PER_INSERT) {
                let mut bound = 0;
                // PostgreSQL would want to know the type of a NULL that is bound.
                let mut place = |cell: &Option<Cell>| {
                    bound += usize::from(cell.is_some());
                    if cell.is_some() { format!("${bound}") } else { "NULL".to_owned() }
                };
                let values: Vec<_> = rows
                    .iter()
                    .map(|row| row.iter().map(&mut place).collect::<Vec<_>>().join(", "))
                    .collect();
                let (name, columns) = (quoted(&table.name), quoted_list(&table.columns));
                let insert = format!("INSERT INTO {name} ({columns}) VALUES ({})", values.join("), ("));
                let mut insert = query(AssertSqlSafe(insert));
                for cell in rows.iter().flatten().flatten() {
                    insert = match cell {
                        Cell::Number(number) => insert.bind(*number),
                        Cell::Text(text) => insert.bind(text.as_str()),
                    };
                }
                let inserted = insert.execute(&mut *connection).await;
                inserted.with_context(|| format!("cannot fill the table {}", table.name))?;
            }
        }
        Ok(())
    }
}

/// What is in a database that a backup is to be restored into.
#[derive(Debug, PartialEq, Eq)]
pub enum Tenant {
    Nobody,
    Coordinator { epoch: u64 },
    Other,
}

impl Tenant {
    /// Makes no file and no table.
    pub async fn of(database: &Database) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (mut connection, catalog) = match database {
            Database::Sqlite(path) if !path.exists() => return Ok(Self::Nobody),
            Database::Sqlite(path) => {
                let store = LockedStore::sqlite(path).await;
                let store = store.with_context(|| format!("cannot open {}", path.display()))?;
                (store.readers.acquire().await?.detach(), SQLITE)
            }
            Database::Postgres(url) => (
                AnyConnection::connect(url.expose()).await.context("cannot connect to PostgreSQL")?,
                POSTGRES,
            ),
        };
        let tables = names(query(catalog.tables).fetch_all(&mut connection).await?)?;
        for table in tables.iter().filter(|table| *table != VERSIONS) {
            let any = query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", quoted(table))));
            if any.fetch_optional(&mut connection).await?.is_some() {
                let epoch =
                    query("SELECT value FROM settings WHERE name = 'epoch'").fetch_one(&mut connection);
                let epoch = epoch.await.ok().and_then(|row| row.try_get::<String, _>(0).ok()?.parse().ok());
                return Ok(epoch.map_or(Self::Other, |epoch| Self::Coordinator { epoch }));
            }
        }
        Ok(Self::Nobody)
    }
}
