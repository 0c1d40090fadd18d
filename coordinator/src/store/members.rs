//! The coordinators that share a PostgreSQL. Its clock and its list of connections say which are alive.

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;

use super::link::Backend;
use super::notices::{self, CHANNEL, Notice};
use super::sql::query;
use super::{Store, json, postgres};

/// One run of one coordinator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CoordinatorId(String);

impl CoordinatorId {
    pub(super) fn random() -> Self {
        Self(muster_common::random_text(12))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: CoordinatorId,
    /// Where the others reach it.
    pub url: CoordinatorUrl,
    /// Of the token in its data folder.
    pub admin: Sha256,
}

/// A killed one has no connection left. One that hangs, or whose machine is gone, stops marking its row.
const ATTEND: &str = "WITH clock AS (SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now), \
    gone AS (DELETE FROM coordinators USING clock WHERE seen_at_millis < now - 60000 AND id <> $1), \
    own AS (INSERT INTO coordinators SELECT $1, pg_backend_pid(), now, now, $2 FROM clock ON CONFLICT (id) \
        DO UPDATE SET backend = excluded.backend, seen_at_millis = excluded.seen_at_millis \
        RETURNING id, joined_at_millis, document) \
    SELECT document FROM (SELECT * FROM own UNION ALL SELECT id, joined_at_millis, document FROM coordinators, clock \
        WHERE id <> $1 AND seen_at_millis > now - 10000 AND backend IN (SELECT pid FROM pg_stat_activity)) AS alive \
    ORDER BY joined_at_millis, id";

/// The server gives the number of a process that has ended to later ones.
const RUNNING: &str = "SELECT document FROM coordinators JOIN pg_stat_activity ON pid = backend \
    WHERE datname = current_database() AND (backend_start IS NULL OR backend_start < to_timestamp(seen_at_millis / 1000 + 1))";

/// The connection by which a coordinator is known to be alive, and hears the others.
pub struct Attendance {
    listener: PgListener,
    member: Member,
}

impl Store {
    pub fn id(&self) -> &CoordinatorId {
        &self.id
    }

    /// Those that have a connection to the database, whether or not they answer.
    pub async fn running_coordinators(&self) -> Result<Vec<Member>> {
        let mut session = self.read().await?;
        if !session.link.is_postgres() {
            return Ok(Vec::new());
        }
        session.documents(query(RUNNING)).await
    }

    /// `None` on SQLite, which has only one coordinator.
    pub async fn attend(&self, member: Member) -> Result<Option<Attendance>> {
        let Backend::Postgres(pools) = &self.backend else { return Ok(None) };
        let own = postgres::pool((*pools.readers.connect_options()).clone(), 1);
        let mut listener = PgListener::connect_with(&own).await.context("cannot reach the database")?;
        listener.eager_reconnect(false);
        postgres::execute(&mut listener, query("SET synchronous_commit = off")).await?;
        listener.listen(CHANNEL).await?;
        Ok(Some(Attendance { listener, member }))
    }
}

impl Attendance {
    /// Marks this one as alive, and returns all that are, the oldest first.
    pub async fn call_roll(&mut self) -> Result<Vec<Member>> {
        let attend = query(ATTEND).bind(self.member.id.0.as_str()).bind(json(&self.member)?);
        let rows = postgres::rows(&mut self.listener, attend).await?;
        rows.iter().map(|row| Ok(serde_json::from_str(row.text(0)?)?)).collect()
    }

    pub async fn say(&mut self, notice: &Notice) -> Result<()> {
        let send = query("SELECT pg_notify($1, $2)").bind(CHANNEL).bind(json(&(&self.member.id, notice))?);
        postgres::execute(&mut self.listener, send).await.map(drop)
    }

    /// After a failure notices may have been missed, and this value is of no more use.
    pub async fn next(&mut self) -> Result<(CoordinatorId, Notice)> {
        loop {
            let letter = self.listener.try_recv().await?.context("the connection was closed")?;
            if let Some(notice) = notices::read(letter.payload()) {
                return Ok(notice);
            }
        }
    }
}
