//! Accepts connections, tells TLS from plain HTTP, and notes who each peer is.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use futures_util::future::BoxFuture;
use nix::sys::socket::{setsockopt, sockopt};
use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use super::conversation::{Stream, converse};
use super::own_certificate::OwnCertificate;
use super::tls::Tls;
use crate::api::{self, Peer};
use crate::fleet::Coordinator;
use crate::limits::{Connections, Holder, Ticket};
use crate::pki::NodeClaim;
use crate::tunnel;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(20);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

struct Entrance {
    coordinator: Arc<Coordinator>,
    tls: Tls,
    own: Option<OwnCertificate>,
    router: Router,
    connections: Arc<Connections>,
}

pub async fn serve(
    listener: TcpListener,
    coordinator: Arc<Coordinator>,
    tls: Tls,
    own: Option<OwnCertificate>,
) {
    let (router, connections) =
        (api::router(coordinator.clone()), Connections::new(coordinator.equipment.capacity.limit()));
    let entrance = Arc::new(Entrance { coordinator, tls, own, router, connections });
    loop {
        let place = entrance.coordinator.equipment.capacity.place().await;
        match listener.accept().await {
            Ok((stream, from)) => {
                let entrance = entrance.clone();
                tokio::spawn(async move {
                    // A connection that fails is its peer's concern, and the internet has many.
                    let _ = entrance.welcome(stream, from.ip().to_canonical()).await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

impl Entrance {
    async fn welcome(&self, stream: TcpStream, address: IpAddr) -> Result<()> {
        let mut ticket = self.admit(Holder::Stranger(address.into()))?;
        // Each stage is boxed, so that a connection carries room only for the one that it is in.
        let conversation = Box::pin(self.greet(stream, address, &mut ticket)).await?;
        conversation.await
    }

    fn admit(&self, holder: Holder) -> Result<Ticket> {
        let ticket = self.connections.admit(holder);
        if ticket.is_none() {
            self.coordinator.equipment.capacity.count_refusal();
        }
        ticket.context("it holds too many connections")
    }

    async fn greet(
        &self,
        stream: TcpStream,
        address: IpAddr,
        ticket: &mut Ticket,
    ) -> Result<BoxFuture<'_, Result<()>>> {
        tune(&stream)?;
        let mut first = [0];
        timeout(HANDSHAKE_LIMIT, stream.peek(&mut first)).await??;
        if first != [TLS_HANDSHAKE_RECORD] {
            return Ok(self.converse(stream, Peer { address, encrypted: false, claim: None }));
        }
        let hello = timeout(HANDSHAKE_LIMIT, LazyConfigAcceptor::new(Acceptor::default(), stream)).await??;
        let is_tunnel = hello.client_hello().server_name() == Some(tunnel::SERVER_NAME);
        let config = match self.own.as_ref().and_then(|own| own.config_for(&hello.client_hello())) {
            Some(config) => config,
            None => self.tls.config_for(&self.coordinator.authority, hello.client_hello().server_name())?,
        };
        let stream = timeout(HANDSHAKE_LIMIT, hello.into_stream(config)).await??;
        if is_tunnel {
            allow_pauses(stream.get_ref().0)?;
            return Ok(Box::pin(tunnel::proxy::serve(&self.coordinator, stream)));
        }
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let claim = leaf.map(|leaf| NodeClaim::of(leaf)).transpose()?;
        if let Some(claim) = &claim {
            *ticket = self.admit(Holder::Node(claim.key))?;
            allow_pauses(stream.get_ref().0)?;
        }
        Ok(self.converse(stream, Peer { address, encrypted: true, claim }))
    }

    fn converse(&self, stream: impl Stream, peer: Peer) -> BoxFuture<'_, Result<()>> {
        Box::pin(converse(&self.coordinator, &self.router, Box::new(stream), peer))
    }
}

/// A tunnel has no idle limit. Probes keep its place in a NAT, and end it if its peer has vanished.
fn tune(stream: &TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &25)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &10)?;
    setsockopt(stream, sockopt::TcpKeepCount, &4)?;
    // As long as the probes take. It also ends a peer that is there, and reads nothing of its answer.
    setsockopt(stream, sockopt::TcpUserTimeout, &65_000)?;
    Ok(())
}

/// Either end of a tunnel stops reading for as long as a person's pager does.
fn allow_pauses(stream: &TcpStream) -> Result<()> {
    Ok(setsockopt(stream, sockopt::TcpUserTimeout, &0)?)
}
