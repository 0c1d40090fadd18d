//! Where to listen, and what to call ourselves, when nobody has said.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use muster_common::endpoint::{CoordinatorUrl, Endpoint};
use tokio::net::TcpListener;

pub const DEFAULT_PORT: u16 = 7543;

/// `ADDRESS:PORT`, `:PORT` or a bare address.
pub async fn listen(address: Option<&str>) -> Result<TcpListener> {
    let address = address.map_or_else(|| format!(":{DEFAULT_PORT}"), str::to_owned);
    let bound =
        match (address.parse::<IpAddr>(), address.strip_prefix(':').and_then(|port| port.parse().ok())) {
            (Ok(ip), _) => TcpListener::bind((ip, DEFAULT_PORT)).await,
            // The IPv6 socket takes both families, where the machine has IPv6.
            (_, Some(port)) => {
                let anywhere = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
                TcpListener::bind(&anywhere.map(|ip| SocketAddr::new(ip, port))[..]).await
            }
            _ => TcpListener::bind(&address).await,
        };
    let bound = bound
        .with_context(|| format!("cannot listen on {address}; choose another with --listen ADDRESS:PORT"))?;
    // The usual 128 would drop the connections of a fleet that returns at once.
    nix::sys::socket::listen(&bound, nix::sys::socket::Backlog::MAXALLOWABLE)?;
    Ok(bound)
}

/// How this machine itself reaches the listener.
pub fn local_url(bound: SocketAddr) -> CoordinatorUrl {
    url(bound, || None)
}

/// A guess at how other machines reach it.
pub fn guessed_url(bound: SocketAddr) -> CoordinatorUrl {
    url(bound, || outward_address(bound.is_ipv6()))
}

fn url(bound: SocketAddr, if_anywhere: impl FnOnce() -> Option<IpAddr>) -> CoordinatorUrl {
    let ip = if bound.ip().is_unspecified() { if_anywhere() } else { Some(bound.ip()) };
    CoordinatorUrl(Endpoint::from(ip.unwrap_or(Ipv4Addr::LOCALHOST.into())).or_port(bound.port()))
}

/// Prefers the interface of the default route, and IPv4.
fn outward_address(ipv6_too: bool) -> Option<IpAddr> {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default = routes
        .lines()
        .find_map(|route| Some(route.split_once("\t00000000\t")?.0).filter(|name| !name.contains('\t')));
    let usable = nix::ifaddrs::getifaddrs().ok()?.filter_map(|interface| {
        let address = interface.address?;
        let v4 =
            address.as_sockaddr_in().map(|v4| v4.ip()).filter(|ip| !ip.is_link_local()).map(IpAddr::from);
        let v6 =
            address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| ipv6_too && !ip.is_unicast_link_local());
        let ip = v4.or(v6.map(IpAddr::from)).filter(|ip| !ip.is_loopback())?;
        Some((Some(&*interface.interface_name) != default, ip.is_ipv6(), ip))
    });
    usable.min_by_key(|(other_interface, ipv6, _)| (*other_interface, *ipv6)).map(|(.., ip)| ip)
}
