//! HTTP/1.1 over TLS, one request at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONTENT_TYPE, HOST, HeaderName, RETRY_AFTER};
use hyper::{HeaderMap, Method, StatusCode};
use hyper_util::rt::TokioIo;
use muster_common::digest::Sha256;
use muster_common::endpoint::Endpoint;
use muster_common::pin::crypto_provider;
use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::dial::dial;
use super::outgoing::{FileBody, Progress};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(8);
const USUAL_LIMIT: Duration = Duration::from_secs(10);
const LARGEST_BODY: usize = 64 << 20;
const LARGEST_BUFFER: usize = 128 << 10;

/// It has no `Debug`, since headers and bodies hold secrets.
#[derive(Clone)]
pub struct Request {
    method: Method,
    path: String,
    headers: Vec<(HeaderName, String)>,
    body: Bytes,
    /// Streamed in place of `body`.
    file: Option<PathBuf>,
    limit: Duration,
}

impl Request {
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            path: path.into(),
            headers: Vec::new(),
            body: Bytes::new(),
            file: None,
            limit: USUAL_LIMIT,
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::new(Method::POST, path).body("application/json", body)
    }

    /// Its time limit begins anew for as long as the file gets further.
    pub fn put_file(path: impl Into<String>, file: &Path) -> Self {
        Self { file: Some(file.to_owned()), ..Self::new(Method::PUT, path) }
    }

    pub fn merge_patch(path: impl Into<String>, patch: &impl Serialize) -> Self {
        Self::new(Method::PATCH, path).body("application/merge-patch+json", patch)
    }

    /// A server-side apply of an object that is JSON already.
    pub fn apply(path: impl Into<String>, object: &str) -> Self {
        let request = Self { body: object.to_owned().into(), ..Self::new(Method::PATCH, path) };
        request.header(CONTENT_TYPE, "application/apply-patch+yaml")
    }

    fn body(self, kind: &str, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("the agent's documents are valid JSON").into();
        Self { body, ..self }.header(CONTENT_TYPE, kind)
    }

    pub fn header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn digest(&self) -> Sha256 {
        Sha256::of(&self.body)
    }

    /// How long the answer may take to begin, and then to end.
    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub retry_after: Option<Duration>,
    pub body: Bytes,
}

impl Response {
    pub async fn read(response: hyper::Response<Incoming>, limit: Duration) -> Result<Self> {
        let (head, body) = response.into_parts();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body =
            timeout(limit, Limited::new(body, LARGEST_BODY).collect()).await.context("the answer stalled")?;
        let body = body.map_err(|error| anyhow!("the answer broke off: {error}"))?.to_bytes();
        let retry_after = seconds.map(Duration::from_secs);
        Ok(Self { status: head.status, headers: head.headers, retry_after, body })
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own message may quote a secret.
        serde_json::from_slice(&self.body)
            .map_err(|error| anyhow!("this agent cannot understand the answer, at byte {}", error.column()))
    }
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    sender: http1::SendRequest<Either<Full<Bytes>, FileBody>>,
    driver: AbortHandle,
    authority: String,
}

impl Connection {
    /// Connects to `endpoint`, and asks TLS for `server_name`.
    pub async fn open(endpoint: &Endpoint, server_name: &str, tls: ClientConfig) -> Result<Self> {
        Self::secure(dial(endpoint).await?, endpoint, server_name, tls).await
    }

    pub async fn secure(
        stream: TcpStream,
        endpoint: &Endpoint,
        name: &str,
        tls: ClientConfig,
    ) -> Result<Self> {
        let handshake =
            TlsConnector::from(Arc::new(tls)).connect(ServerName::try_from(name.to_owned())?, stream);
        Self::over(timeout(HANDSHAKE_LIMIT, handshake).await.context("the TLS handshake stalled")??, endpoint)
            .await
    }

    pub async fn over(stream: impl Stream + 'static, endpoint: &Endpoint) -> Result<Self> {
        // Boxed, so that the agent holds one copy of the HTTP client.
        let stream: Box<dyn Stream> = Box::new(stream);
        let (sender, connection) =
            http1::Builder::new().max_buf_size(LARGEST_BUFFER).handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            driver: tokio::spawn(connection.with_upgrades()).abort_handle(),
            authority: endpoint.to_string(),
        })
    }

    /// Sends a request, and leaves the answer's body to be streamed.
    pub async fn begin(&mut self, request: &Request) -> Result<hyper::Response<Incoming>> {
        let head = hyper::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(HOST, &self.authority);
        let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let progress = Progress::default();
        let message = head.body(match &request.file {
            Some(path) => Either::Right(FileBody::open(path, progress.clone())?),
            None => Either::Left(Full::new(request.body.clone())),
        })?;
        let mut exchange = std::pin::pin!(async {
            self.sender.ready().await?;
            self.sender.send_request(message).await
        });
        loop {
            if let Ok(answer) = timeout(request.limit, &mut exchange).await {
                return Ok(answer?);
            }
            ensure!(progress.was_made(), "no answer within {} s", request.limit.as_secs());
        }
    }

    pub async fn send(&mut self, request: &Request) -> Result<Response> {
        Response::read(self.begin(request).await?, request.limit).await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// Starts a configuration that trusts only the CA in `pem`.
pub fn trusting(pem: &str) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let mut roots = RootCertStore::empty();
    parse_certificates(pem.as_bytes())?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    let builder =
        ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots))
}

pub fn parse_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect();
    ensure!(!chain.is_empty(), "the PEM text holds no certificate");
    Ok(chain)
}

pub fn parse_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem).map_err(|_| anyhow!("the PEM text holds no private key"))
}
