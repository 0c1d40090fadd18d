//! Looking at one address from outside, with no credentials.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use muster_common::endpoint::Endpoint;
use muster_common::pin::crypto_provider;
use muster_common::text::printable;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const PATIENCE: Duration = Duration::from_secs(2);
/// In the certificate of every API server, whatever address it is reached at.
pub const ANY_API_SERVER: &str = "kubernetes";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Not even a refusal came back.
    Unreachable(String),
    Closed,
    /// For an API: it did not finish a TLS handshake.
    Open,
    /// Its certificate is not from the cluster's CA.
    Stranger(String),
    /// The cluster's own API, with the status of `/readyz` if it gave one.
    Api(Option<u16>),
}

async fn connect(host: &str, port: u16) -> Result<TcpStream, Answer> {
    match timeout(PATIENCE, TcpStream::connect((host, port))).await {
        Ok(Ok(stream)) => Ok(stream),
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Err(Answer::Closed),
        Ok(Err(error)) => Err(Answer::Unreachable(printable(&error.to_string(), 100))),
        Err(_) => Err(Answer::Unreachable("no answer".to_owned())),
    }
}

pub async fn port(host: &str, port: u16) -> Answer {
    connect(host, port).await.err().unwrap_or(Answer::Open)
}

/// Trusts the cluster's CA alone, so that neither a load balancer nor another cluster passes for it.
pub struct ApiProbe(TlsConnector);

impl ApiProbe {
    pub fn new(ca_pem: &[u8]) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_pem).flatten());
        let config =
            ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
        Ok(Self(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()))
    }

    /// `name` is what the certificate must be for.
    pub async fn ask(&self, at: &Endpoint, name: &str) -> Answer {
        let stream = match connect(at.host(), at.port.unwrap_or(443)).await {
            Ok(stream) => stream,
            Err(answer) => return answer,
        };
        let Ok(name) = ServerName::try_from(name.to_owned()) else { return Answer::Open };
        let mut stream = match timeout(PATIENCE, self.0.connect(name, stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => {
                return match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(why)) => {
                        Answer::Stranger(printable(&why.to_string(), 160))
                    }
                    _ => Answer::Open,
                };
            }
            Err(_) => return Answer::Open,
        };
        let status = async {
            let request = format!("GET /readyz HTTP/1.1\r\nHost: {at}\r\nConnection: close\r\n\r\n");
            stream.write_all(request.as_bytes()).await.ok()?;
            let mut start = [0; "HTTP/1.1 200".len()];
            stream.read_exact(&mut start).await.ok()?;
            str::from_utf8(&start).ok()?.strip_prefix("HTTP/1.")?.split_once(' ')?.1.parse().ok()
        };
        Answer::Api(timeout(PATIENCE, status).await.ok().flatten())
    }
}
