//! Every table at one instant, in a form that SQLite and PostgreSQL share.
//!
//! Tables and columns are asked of the database, so a new migration needs no change here.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::store::link::{Backend, Link};
use crate::store::schema::{self, MIGRATIONS};
use crate::store::sql::{Cell, Row, query};
use crate::store::{Database, LockedStore, Session, Store};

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
    rows: Vec<Row>,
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

fn catalog(link: &Link) -> Catalog {
    if link.is_postgres() { POSTGRES } else { SQLITE }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

fn names(rows: Vec<Row>) -> Result<Vec<String>> {
    rows.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
}

impl Store {
    /// For reads that all see the store as it was at the first of them. Writers go on meanwhile.
    pub async fn freeze(&self) -> Result<Session<'_>> {
        Ok(Session::new(self, self.backend.freeze().await?))
    }
}

impl Session<'_> {
    pub async fn snapshot(&mut self) -> Result<Snapshot> {
        let catalog = catalog(&self.link);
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
            let rows = self.rows(query(select)).await;
            let rows = rows.with_context(|| format!("cannot copy the table {name}"))?;
            tables.push(Table { name, columns, rows });
        }
        let schema = self.count(query("SELECT max(version) FROM muster_schema")).await?;
        Ok(Snapshot { schema: schema as usize, tables })
    }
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
        let backend = Backend::open(&Database::Sqlite(path.to_owned())).await?;
        schema::migrate(&backend, &MIGRATIONS[..self.schema]).await?;
        self.insert(&backend).await?;
        schema::migrate(&backend, MIGRATIONS).await?;
        Ok(LockedStore(backend))
    }

    /// All or nothing. The snapshot has this release's schema, and the database no rows.
    pub async fn load_into(&self, database: &Database) -> Result<()> {
        self.insert(&LockedStore::open(database).await?.0).await
    }

    /// Whether both hold the same rows, in whatever order.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.schema == other.schema && self.sorted() == other.sorted()
    }

    fn sorted(&self) -> BTreeSet<(&str, &Row)> {
        self.tables.iter().flat_map(|table| table.rows.iter().map(|row| (table.name.as_str(), row))).collect()
    }

    pub fn row_count(&self) -> usize {
        self.tables.iter().map(|table| table.rows.len()).sum()
    }

    async fn insert(&self, backend: &Backend) -> Result<()> {
        let mut link = backend.write().await?;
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
                    .map(|row| row.0.iter().map(&mut place).collect::<Vec<_>>().join(", "))
                    .collect();
                let (name, columns) = (quoted(&table.name), quoted_list(&table.columns));
                let insert = format!("INSERT INTO {name} ({columns}) VALUES ({})", values.join("), ("));
                let mut insert = query(insert);
                insert.values.extend(rows.iter().flat_map(|row| &row.0).flatten().cloned());
                let inserted = link.execute(insert).await;
                inserted.with_context(|| format!("cannot fill the table {}", table.name))?;
            }
        }
        link.commit_unnoted().await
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
        if matches!(database, Database::Sqlite(path) if !path.exists()) {
            return Ok(Self::Nobody);
        }
        let backend = Backend::open(database).await?;
        let mut link = backend.read().await?;
        let tables = query(catalog(&link).tables);
        for table in names(link.rows(tables).await?)?.iter().filter(|table| *table != VERSIONS) {
            let any = query(format!("SELECT 'any' FROM {} LIMIT 1", quoted(table)));
            if !link.rows(any).await?.is_empty() {
                let epoch = link.rows(query("SELECT value FROM settings WHERE name = 'epoch'")).await;
                let epoch = epoch.ok().and_then(|rows| rows.first()?.text(0).ok()?.parse().ok());
                return Ok(epoch.map_or(Self::Other, |epoch| Self::Coordinator { epoch }));
            }
        }
        Ok(Self::Nobody)
    }
}
