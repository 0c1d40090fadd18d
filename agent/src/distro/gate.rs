//! Finding a server that would admit this node now. Started sooner, a distro backs off for minutes.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::StatusCode;
use hyper::header::AUTHORIZATION;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ports::Service;
use muster_common::wire::{Assignment, Check, Credentials, Peer, Settings};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::k0s;
use super::plan::api_port;
use crate::halt::{Halt, SOON};
use crate::net::{Connection, Request, trusting};
use crate::preflight::reach::{self, Answer};

const PROBE_LIMIT: Duration = Duration::from_secs(3);
/// Each server's head start on the next.
const STAGGER: Duration = Duration::from_millis(100);
/// The longer head start of addresses inside the cluster on those outside.
const OUTSIDE_DELAY: Duration = Duration::from_millis(500);

/// What a node may join through, best first, each with how long to hold its probe back.
pub fn candidates(
    assignment: &Assignment,
    settings: &Settings,
    servers: &[Peer],
) -> Vec<(Endpoint, Duration)> {
    let worker = assignment.role == Role::Worker;
    let port = if assignment.distro == Distro::K0s && !worker {
        k0s::join_port(settings)
    } else {
        api_port(settings)
    };
    if let Some(endpoint) = settings.endpoint.as_ref().filter(|_| worker) {
        return vec![(endpoint.or_port(port), Duration::ZERO)];
    }
    let inside = servers.iter().map(|peer| (peer.address, Duration::ZERO));
    // etcd members need each other's own addresses in any case.
    let outside =
        servers.iter().filter(|_| worker).filter_map(|peer| Some((peer.external_address?, OUTSIDE_DELAY)));
    let in_turn = (0..).zip(inside.chain(outside));
    in_turn.map(|(turn, (ip, delay))| (Endpoint::from(ip).or_port(port), delay + STAGGER * turn)).collect()
}

pub async fn find_server(
    assignment: &Assignment,
    candidates: &[(Endpoint, Duration)],
) -> Result<Endpoint, Halt> {
    let request = admission_probe(assignment.distro, assignment.role, &assignment.credentials)?;
    let peer_port = etcd_peer_port(assignment);
    let mut probes = JoinSet::new();
    for (server, delay) in candidates.iter().cloned() {
        let (ca, request) = (assignment.credentials.server_ca.clone(), request.clone());
        probes.spawn(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            try_server(&server, &ca, &request, peer_port).await.map(|()| server)
        });
    }
    let (mut causes, mut blocked) = (Vec::new(), Vec::new());
    while let Some(outcome) = probes.join_next().await {
        match outcome.context("a probe broke down")? {
            Ok(server) => return Ok(server),
            Err(Refusal { cause, blocked_port }) => {
                causes.push(cause);
                blocked.extend(blocked_port.map(|port| format!("{port}/tcp")));
            }
        }
    }
    causes.sort();
    blocked.sort();
    blocked.dedup();
    let cause = format!("no controller admits this node yet ({})", causes.join("; "));
    let usual = "if this lasts, see what the controllers report, and check any load balancer";
    Err(Halt::waiting(
        SOON,
        cause,
        if blocked.is_empty() { usual.to_owned() } else { reach::advice(&blocked) },
    ))
}

struct Refusal {
    cause: String,
    blocked_port: Option<u16>,
}

/// The port that a joining controller must reach as well. A member that etcd has added and that cannot
/// talk to the others may cost them their quorum.
fn etcd_peer_port(assignment: &Assignment) -> Option<u16> {
    let setup = assignment.setup.ready()?;
    let mut called = setup.traffic.toward_controllers(assignment.role);
    let peers = called.find(|listener| listener.service == Service::EtcdPeer)?;
    peers.port.port.filter(|_| !setup.host.preflight.skips(Check::Controllers))
}

async fn try_server(
    server: &Endpoint,
    ca: &str,
    request: &Request,
    peer_port: Option<u16>,
) -> Result<(), Refusal> {
    let not_yet = |why: &str| Refusal { cause: format!("{server}: {why}"), blocked_port: None };
    let blocked = |door: &Endpoint, why: &str| Refusal {
        cause: format!("cannot reach {} on {}/tcp: {why}", door.host(), door.port.unwrap_or_default()),
        blocked_port: door.port,
    };
    match reach::knock(server).await {
        Answer::Open => probe(server, ca, request).await.map_err(|error| not_yet(&format!("{error:#}")))?,
        Answer::Refused => return Err(not_yet("connection refused, so nothing listens there yet")),
        Answer::Blocked(why) => return Err(blocked(server, &why)),
    }
    let mut peers = server.clone();
    peers.port = peer_port;
    if peer_port.is_some() && matches!(reach::knock(&peers).await, Answer::Blocked(_)) {
        return Err(blocked(&peers, "etcd needs it, and a firewall is in the way, since other ports answer"));
    }
    Ok(())
}

/// A request that succeeds only where a joiner in `role` would get in.
pub fn admission_probe(distro: Distro, role: Role, credentials: &Credentials) -> Result<Request> {
    let worker_token = credentials.worker_token.expose();
    let (path, authorization) = match (distro, role) {
        (Distro::K3s, _) => {
            ("/v1-k3s/readyz", format!("Basic {}", STANDARD.encode(format!("node:{worker_token}"))))
        }
        // This needs the token's Secret and also the role that lets a kubelet ask for its certificate.
        (Distro::K0s, Role::Worker) => (
            "/apis/certificates.k8s.io/v1/certificatesigningrequests?limit=1",
            format!("Bearer {worker_token}"),
        ),
        (Distro::K0s, _) => {
            let controller =
                credentials.controller.as_ref().context("the assignment lacks a controller's credentials")?;
            ("/v1beta1/ca", format!("Bearer {}", controller.token.expose()))
        }
    };
    Ok(Request::get(path).header(AUTHORIZATION, authorization))
}

pub async fn probe(server: &Endpoint, ca: &str, request: &Request) -> Result<()> {
    let tls = trusting(ca)?.with_no_client_auth();
    let exchange = async { Connection::open(server, server.host(), tls).await?.send(request).await };
    match timeout(PROBE_LIMIT, exchange).await.ok().context("no answer")??.status {
        StatusCode::OK => Ok(()),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => bail!("it does not accept the join token yet"),
        status => bail!("it answers {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assignment, peer};

    #[test]
    fn each_role_joins_on_its_own_port_and_only_workers_use_the_endpoint() {
        let servers = [
            Peer { external_address: Some([203, 0, 113, 1].into()), ..peer("a", "10.0.0.1") },
            peer("b", "fd00::2"),
        ];
        for (distro, role, endpoint, expected) in [
            (Distro::K0s, Role::Worker, None, "10.0.0.1:6443 [fd00::2]:6443 203.0.113.1:6443"),
            (Distro::K0s, Role::Worker, Some("lb"), "lb:6443"),
            (Distro::K0s, Role::Controller, Some("lb:443"), "10.0.0.1:9443 [fd00::2]:9443"),
            (Distro::K3s, Role::Worker, Some("lb:443"), "lb:443"),
            (Distro::K3s, Role::ControllerWorker, Some("lb"), "10.0.0.1:6443 [fd00::2]:6443"),
        ] {
            let settings =
                Settings { endpoint: endpoint.map(|text| text.parse().unwrap()), ..Settings::default() };
            let found = candidates(&assignment(distro, role), &settings, &servers);
            assert_eq!(
                found.iter().map(|(server, _)| server.to_string()).collect::<Vec<_>>().join(" "),
                expected
            );
        }
    }
}
