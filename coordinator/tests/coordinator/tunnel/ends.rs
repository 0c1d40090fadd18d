//! The two ends of a tunnel.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::pin::crypto_provider;
use muster_common::spec::yaml_as_json;
use muster_common::wire::{
    Delivery, Refusal, TUNNEL_HEADER, TUNNEL_PROTOCOL, TUNNEL_ROUTE, TaskOutcome, route,
};
use reqwest::{Method, StatusCode, Upgraded};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::support::agent::send;
use crate::support::coordinator::outcome;
use crate::support::{Agent, Coordinator};

/// Goes by a kubeconfig alone, as far as the proxy's answer.
pub struct Kubectl {
    cluster: Value,
    /// A certificate and its key, in PEM.
    pub identity: Option<Vec<u8>>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn decoded(value: &Value) -> Vec<u8> {
    STANDARD.decode(text(value)).unwrap()
}

impl Kubectl {
    pub async fn new(coordinator: &Coordinator, flags: &str) -> Self {
        let file = coordinator.run(&format!("kubeconfig demo {flags}")).await.unwrap();
        let config = yaml_as_json(file.as_bytes()).unwrap();
        let user = &config["users"][0]["user"];
        let identity = match user["exec"]["args"].as_array() {
            Some(arguments) => {
                let mut plugin = coordinator.command(&arguments.iter().map(text).collect::<Vec<_>>());
                let said = outcome(plugin.output().await.unwrap()).unwrap();
                let status = &serde_json::from_str::<Value>(&said).unwrap()["status"];
                [text(&status["clientCertificateData"]), text(&status["clientKeyData"])].concat().into()
            }
            None => [decoded(&user["client-certificate-data"]), decoded(&user["client-key-data"])].concat(),
        };
        Self { cluster: config["clusters"][0]["cluster"].clone(), identity: Some(identity) }
    }

    pub async fn connect(&self) -> Result<TlsStream<TcpStream>, String> {
        self.ask(&format!("CONNECT {}:443", self.address("server"))).await
    }

    /// Fails with the status line, which is all that kubectl shows.
    pub async fn ask(&self, request: &str) -> Result<TlsStream<TcpStream>, String> {
        let name = text(&self.cluster["tls-server-name"]).to_owned().try_into().unwrap();
        let stream = TcpStream::connect(self.address("proxy-url")).await.unwrap();
        let mut stream = TlsConnector::from(Arc::new(self.tls())).connect(name, stream).await.unwrap();
        stream.write_all(format!("{request} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap());
        }
        let status = String::from_utf8(head).unwrap().lines().next().unwrap().to_owned();
        if status == "HTTP/1.1 200 OK" { Ok(stream) } else { Err(status) }
    }

    fn address(&self, field: &str) -> &str {
        text(&self.cluster[field]).strip_prefix("https://").unwrap()
    }

    fn tls(&self) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        let trusted = decoded(&self.cluster["certificate-authority-data"]);
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&trusted).map(Result::unwrap));
        let builder = ClientConfig::builder_with_provider(crypto_provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let Some(pem) = &self.identity else { return builder.with_no_client_auth() };
        let chain = vec![CertificateDer::from_pem_slice(pem).unwrap()];
        builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem).unwrap()).unwrap()
    }
}

pub struct Controller(pub Agent);

impl Controller {
    /// Waits to be summoned, takes a connection, and says nothing yet.
    pub async fn pick_up(&self) -> Upgraded {
        let mut have = None;
        loop {
            let request = self.0.request(Method::GET, route::ASSIGNMENT).query(&[("have", have)]);
            let response = send(request.header(TUNNEL_HEADER, "1")).await.unwrap();
            if response.headers().contains_key(TUNNEL_HEADER) {
                return stand_by(&self.0).await.unwrap();
            }
            have = Some(response.json::<Delivery>().await.expect("a summons came").tag);
        }
    }

    pub async fn carry(&self) -> Upgraded {
        let mut stream = self.pick_up().await;
        stream.write_all(b"\n").await.unwrap();
        stream
    }

    /// Until it is removed.
    pub async fn do_tasks(&mut self) {
        while let Ok(assignment) = self.0.next().await {
            if !assignment.tasks.is_empty() {
                let done = assignment.tasks.into_iter().map(|task| (task.id, TaskOutcome::Done));
                self.0.report.tasks = done.collect();
                let report = self.0.request(Method::POST, route::REPORT).json(&self.0.report);
                let _ = send(report).await;
            }
        }
    }

    pub async fn refuse(&self, why: &str) {
        self.pick_up().await.write_all(format!("{why}\n").as_bytes()).await.unwrap();
    }
}

pub async fn stand_by(agent: &Agent) -> Result<Upgraded, Refusal> {
    let request = agent.request(Method::GET, TUNNEL_ROUTE).header("connection", "upgrade");
    let response = request.header("upgrade", TUNNEL_PROTOCOL).send().await.unwrap();
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(response.json().await.unwrap());
    }
    Ok(response.upgrade().await.unwrap())
}
