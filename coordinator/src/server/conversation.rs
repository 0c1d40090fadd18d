//! The requests of one connection.
//!
//! hyper reads them all. But it keeps 20 kB for a connection, so while a request for an assignment is held,
//! the stream is taken back from it.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use muster_common::wire::REPORT_AFTER_HEADER;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::api::polls::Poll;
use crate::api::{self, Peer};
use crate::fleet::Coordinator;
use crate::limits::LARGEST_HEAD;

/// Longer than the pause between an agent's heartbeats.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
/// For an assignment over a poor link. An agent waits no longer.
const SENDING_LIMIT: Duration = Duration::from_secs(120);
/// An agent waits 5 s longer than its request is held.
const LONGEST_GIVING_WAY: Duration = Duration::from_secs(2);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

pub async fn converse<S: Stream>(
    coordinator: &Arc<Coordinator>,
    router: &Router,
    mut stream: Box<S>,
    peer: Peer,
) -> Result<()> {
    let mut vigil = None;
    loop {
        let served = Box::pin(serve_until_poll(coordinator, router, stream, &peer)).await?;
        let Some((poll, taken_back)) = served else { return Ok(()) };
        stream = taken_back;
        let response = tokio::select! {
            biased;
            answer = poll.answer(coordinator, &mut vigil) => answer.into_response(),
            // The agent has hung up, since none sends anything before it has its answer.
            _ = stream.read_u8() => return Ok(()),
        };
        let is_last = response.headers().contains_key(header::CONNECTION);
        let is_one_of_many = response.headers().contains_key(REPORT_AFTER_HEADER);
        Box::pin(timeout(SENDING_LIMIT, send(&mut stream, response))).await??;
        if is_last {
            return Ok(timeout(IDLE_LIMIT, stream.shutdown()).await??);
        }
        if is_one_of_many {
            // Its next request says nothing new, and others still wait for the change.
            let _ = Box::pin(timeout(LONGEST_GIVING_WAY, coordinator.give_way())).await;
        }
    }
}

/// `None` if the connection has ended, or has become a tunnel.
async fn serve_until_poll<S: Stream>(
    coordinator: &Arc<Coordinator>,
    router: &Router,
    stream: S,
    peer: &Peer,
) -> Result<Option<(Poll, S)>> {
    let (router, (found, mut polls)) = (TowerToHyperService::new(router.clone()), mpsc::channel(1));
    let service = service_fn(|mut request: hyper::Request<Incoming>| {
        if let Some(refusal) = api::shed(coordinator, &request) {
            return ready(Ok(refusal)).boxed();
        }
        match Poll::read(peer, &request) {
            Ok(Some(poll)) => {
                let _ = found.try_send(poll);
                pending().boxed()
            }
            Ok(None) => {
                request.extensions_mut().insert(peer.clone());
                router.call(request).boxed()
            }
            Err(refusal) => ready(Ok(refusal.into_response())).boxed(),
        }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(LARGEST_HEAD);
    let mut connection = http.serve_connection(TokioIo::new(stream), service).with_upgrades();
    let poll = tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended.map(|()| None)?),
        poll = polls.recv() => poll,
    };
    let parts = connection.into_parts().context("the connection has been upgraded")?;
    ensure!(parts.read_buf.is_empty(), "more was sent behind a request for an assignment");
    Ok(poll.map(|poll| (poll, parts.io.into_inner())))
}

async fn send(stream: &mut impl Stream, response: Response) -> Result<()> {
    let (mut head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    if head.status != StatusCode::NO_CONTENT {
        head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    }
    let mut message = format!("HTTP/1.1 {}\r\n", head.status).into_bytes();
    for (name, value) in &head.headers {
        for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
            message.extend_from_slice(part);
        }
    }
    message.extend_from_slice(b"\r\n");
    message.extend_from_slice(&body);
    stream.write_all(&message).await?;
    Ok(stream.flush().await?)
}
