//! One simulated agent. Its requests and their timing follow the real one's `link` module.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::http::request::Builder;
use muster_common::digest::Sha256;
use muster_common::ids::NodeId;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    Artifact, Delivery, Enroll, HEARD_FOR, HEARD_HEADER, HEARTBEAT, INSTANCE_HEADER, Identity, Instance,
    LOGS_HEADER, LONG_POLL, LONGEST_TURN, Mark, NodeState, Order, Pending, REPORT_AFTER_HEADER,
    REPORTED_HEADER, Report, TUNNEL_HEADER, USAGE_HEADER, route,
};
use rcgen::{CertificateParams, KeyPair};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::sync::{Notify, OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use crate::backoff::{Backoff, EAGER, part_of};
use crate::fleet::CHANGED;
use crate::machine::{self, Condition};
use crate::net::{Answer, request};
use crate::session::{Door, Session, Trouble, USUAL_LIMIT};

const SETTLED_CAP: Duration = Duration::from_secs(10);
const SHORTEST_IDLE_POLL: Duration = Duration::from_millis(250);

/// What has happened to a node, for the conductor to read.
#[derive(Default)]
pub struct Trace {
    pub id: Option<NodeId>,
    /// When the coordinator first took a report in the state that the node is to stay in.
    pub state_taken: Option<Timestamp>,
    /// It has also reported all else that its boot comes to.
    pub settled: bool,
    /// Its last poll was not held: it was given a turn, or turned away.
    pub on_turn: bool,
    /// The first answer to a poll since the conductor cleared this.
    pub answered: Option<Instant>,
    pub got_change: Option<Instant>,
    pub reported_change: Option<Instant>,
    /// Of the last report that was taken.
    pub spec_revision: u64,
    pub binary: Option<Artifact>,
    reported: Option<Sha256>,
    prompt: bool,
    excused_until: Option<Instant>,
}

impl Trace {
    fn excuse(&mut self, from: Instant, answer: &Answer) {
        if answer.headers.contains_key(HEARD_HEADER) {
            self.excused_until = self.excused_until.max(Some(from + HEARD_FOR));
        }
    }
}

struct Key {
    der: Vec<u8>,
    csr: String,
}

pub struct Node {
    pub number: u32,
    pub cluster: u32,
    door: Arc<Door>,
    token: Secret,
    instance: String,
    stuck: Option<Condition>,
    key: OnceLock<Key>,
    /// With its certificate.
    tls: OnceLock<Arc<ClientConfig>>,
    trace: Mutex<Trace>,
    pub report: watch::Sender<Report>,
    held_until: watch::Sender<Option<Instant>>,
    restored: Notify,
}

impl Node {
    pub fn new(door: Arc<Door>, number: u32, cluster: u32, token: Secret, stuck: Option<Condition>) -> Self {
        let mark = |what| Mark::of(&format!("{what} {number}"));
        Self {
            number,
            cluster,
            door,
            token,
            instance: Instance { boot: mark("boot"), hardware: mark("hardware"), moved: false }.to_string(),
            stuck,
            key: OnceLock::new(),
            tls: OnceLock::new(),
            trace: Mutex::default(),
            report: watch::Sender::new(machine::first_report(number)),
            held_until: watch::Sender::default(),
            restored: Notify::new(),
        }
    }

    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().expect("no holder panics")
    }

    pub fn make_key(&self) {
        self.key();
    }

    fn key(&self) -> &Key {
        self.key.get_or_init(|| {
            let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("ring makes keys");
            let csr = CertificateParams::default().serialize_request(&pair).and_then(|csr| csr.pem());
            Key { der: pair.serialize_der(), csr: csr.expect("ring signs") }
        })
    }

    /// From an address of its own on loopback.
    pub fn session(&self) -> Session<'_> {
        let from = Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 1).to_bits() + self.number);
        Session::new(&self.door, from, self.tls.get().unwrap_or(&self.door.tls).clone())
    }

    pub fn head(&self, head: Builder) -> Builder {
        head.header(INSTANCE_HEADER, &self.instance).header(TUNNEL_HEADER, "1").header(LOGS_HEADER, "1")
    }

    fn head_with_usage(&self, head: Builder) -> Builder {
        self.head(head).header(USAGE_HEADER, serde_json::to_string(&machine::usage()).unwrap_or_default())
    }

    fn cap(&self) -> Duration {
        if self.report.borrow().standing.joined { SETTLED_CAP } else { EAGER }
    }

    fn judge<T>(&self, outcome: Result<T>) -> Result<T, Trouble> {
        outcome.map_err(|error| {
            self.door.figures.wrong(error.to_string());
            Trouble::Other
        })
    }

    /// Ends once the node has its certificate.
    pub async fn enroll(&self) {
        let (mut session, mut backoff) = (self.session(), Backoff::default());
        while self.tls.get().is_none() {
            let (token, csr) = (self.token.clone(), self.key().csr.clone());
            let body = Enroll { token, csr, facts: machine::facts(self.number), aws: None };
            let body = serde_json::to_vec(&body).unwrap_or_default();
            let request = request(self.head(hyper::Request::post(route::ENROLL)), body);
            let answer = session.send(&request, USUAL_LIMIT).await;
            if let Err(trouble) = answer.and_then(|answer| self.judge(self.adopt(&answer))) {
                sleep(trouble.pause(&mut backoff, EAGER)).await;
            }
        }
    }

    fn adopt(&self, answer: &Answer) -> Result<()> {
        let identity: Identity = serde_json::from_slice(&answer.body).context("an identity is malformed")?;
        ensure!(identity.name.as_str() == self.report.borrow().facts.hostname, "a node got another name");
        let chain = CertificateDer::pem_slice_iter(identity.certificate.as_bytes()).flatten().collect();
        let key = PrivateKeyDer::Pkcs8(self.key().der.clone().into());
        let certified = CertifiedKey::from_der(chain, key, self.door.tls.crypto_provider())
            .context("a certificate is not for the node's key")?;
        let mut tls = ClientConfig::clone(&self.door.tls);
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified));
        self.tls.get_or_init(|| tls.into());
        self.trace().id = Some(identity.id);
        Ok(())
    }

    /// `booting` is given back when the first report has been taken.
    pub async fn live(self: Arc<Self>, booting: OwnedSemaphorePermit) {
        Box::pin(self.enroll()).await;
        tokio::join!(self.receive(), self.tell(booting));
    }

    async fn receive(&self) {
        let (mut session, mut backoff, mut have) = (self.session(), Backoff::default(), None);
        loop {
            match self.poll(&mut session, &mut have).await {
                Ok(()) => backoff.reset(),
                Err(trouble) => {
                    match trouble {
                        Trouble::Overloaded(_) => self.trace().on_turn = true,
                        Trouble::Other => have = None,
                    }
                    sleep(trouble.pause(&mut backoff, self.cap())).await;
                }
            }
        }
    }

    async fn poll(&self, session: &mut Session<'_>, have: &mut Option<Sha256>) -> Result<(), Trouble> {
        let (reported, prompt) = {
            let trace = self.trace();
            (trace.reported.map_or("none".to_owned(), |digest| digest.to_string()), trace.prompt)
        };
        let limit = if prompt { HEARTBEAT + Duration::from_secs(5) } else { LONG_POLL + USUAL_LIMIT };
        let query = have.map(|tag| format!("?have={tag}")).unwrap_or_default();
        let head = self.head_with_usage(hyper::Request::get(format!("{}{query}", route::ASSIGNMENT)));
        let (had, sent) = (*have, Instant::now());
        let answer =
            session.send(&request(head.header(REPORTED_HEADER, reported), Vec::new()), limit).await?;
        let turn =
            answer.retry_after().map(|wait| wait.min(LONGEST_TURN)).map(|wait| wait - part_of(wait / 20));
        {
            let mut trace = self.trace();
            trace.excuse(sent + turn.unwrap_or_default(), &answer);
            trace.on_turn = turn.is_some();
            trace.answered.get_or_insert_with(Instant::now);
        }
        if !answer.body.is_empty() {
            let hold = answer.number(REPORT_AFTER_HEADER).map(Duration::from_millis);
            self.held_until.send_replace(hold.map(|hold| Instant::now() + hold.min(LONGEST_TURN)));
            *have = Some(self.judge(self.accept(&answer))?);
        }
        // It shares the connection's buffer.
        drop(answer);
        if had.is_none() {
            self.restored.notify_waiters();
        }
        if let Some(wait) = turn {
            session.close();
            sleep(wait).await;
        }
        if *have == had {
            sleep_until(sent + SHORTEST_IDLE_POLL).await;
        }
        Ok(())
    }

    fn accept(&self, answer: &Answer) -> Result<Sha256> {
        let text = str::from_utf8(&answer.body).context("an assignment is not UTF-8")?;
        let delivery: Delivery = serde_json::from_str(text).context("an assignment is malformed")?;
        let (assignment, mut report) = (&delivery.assignment, self.report.borrow().clone());
        ensure!(assignment.name.as_str() == report.facts.hostname, "a node got another's assignment");
        ensure!(delivery.generation >= report.generation, "an assignment's generation went back");
        ensure!(assignment.upkeep.turn.is_none(), "a node was told to restart its distro");
        let is_fitting = match assignment.order {
            Order::Found { grant, .. } => grant.0 == 1 && assignment.role.is_controller(),
            Order::StandDown { .. } => false,
            _ => true,
        };
        ensure!(is_fitting, "a cluster's founding was begun again");
        let mut trace = self.trace();
        if let Pending::Ready(setup) = &assignment.setup
            && setup.host.files.iter().any(|file| file.content.0 == CHANGED.as_bytes())
        {
            trace.got_change.get_or_insert_with(Instant::now);
        }
        if let Pending::Ready(binary) = assignment.binary {
            trace.binary = Some(binary);
        }
        drop(trace);
        machine::obey(&mut report, &delivery, self.stuck.clone());
        if report != *self.report.borrow() {
            self.report.send_replace(report);
        }
        Ok(delivery.tag)
    }

    async fn tell(&self, booting: OwnedSemaphorePermit) {
        let (mut session, mut backoff, mut booting) = (self.session(), Backoff::default(), Some(booting));
        let mut reports = self.report.subscribe();
        let _ = reports.wait_for(|report| report.state != NodeState::Pending).await;
        loop {
            match Box::pin(self.send_report(&mut session, &mut reports)).await {
                Ok(()) => {
                    backoff.reset();
                    drop(booting.take());
                    self.until_due(&mut session, &mut reports).await;
                }
                Err(trouble @ Trouble::Overloaded(_)) => sleep(trouble.pause(&mut backoff, self.cap())).await,
                Err(trouble) => {
                    let _ = timeout(trouble.pause(&mut backoff, self.cap()), self.restored.notified()).await;
                }
            }
        }
    }

    async fn send_report(
        &self,
        session: &mut Session<'_>,
        reports: &mut watch::Receiver<Report>,
    ) -> Result<(), Trouble> {
        let (body, state, joined, spec_revision) = {
            let report = reports.borrow_and_update();
            let body = serde_json::to_vec(&*report).unwrap_or_default();
            (body, report.state, report.standing.joined, report.spec_revision)
        };
        let (digest, sent, has_change) =
            (Sha256::of(&body), Instant::now(), self.trace().got_change.is_some());
        let request = request(self.head_with_usage(hyper::Request::post(route::REPORT)), body);
        let answer = session.send(&request, USUAL_LIMIT).await?;
        let mut trace = self.trace();
        trace.excuse(sent, &answer);
        (trace.reported, trace.spec_revision) = (Some(digest), spec_revision);
        trace.prompt = answer.headers.contains_key(HEARD_HEADER);
        if state == self.stuck.as_ref().map_or(NodeState::Ready, |condition| condition.0) {
            trace.state_taken.get_or_insert_with(Timestamp::now);
            trace.settled |= joined || self.stuck.is_some();
        }
        if has_change {
            trace.reported_change.get_or_insert_with(Instant::now);
        }
        Ok(())
    }

    async fn until_due(&self, session: &mut Session<'_>, reports: &mut watch::Receiver<Report>) {
        let mut look_at = Instant::now() + HEARTBEAT;
        while timeout_at(look_at, reports.changed()).await.is_err() {
            let Some(until) = self.trace().excused_until.filter(|until| *until > Instant::now()) else {
                break;
            };
            session.close();
            look_at = until;
        }
        if timeout(HEARTBEAT, self.released()).await.is_err() {
            session.close();
            self.released().await;
        }
    }

    async fn released(&self) {
        let mut holds = self.held_until.subscribe();
        loop {
            let Some(until) = *holds.borrow_and_update() else { return };
            if timeout_at(until, holds.changed()).await.is_err() {
                return;
            }
        }
    }
}
