//! The sole right, among all coordinators, to work on something outside the database.

use std::collections::HashSet;
use std::sync::MutexGuard;
use std::time::Duration;

use anyhow::Result;
use sqlx::PgConnection;
use tokio::time::{Instant, sleep};

use super::link::Backend;
use super::sql::query;
use super::{Store, postgres};

const TRY_EVERY: Duration = Duration::from_millis(50);
const TAKE: &str = "SELECT 'taken' WHERE pg_try_advisory_lock(7544, hashtext($1))";
const FIND: &str = "SELECT 'held' FROM pg_locks JOIN pg_database ON pg_database.oid = database \
    WHERE datname = current_database() AND locktype = 'advisory' AND classid = 7544 AND objid = hashtext($1)::oid";

/// It ends when it is dropped, or with its process.
pub struct Lease<'a> {
    store: &'a Store,
    subject: String,
    /// Of its own, since it may be held for long. Closing it ends the lock.
    connection: Option<PgConnection>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.store.leased().remove(&self.subject);
    }
}

impl Store {
    fn leased(&self) -> MutexGuard<'_, HashSet<String>> {
        self.leases.lock().expect("no holder panics")
    }

    /// `None` if another still has it after `patience`.
    pub async fn lease(&self, subject: String, patience: Duration) -> Result<Option<Lease<'_>>> {
        let end = Instant::now() + patience;
        while !self.leased().insert(subject.clone()) {
            if Instant::now() >= end {
                return Ok(None);
            }
            sleep(TRY_EVERY).await;
        }
        let mut lease = Lease { store: self, subject, connection: None };
        if let Backend::Postgres(pools) = &self.backend {
            let connection = lease.connection.insert(pools.readers.acquire().await?.detach());
            while postgres::rows(&mut *connection, query(TAKE).bind(lease.subject.as_str())).await?.is_empty()
            {
                if Instant::now() >= end {
                    return Ok(None);
                }
                sleep(TRY_EVERY).await;
            }
        }
        Ok(Some(lease))
    }

    pub async fn is_leased(&self, subject: String) -> Result<bool> {
        let is_here = self.leased().contains(&subject);
        match &self.backend {
            Backend::Postgres(pools) if !is_here => {
                Ok(!postgres::rows(&pools.readers, query(FIND).bind(subject)).await?.is_empty())
            }
            _ => Ok(is_here),
        }
    }
}
