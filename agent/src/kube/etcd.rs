//! Taking a member out of etcd, by its address.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::distro::Distro;
use muster_common::endpoint::Endpoint;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::succeeded;
use crate::agent::Agent;
use crate::distro::Layout;
use crate::net::{Connection, Request, parse_certificates, parse_key, trusting};
use crate::system::Command;

/// k3s gives etcd's HTTP side a port of its own; earlier releases share the client port.
const K3S_PORTS: [u16; 2] = [2382, 2379];

/// One that is not there counts as removed.
pub async fn remove_member(agent: &Agent, distro: Distro, address: IpAddr) -> Result<()> {
    let own = agent.record().life.and_then(|life| life.basis).map(|basis| basis.address.ip);
    ensure!(own != Some(address), "the etcd member at {address} is this controller itself");
    match distro {
        Distro::K0s => remove_from_k0s(agent, address).await,
        Distro::K3s => remove_from_k3s(agent, address).await,
    }
}

async fn remove_from_k0s(agent: &Agent, address: IpAddr) -> Result<()> {
    #[derive(Deserialize)]
    struct List {
        members: BTreeMap<String, String>,
    }
    let k0s = agent.root.at(agent.record().installed.context("k0s is not installed")?.path);
    let listed = Command::new(&k0s).args(["etcd", "member-list"]).run().await?;
    let list: List = serde_json::from_str(&listed).context("cannot understand `k0s etcd member-list`")?;
    if list.members.values().any(|url| is_at(url, address)) {
        Command::new(&k0s).args(["etcd", "leave", "--peer-address", &address.to_string()]).run().await?;
    }
    Ok(())
}

/// k3s removes a member only along with its Node, and a server with no agent has none.
async fn remove_from_k3s(agent: &Agent, address: IpAddr) -> Result<()> {
    let file = |name| agent.root.text(Layout::of(Distro::K3s).in_data(&format!("server/tls/etcd/{name}")));
    let (certificate, key) =
        (parse_certificates(file("client.crt").as_bytes())?, parse_key(file("client.key").as_bytes())?);
    let tls = trusting(&file("server-ca.crt"))?.with_client_auth_cert(certificate, key)?;
    let mut opened = Err(anyhow!("no port was tried"));
    for port in K3S_PORTS {
        if opened.is_err() {
            let server = Endpoint::from(IpAddr::from(Ipv4Addr::LOCALHOST)).or_port(port);
            opened = Connection::open(&server, server.host(), tls.clone()).await;
        }
    }
    let mut etcd = opened.context("cannot reach etcd")?;
    let mut call = async |verb: &str, body: Value| -> Result<Value> {
        let answer = etcd.send(&Request::post(format!("/v3/cluster/member/{verb}"), &body)).await?;
        succeeded(&answer).with_context(|| format!("etcd does not {verb} its members"))?;
        answer.json()
    };
    let listed = call("list", json!({})).await?;
    let is_there = |member: &&Value| member["peerURLs"][0].as_str().is_some_and(|url| is_at(url, address));
    for member in listed["members"].as_array().context("etcd lists no members")?.iter().filter(is_there) {
        call("remove", json!({"ID": member["ID"]})).await?;
    }
    Ok(())
}

fn is_at(peer_url: &str, address: IpAddr) -> bool {
    peer_url.trim_start_matches("https://").parse().is_ok_and(|peer: SocketAddr| peer.ip() == address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_member_by_its_whole_address() {
        for (url, address, found) in [
            ("https://10.0.0.12:2380", "10.0.0.12", true),
            ("https://10.0.0.12:2380", "10.0.0.1", false),
            ("https://[fd00::1]:2380", "fd00::1", true),
        ] {
            assert_eq!(is_at(url, address.parse().unwrap()), found);
        }
    }
}
