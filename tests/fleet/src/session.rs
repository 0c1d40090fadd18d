//! One loop's connection to the coordinator, as in the real agent's `link/session.rs`.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use muster_common::wire::AGENT_SERVER_NAME;
use nix::sys::resource::{Resource, getrlimit};
use rustls::ClientConfig;
use tokio::sync::Semaphore;

use crate::backoff::{Backoff, part_of};
use crate::figures::Figures;
use crate::net::{Answer, Connection, Request};

pub const USUAL_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_HINT: Duration = Duration::from_secs(300);
/// For the operator's connections, the mirror and the runtimes.
const SPARE_DESCRIPTORS: u64 = 100;

/// The way to the coordinator, which all agents share.
pub struct Door {
    port: u16,
    /// Trusts the pinned CA, has no certificate, and resumes no session.
    pub tls: Arc<ClientConfig>,
    descriptors: Arc<Semaphore>,
    pub figures: Figures,
    pub handshakes: AtomicU64,
    pub requests: AtomicU64,
}

impl Door {
    pub fn new(port: u16, tls: Arc<ClientConfig>, figures: Figures) -> Result<Self> {
        let room = getrlimit(Resource::RLIMIT_NOFILE)?.0.min(1 << 20).saturating_sub(SPARE_DESCRIPTORS);
        let descriptors = Arc::new(Semaphore::new(room as usize));
        Ok(Self { port, tls, descriptors, figures, handshakes: 0.into(), requests: 0.into() })
    }
}

pub enum Trouble {
    Overloaded(Duration),
    Other,
}

impl Trouble {
    pub fn pause(&self, backoff: &mut Backoff, cap: Duration) -> Duration {
        match *self {
            Self::Overloaded(hint) => backoff.next(cap) + hint + part_of(hint),
            Self::Other => backoff.next(cap),
        }
    }
}

pub struct Session<'a> {
    door: &'a Door,
    from: Ipv4Addr,
    tls: Arc<ClientConfig>,
    open: Option<Connection>,
}

impl<'a> Session<'a> {
    pub fn new(door: &'a Door, from: Ipv4Addr, tls: Arc<ClientConfig>) -> Self {
        Self { door, from, tls, open: None }
    }

    pub fn close(&mut self) {
        self.open = None;
    }

    pub async fn send(&mut self, request: &Request, limit: Duration) -> Result<Answer, Trouble> {
        let response = self.begin(request, limit).await?;
        Answer::read(response).await.map_err(|error| self.failed(request, &error))
    }

    /// No simulated agent gives cause for a refusal, so any but an overload is a wrong outcome.
    pub async fn begin(
        &mut self,
        request: &Request,
        limit: Duration,
    ) -> Result<hyper::Response<Incoming>, Trouble> {
        let response = self.exchange(request, limit).await.map_err(|error| self.failed(request, &error))?;
        self.door.requests.fetch_add(1, Ordering::Relaxed);
        if response.status().is_success() {
            return Ok(response);
        }
        let refusal = Answer::read(response).await.map_err(|error| self.failed(request, &error))?;
        let what = format!("{} answered {}", request.uri().path(), refusal.status);
        if let Some(hint) = refusal.overload() {
            self.door.figures.setback(what);
            return Err(Trouble::Overloaded(hint.min(LONGEST_HINT)));
        }
        self.door.figures.wrong(format!("{what}: {}", String::from_utf8_lossy(&refusal.body)));
        Err(Trouble::Other)
    }

    fn failed(&self, request: &Request, error: &anyhow::Error) -> Trouble {
        self.door.figures.setback(format!("{}: {error}", request.uri().path()));
        Trouble::Other
    }

    async fn exchange(&mut self, request: &Request, limit: Duration) -> Result<hyper::Response<Incoming>> {
        if let Some(mut connection) = self.open.take()
            && let Ok(response) = connection.begin(request, limit).await
        {
            self.open = Some(connection);
            return Ok(response);
        }
        let door = self.door;
        if door.descriptors.available_permits() == 0 {
            door.figures.setback("the simulator waited for a descriptor of its own");
        }
        let descriptor = Some(door.descriptors.clone().acquire_owned().await?);
        // Boxed, since every idle agent would otherwise carry room for a handshake.
        let opening = Connection::open(self.from, door.port, AGENT_SERVER_NAME, self.tls.clone(), descriptor);
        let mut connection = Box::pin(opening).await?;
        door.handshakes.fetch_add(1, Ordering::Relaxed);
        let response = connection.begin(request, limit).await?;
        self.open = Some(connection);
        Ok(response)
    }
}
