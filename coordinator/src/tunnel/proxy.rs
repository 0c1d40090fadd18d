//! kubectl's end. It is an HTTPS proxy in form only: the pass says where a connection leads.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use muster_common::timestamp::Timestamp;
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

use super::{Pass, host_of, relay};
use crate::fleet::Coordinator;
use crate::limits::LARGEST_HEAD;

const REQUEST_LIMIT: Duration = Duration::from_secs(20);

type Refusal = (StatusCode, String);

pub async fn serve(coordinator: &Arc<Coordinator>, stream: TlsStream<TcpStream>) -> Result<()> {
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
    let service = service_fn(|request| async {
        let connected = connect(coordinator, certificate.as_deref(), request).await;
        Ok::<_, Infallible>(connected.map_or_else(refuse, |()| Response::new(Body::empty())))
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(REQUEST_LIMIT).max_buf_size(LARGEST_HEAD);
    Ok(http.serve_connection(TokioIo::new(stream), service).with_upgrades().await?)
}

async fn connect(
    coordinator: &Arc<Coordinator>,
    certificate: Option<&[u8]>,
    request: Request<Incoming>,
) -> Result<(), Refusal> {
    let forbidden = |why: String| (StatusCode::FORBIDDEN, why);
    let unavailable = |why: String| (StatusCode::SERVICE_UNAVAILABLE, why);
    if request.method() != Method::CONNECT {
        let why = "this is the coordinator, which belongs in a kubeconfig's proxy-url and not in its server";
        return Err((StatusCode::METHOD_NOT_ALLOWED, why.to_owned()));
    }
    let pass = Pass::of(certificate, &coordinator.authority, Timestamp::now())
        .map_err(|error| forbidden(error.to_string()))?;
    let slot = coordinator.tunnels.reserve(&pass.cluster).map_err(|error| unavailable(error.to_string()))?;
    let cluster = async { coordinator.store().read().await?.cluster(&pass.cluster).await }.await;
    let cluster = cluster
        .map_err(|error| {
            tracing::error!("cannot open a tunnel: {error:#}");
            unavailable("the coordinator failed; its log says why".to_owned())
        })?
        .ok_or_else(|| forbidden("the cluster that this kubeconfig is for has been deleted".to_owned()))?;
    let host = host_of(cluster.name());
    if !request.uri().host().is_some_and(|asked| asked.eq_ignore_ascii_case(&host)) {
        return Err(forbidden(format!("these credentials lead only to https://{host}")));
    }
    let (node, mut server) = relay::call_anywhere(coordinator, &cluster).await.map_err(unavailable)?;
    let coordinator = coordinator.clone();
    tokio::spawn(async move {
        let _slot = slot;
        let Ok(mut client) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
        tokio::select! {
            _ = copy_bidirectional(&mut client, &mut server) => {}
            () = coordinator.loss_of_carrier(&pass.cluster, &node) => {}
        }
    });
    Ok(())
}

/// Of a proxy's answer, kubectl shows only the status line.
fn refuse((status, why): Refusal) -> Response {
    let mut response = (status, [(header::CONNECTION, "close")], format!("{why}\n")).into_response();
    if let Ok(phrase) = ReasonPhrase::try_from(format!("muster: {why}")) {
        response.extensions_mut().insert(phrase);
    }
    response
}
