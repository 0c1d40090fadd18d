//! The link to the coordinator: enrolling, receiving assignments, downloading and reporting.

mod download;
mod enroll;
mod pulse;
mod receive;
mod report;
mod session;
mod snapshots;
mod trouble;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use download::{Download, download, downloaded_file};
use hyper::StatusCode;
use hyper::header::{CONNECTION, UPGRADE};
use hyper::upgrade::Upgraded;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::wire::{
    Identity, Instance, LONG_POLL, LogRequest, Mark, Proxy, ProxyServer, Reason, TUNNEL_PROTOCOL,
    TUNNEL_ROUTE, route,
};
use rcgen::{CertificateParams, KeyPair};
pub use receive::receive;
pub use report::report;
pub use session::Session;
use tokio::sync::watch;

use crate::net::Request;
use crate::state::{self, Config, Damaged, Record, Store};
use crate::system::{Root, fs, hardware};

pub struct Link {
    config: Config,
    root: Root,
    key: KeyPair,
    /// The hardware that the key was made on, or has settled on.
    home: Cell<Option<Mark>>,
    /// The assignment's, which may be newer than the one in user-data.
    proxy: RefCell<Option<Proxy>>,
    identity: watch::Sender<Option<Identity>>,
    /// The route that worked last, which is tried first.
    preferred: Cell<usize>,
    pulse: pulse::Pulse,
    /// Signals that the coordinator answers again, which ends other loops' pauses.
    restored: tokio::sync::Notify,
    /// The board says which agent this is, or never will.
    pub introduced: watch::Sender<bool>,
    /// The coordinator has taken a report from this run of the agent.
    pub reported: watch::Sender<bool>,
    /// Signals that the coordinator has a connection for the tunnel.
    pub summons: watch::Sender<()>,
    /// The logs that the coordinator last asked for.
    pub log_requests: watch::Sender<Vec<LogRequest>>,
    /// Held during work that an update of the agent must not interrupt.
    pub at_work: tokio::sync::Mutex<()>,
    /// Likewise during a backup, which does not hold up that work.
    pub backing_up: tokio::sync::Mutex<()>,
}

impl Link {
    pub fn new(config: Config, root: &Root, store: &Store, record: &Record) -> Result<Self> {
        let identity: Option<Identity> = store.load(state::IDENTITY)?;
        let is_node = identity.is_some() || record.life.is_some();
        let path = store.path(state::KEY);
        let here = hardware::mark(root);
        let mut home = store.load_unless_damaged::<Option<Mark>>(state::HARDWARE)?.flatten();
        // An image was made before its agent could enroll, and every clone has this key.
        if !is_node && here.zip(home).is_some_and(|(here, home)| here != home) {
            fs::remove(&path)?;
        }
        if !path.exists() || home.is_none() {
            home = here;
            store.save(state::HARDWARE, &home)?;
        }
        let key = match fs::read(&path)?.map(|pem| KeyPair::from_pem(&String::from_utf8_lossy(&pem))) {
            Some(Ok(key)) => key,
            Some(Err(_)) if is_node => bail!(Damaged::new(&path, "damaged")),
            None if is_node => bail!(Damaged::new(&path, "gone, though this node has enrolled")),
            _ => {
                // On disk before it is used: after a lost answer, the same key must ask again.
                // P-256, which its coordinator checks ten times as fast as the library's default.
                let key =
                    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).context("cannot make a key")?;
                fs::ensure(&path, key.serialize_pem().as_bytes(), 0o600)?;
                key
            }
        };
        Ok(Self {
            config,
            root: root.clone(),
            key,
            home: Cell::new(home),
            proxy: RefCell::default(),
            identity: watch::Sender::new(identity),
            preferred: Cell::new(0),
            pulse: Default::default(),
            restored: Default::default(),
            introduced: Default::default(),
            reported: Default::default(),
            summons: Default::default(),
            log_requests: Default::default(),
            at_work: Default::default(),
            backing_up: Default::default(),
        })
    }

    /// Whether a new connection gets through. Dates do not count, since only the way there is in question.
    pub async fn answers(&self) -> bool {
        Session::ignoring_dates(self).send(&Request::get(route::TIME)).await.is_ok()
    }

    /// An operator's connection to the tunnel, unless none comes for a while.
    pub async fn next_caller(&self) -> Result<Option<Upgraded>, Reason> {
        let request =
            Request::get(TUNNEL_ROUTE).header(CONNECTION, "upgrade").header(UPGRADE, TUNNEL_PROTOCOL);
        let request = request.within(LONG_POLL + Duration::from_secs(10));
        // Its connection must last until it has been handed over.
        let mut session = Session::new(self);
        let response = session.begin(&request).await.map_err(|trouble| trouble.reason())?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(None);
        }
        hyper::upgrade::on(response).await.map(Some).map_err(|error| Reason::new(error.to_string()))
    }

    /// Each URL through each proxy, and then directly: a wrong proxy must not cut off its own correction.
    fn routes(&self) -> Vec<(&CoordinatorUrl, Option<ProxyServer>)> {
        let installed = self.config.proxy.as_ref().and_then(|url| url.expose().parse().ok());
        let mut routes = Vec::new();
        for url in &self.config.urls {
            let assigned = self.proxy.borrow().as_ref().map(|proxy| proxy.server_for(&url.0, true));
            for proxy in assigned.into_iter().chain([installed.clone(), None]) {
                if !routes.contains(&(url, proxy.clone())) {
                    routes.push((url, proxy));
                }
            }
        }
        routes
    }

    /// However many loops find that one route has failed, only that one is passed over.
    fn pass_over(&self, route: usize) {
        if self.preferred.get() == route {
            self.preferred.set((route + 1) % self.routes().len().max(1));
        }
    }

    fn instance(&self) -> Instance {
        let here = hardware::mark(&self.root);
        Instance {
            boot: hardware::boot(&self.root),
            hardware: here.unwrap_or(Mark::of("")),
            moved: here.zip(self.home.get()).is_some_and(|(here, home)| here != home),
        }
    }

    /// From now on the machine that the disk was moved from cannot displace this one.
    fn settle_here(&self, store: &Store) -> Result<()> {
        if self.instance().moved {
            let here = hardware::mark(&self.root);
            store.save(state::HARDWARE, &here)?;
            self.home.set(here);
        }
        Ok(())
    }

    fn signing_request(&self) -> Result<String> {
        Ok(CertificateParams::default().serialize_request(&self.key)?.pem()?)
    }

    async fn enrolled(&self) {
        let _ = self.identity.subscribe().wait_for(Option::is_some).await;
    }

    async fn pause(&self, length: Duration) {
        let _ = tokio::time::timeout(length, self.restored.notified()).await;
    }
}
