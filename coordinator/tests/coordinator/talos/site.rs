//! A coordinator with a Talos cluster, and machines that are sockets on loopback.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::pin::crypto_provider;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

pub const SECRET: &str = "hunter2";
pub const POOLS: &str = "pools:
  control: {role: controller, count: 2, machineConfig: cp.yaml}
  workers: {role: worker, count: 1, machineConfig: worker.yaml}";
/// Below the ports that the kernel hands out.
pub const API_PORT: u16 = 16443;

pub type Authority = CertifiedIssuer<'static, KeyPair>;

pub fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

pub fn talos_spec(rest: &str) -> String {
    format!("apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: talos\n{rest}\n")
}

/// It holds both ports from the start, so that the coordinator dials nothing but this test's own sockets.
pub struct Machine {
    pub ip: IpAddr,
    pub uuid: String,
    pub mac: String,
    _held: [TcpSocket; 2],
    apid: Option<TcpListener>,
    api: Option<JoinHandle<()>>,
}

fn bound(ip: IpAddr, port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(SocketAddr::new(ip, port)).unwrap();
    socket
}

impl Machine {
    pub fn new() -> Self {
        let [a, b, c] = muster_common::random_bytes::<3>().map(|byte| byte % 250 + 1);
        let ip = IpAddr::from([127, a, b, c]);
        let (uuid, mac) = (
            format!("0badcafe-0000-4000-8000-000000{a:02x}{b:02x}{c:02x}"),
            format!("02:00:00:{a:02x}:{b:02x}:{c:02x}"),
        );
        Self { ip, uuid, mac, _held: [bound(ip, 50000), bound(ip, API_PORT)], apid: None, api: None }
    }

    pub fn name(&self, pool: &str) -> String {
        format!("{pool}-{}", self.ip).replace('.', "-")
    }

    pub fn boot(&mut self) {
        self.apid = Some(bound(self.ip, 50000).listen(1024).unwrap());
    }

    pub async fn stop_api(&mut self) {
        if let Some(task) = self.api.take() {
            task.abort();
            let _ = task.await;
        }
    }

    pub async fn serve_api(&mut self, authority: &Authority, readyz: u16) {
        self.stop_api().await;
        let (key, names) = (KeyPair::generate().unwrap(), ["kubernetes".to_owned(), self.ip.to_string()]);
        let leaf = CertificateParams::new(names).unwrap().signed_by(&key, authority).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(crypto_provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config =
            config.with_single_cert(vec![leaf.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        let (tls, listener) =
            (TlsAcceptor::from(Arc::new(config.unwrap())), bound(self.ip, API_PORT).listen(16).unwrap());
        self.api = Some(tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Ok(mut stream) = tls.accept(stream).await else { continue };
                let mut request = [0; 1024];
                let _ = stream.read(&mut request).await;
                let status = if request.starts_with(b"GET /readyz ") { readyz } else { 404 };
                let _ = stream.write_all(format!("HTTP/1.1 {status} X\r\n\r\n").as_bytes()).await;
            }
        }));
    }
}

/// What Talos takes from the kernel's command line.
pub struct BootArguments {
    pub url: String,
    roots: String,
}

impl BootArguments {
    pub fn client(&self, machine: &Machine) -> reqwest::Client {
        let client = reqwest::Client::builder().no_proxy().local_address(machine.ip);
        client
            .tls_certs_only([reqwest::Certificate::from_pem(self.roots.as_bytes()).unwrap()])
            .build()
            .unwrap()
    }

    pub fn url_for(&self, machine: &Machine) -> String {
        self.url.replace("${uuid}", &machine.uuid).replace("${mac}", &machine.mac)
    }

    /// The config, or the status with as much of the answer as Talos shows.
    pub async fn fetch(&self, machine: &Machine) -> Result<String, String> {
        let response = self.client(machine).get(self.url_for(machine)).send().await.unwrap();
        match (response.status().as_u16(), response.text().await.unwrap()) {
            (200, config) => Ok(config),
            (status, text) => Err(format!("{status} {}", text[..text.len().min(32)].trim_matches('"'))),
        }
    }
}

pub struct Site {
    pub coordinator: Coordinator,
    pub authority: Authority,
}

impl Site {
    pub async fn with(rest: &str) -> Self {
        let mut site = Self { coordinator: Coordinator::stopped().await, authority: authority() };
        site.start().await;
        site.write_configs(SECRET, "");
        site.coordinator.apply(&talos_spec(rest)).await.unwrap();
        site
    }

    pub async fn start(&mut self) {
        self.coordinator.start_with_tiny_agent().await;
    }

    pub fn write_configs(&self, secret: &str, more: &str) {
        for (file, kind) in [("cp.yaml", "controlplane"), ("worker.yaml", "worker")] {
            let config = format!(
                "version: v1alpha1\nmachine: {{type: {kind}, token: {secret}, ca: {{crt: {secret}}}}}\ncluster:\n  \
                 controlPlane: {{endpoint: 'https://placeholder:{API_PORT}', localAPIServerPort: {API_PORT}}}\n  \
                 ca: {{crt: {}}}\n{more}",
                STANDARD.encode(self.authority.pem())
            );
            fs::write(self.coordinator.path(file), config).unwrap();
        }
    }

    pub async fn run(&self, line: &str) -> Result<String, String> {
        self.coordinator.run(line).await
    }

    pub async fn arguments(&self, pool: &str) -> BootArguments {
        let line = self.run(&format!("user-data demo/{pool} --format talos")).await.unwrap();
        let value = |name| line.split_whitespace().find_map(|word| word.strip_prefix(name)).unwrap();
        let packed = STANDARD.decode(value("talos.config.early=")).unwrap();
        let early =
            std::io::read_to_string(ruzstd::decoding::StreamingDecoder::new(&packed[..]).unwrap()).unwrap();
        let early = yaml(&early);
        assert_eq!(early["kind"], "TrustedRootsConfig");
        BootArguments {
            url: value("talos.config=").to_owned(),
            roots: early["certificates"].as_str().unwrap().to_owned(),
        }
    }

    pub async fn cluster(&self) -> Value {
        self.coordinator.get("clusters").await.remove(0)
    }

    /// The node, once its reason has this in it.
    pub async fn node_saying(&self, name: &str, part: &str) -> Value {
        let says = |node: &Value| node["reason"].as_str().unwrap().contains(part);
        eventually(part, async || Some(self.coordinator.node(name).await).filter(says)).await
    }
}

pub fn yaml(text: &str) -> Value {
    muster_common::spec::yaml_as_json(text.as_bytes()).unwrap()
}

pub fn endpoint_in(config: &str) -> Value {
    yaml(config)["cluster"]["controlPlane"]["endpoint"].clone()
}
