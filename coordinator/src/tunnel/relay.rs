//! Reaching a controller whose agent is connected to another coordinator.

use std::time::Duration;

use anyhow::Context;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use hyper_util::rt::TokioIo;
use muster_common::ids::{ClusterId, NodeId};
use muster_common::wire::{Refusal, TUNNEL_PROTOCOL};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};

use super::call::{PATIENCE, STAGGER};
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::{Cluster, Member};

const CARRIER_HEADER: &str = "muster-carrier";

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

type Called = Result<(NodeId, Box<dyn Duplex>), String>;

/// Takes the first stream that this coordinator or any other gets.
pub(super) async fn call_anywhere(coordinator: &Coordinator, cluster: &Cluster) -> Called {
    let is_heard_here = coordinator.tunnels.hears_a_carrier(cluster);
    let (here, peers) = (coordinator.tunnels.call(cluster), coordinator.peers.others());
    let mut calls =
        vec![async { here.await.map(|(node, stream)| (node, Box::new(stream) as Box<dyn Duplex>)) }.boxed()];
    for peer in &peers {
        calls.push(
            async move {
                tokio::time::sleep(if is_heard_here { STAGGER } else { Duration::ZERO }).await;
                let called = call_through(coordinator, peer, cluster.id()).await;
                called.map_err(|error| format!("through the coordinator at {}: {error:#}", peer.url))
            }
            .boxed(),
        );
    }
    select_ok(calls).await.map(|(called, _)| called)
}

async fn call_through(
    coordinator: &Coordinator,
    peer: &Member,
    cluster: &ClusterId,
) -> anyhow::Result<(NodeId, Box<dyn Duplex>)> {
    let request = coordinator.peers.request(peer, Method::GET, &format!("tunnel/{cluster}"));
    let request = request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, TUNNEL_PROTOCOL);
    let response =
        tokio::time::timeout(PATIENCE + 2 * STAGGER, request.send()).await.context("no answer")??;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(response.json::<Refusal>().await?.into());
    }
    let carrier = response.headers().get(CARRIER_HEADER).context("it names no carrier")?.to_str()?.parse()?;
    Ok((carrier, Box::new(response.upgrade().await?)))
}

/// The other coordinator has checked the pass, and ends the stream if the carrier is lost.
pub async fn answer(coordinator: &Coordinator, cluster: &ClusterId, request: Request) -> Result<Response> {
    let slot = coordinator.tunnels.reserve(cluster).map_err(Error::unavailable)?;
    let cluster = coordinator.store().read().await?.cluster(cluster).await?;
    let cluster = cluster.ok_or_else(|| Error::not_found("the cluster has been deleted"))?;
    let (node, mut server) = coordinator.tunnels.call(&cluster).await.map_err(Error::unavailable)?;
    tokio::spawn(async move {
        let _slot = slot;
        if let Ok(client) = hyper::upgrade::on(request).await {
            let _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    });
    let headers = [(header::CONNECTION, "upgrade"), (header::UPGRADE, TUNNEL_PROTOCOL)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers, [(CARRIER_HEADER, node.as_str())]).into_response())
}
