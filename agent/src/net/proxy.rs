//! Going through an HTTP proxy.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::endpoint::Endpoint;
use muster_common::secret::Secret;
use muster_common::wire::ProxyServer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::dial::dial;

const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: usize = 16 << 10;

/// A connection to `target`, through `proxy` if there is one.
pub async fn reach(target: &Endpoint, proxy: Option<&ProxyServer>) -> Result<TcpStream> {
    let Some(proxy) = proxy else { return dial(target).await };
    let target = &target.or_port(443);
    let tunnel = async {
        let mut stream = dial(&proxy.endpoint).await?;
        let asked = tokio::time::timeout(ANSWER_LIMIT, ask_for_tunnel(&mut stream, target, proxy));
        asked.await.context("no answer").flatten().map(|()| stream)
    };
    tunnel.await.with_context(|| format!("through the proxy {}", proxy.endpoint))
}

async fn ask_for_tunnel(stream: &mut TcpStream, target: &Endpoint, proxy: &ProxyServer) -> Result<()> {
    let credentials =
        proxy.credentials.as_ref().map(|both| format!("Proxy-Authorization: {}\r\n", basic(both)));
    let request =
        format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", credentials.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    // Byte by byte, so as to take nothing that belongs to the tunnel.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\n\r\n") && !answer.ends_with(b"\n\n") {
        ensure!(answer.len() < LONGEST_ANSWER, "it does not speak HTTP");
        answer.push(stream.read_u8().await.context("it hung up")?);
    }
    match String::from_utf8_lossy(&answer).split_whitespace().nth(1).and_then(|code| code.parse().ok()) {
        Some(200..=299) => Ok(()),
        Some(407) => bail!("it wants another user or password (407)"),
        Some(403) => bail!("it forbids tunnels to {target} (403)"),
        Some::<u16>(code) => bail!("it answered {code}"),
        None => bail!("it does not speak HTTP"),
    }
}

/// The header's value for a URL's `user:password`.
pub fn basic(credentials: &Secret) -> String {
    let mut decoded = muster_common::text::percent_decoded(credentials.expose());
    if !credentials.expose().contains(':') {
        decoded.push(b':');
    }
    format!("Basic {}", STANDARD.encode(decoded))
}
