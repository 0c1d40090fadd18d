//! Asking the name servers of /etc/resolv.conf. libc cannot be asked: a static glibc would load the
//! host's NSS modules.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use resolv_conf::{Config, ScopedIp};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

const ANSWER_LIMIT: Duration = Duration::from_secs(2);

pub struct Resolver {
    servers: Vec<SocketAddr>,
    search: Vec<String>,
    /// A name with fewer dots is tried in the search domains first.
    ndots: usize,
}

impl Resolver {
    pub fn new(resolv_conf: &[u8]) -> Self {
        let (config, _) = Config::parse_with_errors(resolv_conf);
        let address = |server: &ScopedIp| match server {
            ScopedIp::V4(ip) => SocketAddr::from((*ip, 53)),
            ScopedIp::V6(ip, zone) => {
                let index = |zone: &str| zone.parse().ok().or(nix::net::if_::if_nametoindex(zone).ok());
                SocketAddrV6::new(*ip, 53, 0, zone.as_deref().and_then(index).unwrap_or(0)).into()
            }
        };
        let domains = config.get_last_search_or_domain().map(|domain| domain.trim_matches('.').to_owned());
        Self {
            servers: config.nameservers.iter().map(address).collect(),
            search: domains.filter(|domain| !domain.is_empty()).collect(),
            ndots: config.ndots as usize,
        }
    }

    /// An error's text stays the same from try to try, so that it is told only once.
    pub async fn addresses(&self, host: &str) -> Result<Vec<IpAddr>> {
        ensure!(!self.servers.is_empty(), "/etc/resolv.conf names no usable server");
        let mut names: Vec<_> = self.search.iter().map(|domain| format!("{host}.{domain}")).collect();
        names.insert(if host.matches('.').count() < self.ndots { names.len() } else { 0 }, host.to_owned());
        let mut unanswered = false;
        for name in names {
            match self.ask_in_turn(&name).await {
                Some(found) if !found.is_empty() => return Ok(found),
                found => unanswered |= found.is_none(),
            }
        }
        bail!(if unanswered { "no name server answers" } else { "there is no such name" })
    }

    /// `None` if no server could say.
    async fn ask_in_turn(&self, name: &str) -> Option<Vec<IpAddr>> {
        for &server in &self.servers {
            let ask =
                async |kind| tokio::time::timeout(ANSWER_LIMIT, ask(server, name, kind)).await.ok()?.ok();
            let (ipv4, ipv6) = tokio::join!(ask(TYPE::A), ask(TYPE::AAAA));
            // Some servers drop questions for the family that they lack.
            let complete = ipv4.is_some() && ipv6.is_some();
            let found: Vec<_> = ipv4.into_iter().chain(ipv6).flatten().collect();
            if complete || !found.is_empty() {
                return Some(found);
            }
        }
        None
    }
}

/// A forged answer can only misdirect a connection, which TLS or a digest then refuses.
async fn ask(server: SocketAddr, name: &str, kind: TYPE) -> Result<Vec<IpAddr>> {
    let id = u16::from_be_bytes(muster_common::random_bytes());
    let mut query = Packet::new_query(id);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new(name)?, kind.into(), CLASS::IN.into(), false));
    let query = query.build_bytes_vec()?;

    let anywhere: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(anywhere, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query).await?;
    let mut bytes = vec![0; 4096];
    let length = socket.recv(&mut bytes).await?;
    bytes.truncate(length);
    if simple_dns::header_buffer::has_flags(&bytes, PacketFlag::TRUNCATION)? {
        let mut stream = TcpStream::connect(server).await?;
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat()).await?;
        bytes = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut bytes).await?;
    }

    let answer = Packet::parse(&bytes)?;
    ensure!(answer.id() == id && matches!(answer.rcode(), RCODE::NoError | RCODE::NameError), "no answer");
    // The server has followed any aliases.
    let addresses = answer.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(found) => Some(Ipv4Addr::from(found.address).into()),
        RData::AAAA(found) => Some(Ipv6Addr::from(found.address).into()),
        _ => None,
    });
    Ok(addresses.collect())
}

#[cfg(test)]
mod tests {
    use simple_dns::ResourceRecord;
    use simple_dns::rdata::CNAME;
    use tokio::net::TcpListener;

    use super::*;

    /// Knows `a.lan`, by an alias, and `long.test`, which it answers only over TCP.
    fn answer(query: &[u8], over_tcp: bool) -> Vec<u8> {
        let mut reply = Packet::parse(query).unwrap().into_reply();
        let Question { qname, qtype, .. } = reply.questions[0].clone();
        let records = match (&*qname.to_string(), qtype == TYPE::A.into()) {
            ("a.lan", true) => vec![
                RData::CNAME(CNAME(Name::new_unchecked("b.lan"))),
                RData::A(Ipv4Addr::new(10, 0, 0, 1).into()),
            ],
            ("long.test", false) if over_tcp => vec![RData::AAAA(Ipv6Addr::LOCALHOST.into())],
            ("long.test", _) if !over_tcp => {
                reply.set_flags(PacketFlag::TRUNCATION);
                Vec::new()
            }
            _ => Vec::new(),
        };
        reply.answers =
            records.into_iter().map(|data| ResourceRecord::new(qname.clone(), CLASS::IN, 1, data)).collect();
        reply.build_bytes_vec().unwrap()
    }

    async fn server() -> SocketAddr {
        let (tcp, udp) = loop {
            let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
            if let Ok(udp) = UdpSocket::bind(tcp.local_addr().unwrap()).await {
                break (tcp, udp);
            }
        };
        let address = tcp.local_addr().unwrap();
        tokio::spawn(async move {
            let mut query = [0; 512];
            while let Ok((length, client)) = udp.recv_from(&mut query).await {
                udp.send_to(&answer(&query[..length], false), client).await.unwrap();
            }
        });
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = tcp.accept().await {
                let mut query = vec![0; stream.read_u16().await.unwrap().into()];
                stream.read_exact(&mut query).await.unwrap();
                let reply = answer(&query, true);
                stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await.unwrap();
            }
        });
        address
    }

    #[tokio::test]
    async fn follows_search_domains_passes_over_a_silent_server_and_says_what_failed() {
        let mut resolver =
            Resolver::new(b"# a\r\nnameserver fe80::1%lo\r\nnonsense\r\nsearch home lan. .\r\n");
        assert_eq!(resolver.servers, ["[fe80::1%1]:53".parse().unwrap()]);
        // It keeps the port, and hears only itself.
        let deaf = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let closed = deaf.local_addr().unwrap();
        deaf.connect(closed).await.unwrap();
        resolver.servers = vec![closed, server().await];
        let look_up = async |resolver: &Resolver, host| match resolver.addresses(host).await {
            Ok(found) => format!("{found:?}"),
            Err(error) => error.to_string(),
        };
        assert_eq!(look_up(&resolver, "a").await, "[10.0.0.1]");
        assert_eq!(look_up(&resolver, "long.test").await, "[::1]");
        assert_eq!(look_up(&resolver, "other.test").await, "there is no such name");
        resolver.servers.pop();
        assert_eq!(look_up(&resolver, "a").await, "no name server answers");
    }
}
