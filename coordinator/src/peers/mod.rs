//! The other coordinators on the same PostgreSQL: who they are, and how to call them.
//!
//! Decisions and notices go through the database. Only bytes that it should not carry go directly: files,
//! logs and tunnels.

pub mod attend;
pub mod shelves;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use muster_common::pin::{self, Dates};
use muster_common::secret::Secret;
use reqwest::{Method, RequestBuilder};
use tokio::sync::watch;

use crate::pki::Authority;
use crate::store::{Member, Notice, Store};

pub const ROUTES: &str = "/peer/v1";
/// What a caller shows the tag of. Only holders of the master key can make that.
pub const STATEMENT: &str = "coordinator to coordinator";
/// For a call that moves no bulk.
pub const PATIENCE: Duration = Duration::from_secs(8);
/// Also for how long an upload's answer waits for the copies.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, PartialEq)]
struct Company {
    /// False while this coordinator cannot hear the others.
    attending: bool,
    leads: bool,
    others: Vec<Member>,
}

pub struct Peers {
    own: Member,
    company: watch::Sender<Company>,
    markers_sent: AtomicU64,
    marker_seen: watch::Sender<u64>,
    /// Held while files are copied from the others.
    copying: tokio::sync::Mutex<()>,
    http: reqwest::Client,
    proof: Secret,
}

impl Peers {
    pub fn new(own: Member, authority: &Authority) -> Result<Self> {
        let tls = pin::client_config(authority.fingerprint(), Dates::Checked).with_no_client_auth();
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy();
        Ok(Self {
            own,
            company: watch::Sender::new(Company { attending: true, leads: true, others: Vec::new() }),
            markers_sent: AtomicU64::new(0),
            marker_seen: Default::default(),
            copying: Default::default(),
            http: http.connect_timeout(Duration::from_secs(3)).read_timeout(LONGEST_SILENCE).build()?,
            proof: Secret::new(hex::encode(authority.tag(STATEMENT))),
        })
    }

    pub fn others(&self) -> Vec<Member> {
        self.company.borrow().others.clone()
    }

    pub fn is_alone(&self) -> bool {
        self.company.borrow().others.is_empty()
    }

    pub fn is_attending(&self) -> bool {
        self.company.borrow().attending
    }

    /// The oldest does the chores that go by the clock. Two may think so for a moment, which does no harm.
    pub fn leads(&self) -> bool {
        self.company.borrow().leads
    }

    pub fn request(&self, peer: &Member, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{ROUTES}/{path}", peer.url)).bearer_auth(self.proof.expose())
    }

    /// Waits until all that the others have committed so far is in the journal.
    pub async fn catch_up(&self, store: &Store) -> Result<()> {
        if self.is_alone() {
            return Ok(());
        }
        let marker = self.markers_sent.fetch_add(1, Ordering::Relaxed) + 1;
        store.notify(vec![Notice::Marker(marker)]).await?;
        let mut seen = self.marker_seen.subscribe();
        // If the connection was lost, everything is read anew once it is back.
        let _ = tokio::time::timeout(Duration::from_secs(2), seen.wait_for(|seen| *seen >= marker)).await;
        Ok(())
    }
}
