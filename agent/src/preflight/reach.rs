//! Whether a port of another machine can be reached, whether or not anything listens on it yet.

use std::io::{self, ErrorKind};
use std::time::Duration;

use muster_common::endpoint::Endpoint;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::net;

/// Room for a second SYN. The kernel gives a neighbor up after 3 s, and a tie would make reasons flap.
const KNOCK_LIMIT: Duration = Duration::from_millis(2500);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Open,
    /// The way there is clear.
    Refused,
    Blocked(String),
}

pub async fn knock(server: &Endpoint) -> Answer {
    let connected = match server.ip().zip(server.port) {
        Some(address) => timeout(KNOCK_LIMIT, TcpStream::connect(address)).await.map(|stream| Ok(stream?)),
        // A slow resolver must not pass for a firewall, so a name has only the limits of dialing it.
        None => Ok(Box::pin(net::reach(server, None)).await),
    };
    match connected {
        Ok(Ok(_)) => Answer::Open,
        Ok(Err(error)) => (error.downcast_ref::<io::Error>().and_then(|error| of_kind(error.kind())))
            .unwrap_or_else(|| Answer::Blocked(format!("{error:#}"))),
        Err(_) => silence(),
    }
}

fn silence() -> Answer {
    Answer::Blocked("no answer: a firewall drops it, or the machine is off".to_owned())
}

fn of_kind(kind: ErrorKind) -> Option<Answer> {
    let blocked = |why: &str| Some(Answer::Blocked(why.to_owned()));
    match kind {
        ErrorKind::ConnectionRefused => Some(Answer::Refused),
        ErrorKind::TimedOut => Some(silence()),
        // Over IPv4, Linux reports "administratively prohibited" as this too.
        ErrorKind::HostUnreachable => {
            blocked("host unreachable: a firewall rejects it, or the machine is off")
        }
        ErrorKind::PermissionDenied => blocked("a firewall prohibits it"),
        ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable => {
            blocked("this machine has no route there")
        }
        _ => None,
    }
}

/// `ports` are such as `6443/tcp`.
pub fn advice(ports: &[String]) -> String {
    format!(
        "if that machine is up, let this one reach {} on it, in its firewall (`muster-agent check` there prints the \
         commands) and in any security group or load balancer between them",
        ports.join(" and ")
    )
}
