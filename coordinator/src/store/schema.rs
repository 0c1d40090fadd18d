//! The store's version, and the steps from each to the next.

use anyhow::{Context, Result, ensure};
use sqlx::Row;

use super::LockedStore;

/// Only ever appended to. A store's version is how many of these it has been through.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_backlog.sql"),
    include_str!("../../migrations/0003_instances.sql"),
    include_str!("../../migrations/0004_talos.sql"),
    include_str!("../../migrations/0005_access.sql"),
];

/// Any number will do, as long as every coordinator uses it.
const TAKE_TURNS: &str = "SELECT 1 FROM pg_advisory_xact_lock(7543)";

pub(super) async fn migrate(store: &LockedStore, postgres: bool) -> Result<()> {
    let mut transaction = store.writers.begin_with(store.begin).await?;
    if postgres {
        sqlx::raw_sql(TAKE_TURNS).execute(&mut *transaction).await?;
    }
    let create = "CREATE TABLE IF NOT EXISTS muster_schema (version BIGINT PRIMARY KEY)";
    sqlx::raw_sql(create).execute(&mut *transaction).await.context("cannot create tables")?;
    let latest = sqlx::query("SELECT version FROM muster_schema ORDER BY version DESC LIMIT 1");
    let found: i64 = latest.fetch_optional(&mut *transaction).await?.map_or(Ok(0), |row| row.try_get(0))?;
    ensure!(
        found <= MIGRATIONS.len() as i64,
        "the database has version {found}, from a later muster; this one reads up to {} and has changed nothing",
        MIGRATIONS.len()
    );
    for (version, migration) in (1i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        let step = sqlx::raw_sql(*migration).execute(&mut *transaction).await;
        step.with_context(|| format!("cannot bring the database to version {version}"))?;
        sqlx::query("INSERT INTO muster_schema VALUES ($1)").bind(version).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}
