//! From a name to an open TCP connection.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use muster_common::endpoint::{Endpoint, has_no_route, no_reachable_address};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::dns::Resolver;

const CONNECT_LIMIT: Duration = Duration::from_secs(4);
/// An address's head start on the next, so that a dead one costs little.
const STAGGER: Duration = Duration::from_millis(250);

pub async fn dial(endpoint: &Endpoint) -> Result<TcpStream> {
    let mut attempts = JoinSet::new();
    let addresses = resolve(endpoint).await?;
    for (turn, &ip) in (0..).zip(&addresses) {
        let address = SocketAddr::new(ip, endpoint.port.unwrap_or(443));
        attempts.spawn(async move {
            if turn > 0 {
                sleep(STAGGER * turn).await;
            }
            timeout(CONNECT_LIMIT, TcpStream::connect(address)).await
        });
    }
    // An address of a family that this machine lacks says nothing about the others.
    let mut failure = None;
    while let Some(attempt) = attempts.join_next().await {
        match attempt? {
            Ok(Ok(stream)) => return tune(&stream).map(|()| stream),
            Ok(Err(error)) if has_no_route(&error) => {}
            Ok(Err(error)) => failure = failure.or(Some(error.into())),
            Err(_) => failure = failure.or(Some(anyhow!("no answer within {} s", CONNECT_LIMIT.as_secs()))),
        }
    }
    Err(failure.unwrap_or_else(|| anyhow!(no_reachable_address(endpoint.host(), &addresses))))
}

/// A peer that vanished is noticed within 20 s, even during a long poll.
fn tune(stream: &TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &10)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &3)?;
    setsockopt(stream, sockopt::TcpKeepCount, &3)?;
    Ok(())
}

async fn resolve(endpoint: &Endpoint) -> Result<Vec<IpAddr>> {
    if let Some(ip) = endpoint.ip() {
        return Ok(vec![ip]);
    }
    if endpoint.is_loopback() {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    let host = endpoint.host();
    // Both files are read at each try, because the network may have come up since the last.
    let listed = in_hosts(&std::fs::read_to_string("/etc/hosts").unwrap_or_default(), host);
    if !listed.is_empty() {
        return Ok(listed);
    }
    let resolver = Resolver::new(&std::fs::read("/etc/resolv.conf").unwrap_or_default());
    resolver.addresses(host).await.with_context(|| format!("cannot resolve {host}"))
}

fn in_hosts(hosts: &str, host: &str) -> Vec<IpAddr> {
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let ip = words.next()?.parse().ok()?;
        words.any(|name| name.eq_ignore_ascii_case(host)).then_some(ip)
    };
    hosts.lines().filter_map(address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_hosts_file() {
        let hosts =
            "10.0.0.1 a Muster.lan\n#10.0.0.2 muster.lan\n10.0.0.3 b # muster.lan\nfd00::1\tmuster.lan";
        assert_eq!(
            in_hosts(hosts, "muster.lan"),
            ["10.0.0.1", "fd00::1"].map(|ip| ip.parse::<IpAddr>().unwrap())
        );
    }
}
