//! PostgreSQL, which several coordinators can share.

use anyhow::{Context, Result};
use muster_common::secret::Secret;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgExecutor, PgPool, Row as _};

use super::sql::{Cell, Row, Sql};

const CONNECTIONS_PER_POOL: u32 = 8;
/// A coordinator whose machine has vanished must not keep a cluster locked until TCP gives up by itself.
const SETTINGS: &str = "SET client_min_messages = warning; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; \
    SET tcp_keepalives_count = 3; SET tcp_user_timeout = 11000";

pub struct Postgres {
    /// Apart from the writers, who may all be waiting for one cluster.
    pub readers: PgPool,
    pub writers: PgPool,
}

pub fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    let pool = PgPoolOptions::new().max_connections(connections).after_connect(|connection, _| {
        Box::pin(async move { sqlx::raw_sql(SETTINGS).execute(connection).await.map(drop) })
    });
    pool.connect_lazy_with(options)
}

impl Postgres {
    pub async fn open(url: &Secret) -> Result<Self> {
        let options: PgConnectOptions = url.expose().parse().context("the PostgreSQL URL is not valid")?;
        // A pool would retry until it times out, and then hide the cause.
        let probe = PgConnection::connect_with(&options).await.context("cannot connect to PostgreSQL")?;
        let _ = probe.close().await;
        let pool = || pool(options.clone(), CONNECTIONS_PER_POOL);
        Ok(Self { readers: pool(), writers: pool() })
    }
}

fn prepare(sql: Sql) -> Query<'static, sqlx::Postgres, PgArguments> {
    sql.values.into_iter().fold(sqlx::query(AssertSqlSafe(sql.text)), |query, value| match value {
        Cell::Number(number) => query.bind(number),
        Cell::Text(text) => query.bind(text),
    })
}

fn cells(row: &PgRow) -> Result<Row> {
    let cell = |column: usize| match row.try_get::<Option<String>, _>(column) {
        Ok(text) => Ok(text.map(Cell::Text)),
        Err(_) => Ok(row.try_get::<Option<i64>, _>(column)?.map(Cell::Number)),
    };
    Ok(Row((0..row.len()).map(cell).collect::<Result<_>>()?))
}

pub async fn rows(connection: impl PgExecutor<'_>, sql: Sql) -> Result<Vec<Row>> {
    prepare(sql).fetch_all(connection).await?.iter().map(cells).collect()
}

pub async fn execute(connection: impl PgExecutor<'_>, sql: Sql) -> Result<u64> {
    Ok(prepare(sql).execute(connection).await?.rows_affected())
}
