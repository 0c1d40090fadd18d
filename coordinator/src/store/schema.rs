//! The store's version, and the steps from each to the next.

use anyhow::{Context, Result, ensure};

use super::link::Backend;
use super::sql::query;

/// Only ever appended to. A store's version is how many of these it has been through.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_initial.sql"),
    include_str!("../../migrations/0002_backlog.sql"),
    include_str!("../../migrations/0003_instances.sql"),
    include_str!("../../migrations/0004_talos.sql"),
    include_str!("../../migrations/0005_access.sql"),
    include_str!("../../migrations/0006_coordinators.sql"),
];

/// Any number will do, as long as every coordinator uses it.
const TAKE_TURNS: &str = "SELECT 1 FROM pg_advisory_xact_lock(7543)";

/// `migrations` are the first so many of [`MIGRATIONS`].
pub(super) async fn migrate(backend: &Backend, migrations: &[&'static str]) -> Result<()> {
    let mut link = backend.write().await?;
    if link.is_postgres() {
        link.script(TAKE_TURNS).await?;
    }
    let create = "CREATE TABLE IF NOT EXISTS muster_schema (version BIGINT PRIMARY KEY)";
    link.script(create).await.context("cannot create tables")?;
    let latest = link.rows(query("SELECT version FROM muster_schema ORDER BY version DESC LIMIT 1")).await?;
    let found = latest.first().map_or(Ok(0), |row| row.number(0))?;
    ensure!(
        found <= migrations.len() as i64,
        "the database has version {found}, from a later muster; this one reads up to {} and has changed nothing",
        migrations.len()
    );
    for (version, migration) in (1i64..).zip(migrations).filter(|(version, _)| *version > found) {
        let step = link.script(migration).await;
        step.with_context(|| format!("cannot bring the database to version {version}"))?;
        link.execute(query("INSERT INTO muster_schema VALUES ($1)").bind(version)).await?;
    }
    link.commit_unnoted().await
}
