//! The link to the coordinator: enrolling, receiving assignments, downloading and reporting.

mod download;
mod enroll;
mod receive;
mod report;
mod session;
mod trouble;

use std::cell::Cell;

use anyhow::{Context, Result};
pub use download::{Download, download, downloaded_file};
use muster_common::wire::{Identity, route};
use rcgen::{CertificateParams, KeyPair};
pub use receive::receive;
pub use report::report;
use tokio::sync::watch;

use crate::net::Request;
use crate::state::{self, Config, Store};
use crate::system::fs;

pub struct Link {
    config: Config,
    key: KeyPair,
    identity: watch::Sender<Option<Identity>>,
    /// The URL that worked last, which is tried first.
    preferred: Cell<usize>,
    /// Signals that the coordinator answers again, which ends other loops' pauses.
    restored: tokio::sync::Notify,
}

impl Link {
    pub fn new(config: Config, store: &Store) -> Result<Self> {
        let identity: Option<Identity> = store.load(state::IDENTITY)?;
        let path = store.path(state::KEY);
        let key = match fs::read(&path)? {
            Some(pem) => KeyPair::from_pem(&String::from_utf8_lossy(&pem))
                .ok()
                .with_context(|| format!("{} is damaged", path.display()))?,
            None => {
                anyhow::ensure!(identity.is_none(), "this node has enrolled, but {} is gone", path.display());
                // On disk before it is used: after a lost answer, the same key must ask again.
                let key = KeyPair::generate().context("cannot make a key")?;
                fs::ensure(&path, key.serialize_pem().as_bytes(), 0o600)?;
                key
            }
        };
        Ok(Self {
            config,
            key,
            identity: watch::Sender::new(identity),
            preferred: Cell::new(0),
            restored: Default::default(),
        })
    }

    /// Whether a new connection gets through. Dates do not count, since only the way there is in question.
    pub async fn answers(&self) -> bool {
        session::Session::ignoring_dates(self).send(&Request::get(route::TIME)).await.is_ok()
    }

    fn signing_request(&self) -> Result<String> {
        Ok(CertificateParams::default().serialize_request(&self.key)?.pem()?)
    }

    async fn enrolled(&self) {
        let _ = self.identity.subscribe().wait_for(Option::is_some).await;
    }

    async fn pause(&self, length: std::time::Duration) {
        let _ = tokio::time::timeout(length, self.restored.notified()).await;
    }
}
