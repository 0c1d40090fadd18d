//! Whether this node can reach the controllers, on every port that its role calls.

use muster_common::distro::Role;
use muster_common::endpoint::Endpoint;
use muster_common::ports::{Listener, Protocol, Service};
use muster_common::wire::{Assignment, Check, Peer};
use tokio::task::JoinSet;

use super::reach::{Answer, advice, knock};
use super::{Candidate, Finding};
use crate::state::Record;

pub struct Target {
    name: Option<String>,
    /// Its port, if it has one, is the API's.
    address: Endpoint,
}

impl Target {
    pub fn at(address: Endpoint) -> Self {
        Self { name: None, address }
    }

    fn title(&self) -> String {
        let host = self.address.host();
        self.name.as_ref().map_or(host.to_owned(), |name| format!("{name} ({host})"))
    }
}

/// Those that the node knows of. Before its order to start, that is at most the endpoint.
pub fn targets(candidate: &Candidate<'_>, assignment: &Assignment, record: &Record) -> Vec<Target> {
    if let Some(endpoint) =
        candidate.setup.settings.endpoint.as_ref().filter(|_| candidate.role == Role::Worker)
    {
        return vec![Target::at(endpoint.clone())];
    }
    let peers = assignment.order.peers();
    let others = peers.iter().filter(|peer| peer.name != assignment.name);
    // A worker that has joined from outside has no use for the inner addresses.
    let server = record.life.as_ref().and_then(|life| life.server.as_ref()?.ip());
    let inside = server.is_none_or(|server| peers.iter().any(|peer| peer.address == server));
    let target = |peer: &Peer| {
        let outside = peer.external_address.filter(|_| candidate.role == Role::Worker && !inside);
        Target { name: Some(peer.name.to_string()), address: outside.unwrap_or(peer.address).into() }
    };
    others.map(target).collect()
}

pub async fn check(candidate: &Candidate<'_>, targets: &[Target]) -> Vec<Finding> {
    let called = candidate.setup.traffic.toward_controllers(candidate.role);
    let called: Vec<&Listener> = called.filter(|listener| listener.port.protocol == Protocol::Tcp).collect();
    if targets.is_empty() || called.is_empty() {
        return vec![Finding::pass(Check::Controllers, "there is no other controller to reach yet")];
    }
    let mut knocks = JoinSet::new();
    let mut doors = Vec::new();
    for (index, target) in targets.iter().enumerate() {
        for listener in &called {
            let mut door = target.address.clone();
            door.port = door.port.filter(|_| listener.service == Service::Api).or(listener.port.port);
            let (number, shown) = (doors.len(), format!("{}/tcp", door.port.unwrap_or_default()));
            doors.push((index, *listener, shown, Answer::Open));
            knocks.spawn(async move { (number, knock(&door).await) });
        }
    }
    while let Some(Ok((number, answer))) = knocks.join_next().await {
        doors[number].3 = answer;
    }

    let mut findings = Vec::new();
    let mut usable = false;
    for (index, target) in targets.iter().enumerate() {
        let (mut ports, mut named, mut cause, mut vital) = (Vec::new(), Vec::new(), None, false);
        for (_, listener, port, answer) in doors.iter().filter(|door| door.0 == index) {
            let Answer::Blocked(why) = answer else { continue };
            ports.push(port.clone());
            named.push(format!("{port} ({})", listener.port.purpose));
            cause.get_or_insert(why.as_str());
            vital |= listener.service != Service::Konnectivity;
        }
        usable |= !vital;
        let title = target.title();
        findings.push(match cause {
            None => Finding::pass(Check::Controllers, format!("{title} can be reached")),
            Some(why) => {
                let why = if ports.len() < called.len() {
                    "a firewall is in the way, since other ports answer"
                } else {
                    why
                };
                let message = format!("cannot reach {title} on {}: {why}", named.join(", "));
                Finding::warning(Check::Controllers, message, advice(&ports))
            }
        });
    }
    // One controller is enough to get in, and the others may be down for a while.
    findings.into_iter().map(|finding| finding.fatal_if(!usable)).collect()
}
