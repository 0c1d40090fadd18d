//! HTTP/1.1 over TLS to a port of loopback, with the real agent's limits.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use hyper::http::request::Builder;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;
use nix::sys::socket::{setsockopt, sockopt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpSocket;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const CONNECT_LIMIT: Duration = Duration::from_secs(4);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(8);
const BODY_LIMIT: Duration = Duration::from_secs(120);
const LARGEST_BUFFER: usize = 128 << 10;

pub type Request = hyper::Request<Full<Bytes>>;

pub fn request(head: Builder, body: Vec<u8>) -> Request {
    let head = if body.is_empty() { head } else { head.header(CONTENT_TYPE, "application/json") };
    head.header(HOST, "127.0.0.1").body(body.into()).expect("the simulator's requests are valid")
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub async fn read(response: hyper::Response<Incoming>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = timeout(BODY_LIMIT, body.collect()).await.context("the answer stalled")??.to_bytes();
        Ok(Self { status: head.status, headers: head.headers, body })
    }

    pub fn number(&self, header: &str) -> Option<u64> {
        self.headers.get(header)?.to_str().ok()?.parse().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.number(RETRY_AFTER.as_str()).map(Duration::from_secs)
    }

    /// The hint of a coordinator that is overloaded.
    pub fn overload(&self) -> Option<Duration> {
        let is_busy = matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        self.retry_after().filter(|_| is_busy)
    }
}

pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    driver: AbortHandle,
}

impl Connection {
    /// `descriptor` is given back when the socket closes.
    pub async fn open(
        from: Ipv4Addr,
        port: u16,
        name: &'static str,
        tls: Arc<ClientConfig>,
        descriptor: Option<OwnedSemaphorePermit>,
    ) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        // The port is then chosen for this pair of addresses alone, so the ephemeral range never runs out.
        setsockopt(&socket, sockopt::IpBindAddressNoPort, &true)?;
        socket.bind(SocketAddr::from((from, 0)))?;
        let connecting = socket.connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let stream = timeout(CONNECT_LIMIT, connecting).await.context("no connection in time")??;
        stream.set_nodelay(true)?;
        setsockopt(&stream, sockopt::KeepAlive, &true)?;
        setsockopt(&stream, sockopt::TcpKeepIdle, &10)?;
        setsockopt(&stream, sockopt::TcpKeepInterval, &3)?;
        setsockopt(&stream, sockopt::TcpKeepCount, &3)?;
        let handshake = TlsConnector::from(tls).connect(ServerName::try_from(name)?, stream);
        let stream = timeout(HANDSHAKE_LIMIT, handshake).await.context("the TLS handshake stalled")??;
        let stream = TokioIo::new(Box::new(stream));
        let (sender, connection) =
            http1::Builder::new().max_buf_size(LARGEST_BUFFER).handshake(stream).await?;
        let driver = tokio::spawn(async move {
            let _descriptor = descriptor;
            connection.await
        });
        Ok(Self { sender, driver: driver.abort_handle() })
    }

    pub async fn begin(&mut self, request: &Request, limit: Duration) -> Result<hyper::Response<Incoming>> {
        let exchange = async {
            self.sender.ready().await?;
            self.sender.send_request(request.clone()).await
        };
        Ok(timeout(limit, exchange).await.context("no answer in time")??)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
