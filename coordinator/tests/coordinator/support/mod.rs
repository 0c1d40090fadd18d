pub mod agent;
pub mod coordinator;
pub mod mirror;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use coordinator::Coordinator;
pub use mirror::Mirror;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// How long anything may take before a test gives up on it.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const K0S: &str = "v1.34.3+k0s.0";
pub const POOLS: &str =
    "pools:\n  control: {role: controller+worker, count: 1}\n  workers: {role: worker, count: 2}\n";

/// A k0s cluster named demo.
pub fn spec(rest: &str) -> String {
    format!("apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: k0s\nversion: {K0S}\n{rest}\n")
}

/// The tests of what SQLite cannot do run only in the pass that has it.
pub fn has_postgres() -> bool {
    std::env::var_os("MUSTER_TEST_POSTGRES").is_some()
}

/// The URL of a new, empty database, if the tests are to run on PostgreSQL.
pub async fn postgres() -> Option<String> {
    let server = std::env::var("MUSTER_TEST_POSTGRES").ok()?;
    let name = format!("test_{}", muster_common::random_text(12));
    let mut connection = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut connection).await.unwrap();
    Some(format!("{server}/{name}"))
}

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// At any depth.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
