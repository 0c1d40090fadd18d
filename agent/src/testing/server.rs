//! A TLS server on loopback that plays the coordinator, and Kubernetes on all other paths.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use muster_common::digest::Sha256;
use muster_common::pin::crypto_provider;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{
    AGENT_SERVER_NAME, Assignment, Delivery, Generation, HEARD_HEADER, REPORTED_HEADER, Refusal, RefusalCode,
    Report, TUNNEL_HEADER, TUNNEL_ROUTE, USAGE_HEADER, route,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::system::Root;

/// An answer that is sent as the tunnel's header.
const SUMMONS: (u16, &str) = (204, "summons");

#[derive(Default)]
pub struct World {
    pub delivery: Option<Delivery>,
    /// Given on every route of the coordinator; a renewal clears `CertificateExpired`.
    pub refusal: Option<RefusalCode>,
    pub artifact: String,
    /// How far its clock is ahead of the machine's.
    pub ahead: Duration,
    /// Kubernetes' answers by `METHOD path`; all else is 404.
    pub kubernetes: BTreeMap<String, Value>,
    /// `METHOD path`, with the range or body after it where Kubernetes or a download got one.
    pub requests: Vec<String>,
    pub report: Option<Report>,
    /// Ends one wait for an assignment with a summons to the tunnel.
    pub summons: bool,
    /// A connection waits for the tunnel.
    pub calling: bool,
    /// Takes a request for an assignment as a heartbeat, and holds it only briefly.
    pub hears: bool,
    /// The digest of `report`.
    reported: Option<Sha256>,
    /// Sent with every answer.
    pub headers: Vec<(&'static str, &'static str)>,
    pub busy: bool,
    /// Takes requests, and answers none.
    pub hangs: bool,
}

pub struct Server {
    pub port: u16,
    pub world: watch::Sender<World>,
    pub picked_up: Mutex<Option<Upgraded>>,
    pub connections: AtomicUsize,
    ca: Arc<CertifiedIssuer<'static, KeyPair>>,
    /// The mock certifies the key that it finds there, so an agent that has not stored it fails.
    node: Root,
}

impl Server {
    /// Its certificate is valid from the start of `year`.
    pub async fn start(node: &Root, year: i32) -> Arc<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self::listen("127.0.0.1:0", Arc::new(ca), node, year).await
    }

    /// Another server of the same CA, with a world of its own.
    pub async fn listen_beside(&self, address: &str) -> Arc<Self> {
        Self::listen(address, self.ca.clone(), &self.node, 2000).await
    }

    async fn listen(
        address: &str,
        ca: Arc<CertifiedIssuer<'static, KeyPair>>,
        node: &Root,
        year: i32,
    ) -> Arc<Self> {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap();
        let key = KeyPair::generate().unwrap();
        let mut params =
            CertificateParams::new([AGENT_SERVER_NAME.to_owned(), address.ip().to_string()]).unwrap();
        params.not_before = date_time_ymd(year, 1, 1);
        let chain = vec![params.signed_by(&key, &ca).unwrap().der().clone(), ca.der().clone()];
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto_provider());
        let tls = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.allow_unauthenticated().build().unwrap())
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            .unwrap();
        let port = address.port();
        let server = Arc::new(Self {
            port,
            world: watch::Sender::default(),
            picked_up: Mutex::default(),
            connections: AtomicUsize::new(0),
            ca,
            node: node.clone(),
        });
        tokio::spawn(server.clone().accept(listener, Arc::new(tls).into()));
        server
    }

    pub fn fingerprint(&self) -> Sha256 {
        Sha256::of(self.ca.der())
    }

    pub fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    pub fn certify(&self, key: &KeyPair) -> String {
        CertificateParams::default().signed_by(key, &self.ca).unwrap().pem()
    }

    pub fn deliver(&self, number: u64, assignment: &Assignment) {
        let tag = Sha256::of(serde_json::to_vec(assignment).unwrap());
        let delivery =
            Delivery { generation: Generation { epoch: 1, number }, tag, assignment: assignment.clone() };
        self.world.send_modify(|world| world.delivery = Some(delivery));
    }

    pub fn answer_to(&self, request: &str, answer: Value) {
        self.world.send_modify(|world| _ = world.kubernetes.insert(request.to_owned(), answer));
    }

    pub fn requests(&self, part: &str) -> Vec<String> {
        self.world.borrow().requests.iter().filter(|request| request.contains(part)).cloned().collect()
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, acceptor: TlsAcceptor) {
        while let Ok((stream, _)) = listener.accept().await {
            let (server, acceptor) = (self.clone(), acceptor.clone());
            tokio::spawn(async move {
                let Ok(stream) = acceptor.accept(stream).await else { return };
                let session = stream.get_ref().1;
                let known =
                    session.peer_certificates().is_some() && session.server_name() == Some(AGENT_SERVER_NAME);
                let service = service_fn(|request: hyper::Request<Incoming>| async {
                    let (headers, is_report) = (request.headers().clone(), request.uri() == route::REPORT);
                    let (status, body) = server.clone().answer(request, known).await;
                    let mut head = hyper::Response::builder().status(status);
                    if (status, body.as_str()) == SUMMONS {
                        head = head.header(TUNNEL_HEADER, "1");
                    }
                    let _ = server.world.subscribe().wait_for(|world| !world.hangs).await;
                    let world = server.world.borrow();
                    let named = headers.get(REPORTED_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
                    let is_beat = named.is_some() && named == world.reported;
                    if world.hears && headers.contains_key(USAGE_HEADER) && (is_report || is_beat) {
                        head = head.header(HEARD_HEADER, "1");
                    }
                    head = world.headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
                    Ok::<_, Infallible>(head.body(Full::new(Bytes::from(body))).unwrap())
                });
                server.connections.fetch_add(1, Ordering::Relaxed);
                let _ = hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades()
                    .await;
                server.connections.fetch_sub(1, Ordering::Relaxed);
            });
        }
    }

    async fn answer(self: Arc<Self>, mut request: hyper::Request<Incoming>, known: bool) -> (u16, String) {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let body = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        let (path, line) = (head.uri.path(), format!("{} {}", head.method, head.uri.path()));
        let range = head.headers.get("range").map_or("", |range| range.to_str().unwrap());
        let coordinator = path.starts_with("/agent/") || path.starts_with("/download/");
        let noted = format!("{line} {}", if coordinator { range } else { &body });
        self.world.send_modify(|world| world.requests.push(noted.trim().to_owned()));
        if !coordinator {
            return self
                .world
                .borrow()
                .kubernetes
                .get(&line)
                .map_or((404, String::new()), |found| (200, found.to_string()));
        }
        if self.world.borrow().busy {
            return (503, json!(Refusal::new(RefusalCode::Unavailable, "it is busy")).to_string());
        }
        if path == TUNNEL_ROUTE {
            while !self.world.send_if_modified(|world| std::mem::take(&mut world.calling)) {
                let _ = self.world.subscribe().wait_for(|world| world.calling).await;
            }
            tokio::spawn(async move { *self.picked_up.lock().unwrap() = upgrade.await.ok() });
            return (101, String::new());
        }
        if path == route::RENEW {
            self.world.send_modify(|world| {
                _ = world.refusal.take_if(|code| *code == RefusalCode::CertificateExpired)
            });
        }
        if path == route::ASSIGNMENT {
            let is_news = |delivery: &Delivery| head.uri.query() != Some(&format!("have={}", delivery.tag));
            let mut changes = self.world.subscribe();
            let hold = if self.world.borrow().hears { Duration::from_millis(100) } else { Duration::MAX };
            let news = changes.wait_for(|world| {
                world.summons || world.refusal.is_some() || world.delivery.as_ref().is_some_and(is_news)
            });
            if tokio::time::timeout(hold, news).await.is_err() {
                return (204, String::new());
            }
            if self.world.send_if_modified(|world| std::mem::take(&mut world.summons)) {
                return (SUMMONS.0, SUMMONS.1.to_owned());
            }
        }
        if let Some(code) = self.world.borrow().refusal {
            return (403, json!(Refusal::new(code, "so it is")).to_string());
        }
        match path {
            route::TIME => (200, json!({"now": Timestamp::now() + self.world.borrow().ahead}).to_string()),
            route::ENROLL | route::RENEW => (200, self.identity().to_string()),
            _ if !known => (401, String::new()),
            route::ASSIGNMENT => (200, json!(self.world.borrow().delivery).to_string()),
            route::REPORT => {
                let taken = (Some(serde_json::from_str(&body).unwrap()), Some(Sha256::of(&body)));
                self.world.send_modify(|world| (world.report, world.reported) = taken);
                (204, String::new())
            }
            _ => {
                let from = range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap_or(0);
                (if from > 0 { 206 } else { 200 }, self.world.borrow().artifact[from..].to_owned())
            }
        }
    }

    fn identity(&self) -> Value {
        let key = KeyPair::from_pem(&self.node.text("/var/lib/muster/node.key")).unwrap();
        let certificate = self.certify(&key);
        json!({"id": "node00000001", "name": "one", "cluster": "c", "pool": "p", "certificate": certificate, "renewAfter": "4000-01-01T00:00:00Z"})
    }
}
