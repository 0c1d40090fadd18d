//! What tests share: a machine in a temporary folder, a server on loopback, and sample documents.

mod machine;
mod metadata;
mod rig;
mod server;

use std::cell::Cell;
use std::time::{Duration, Instant};

pub use machine::Machine;
pub use metadata::Metadata;
use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::secret::Secret;
use muster_common::wire::{
    Artifact, Assignment, ControllerCredentials, Credentials, Order, Peer, Pending, Reason, Settings, Setup,
};
pub use rig::{Rig, cause};
pub use server::Server;

use crate::distro::{Entry, Plan, Spec};
use crate::system::network::Address;

pub const WORKER_TOKEN: &str = "worker.0123456789abcdef";
pub const CONTROLLER_TOKEN: &str = "contro.fedcba9876543210";

thread_local! {
    /// By how much this test shortens the times between heartbeats.
    pub static HASTE: Cell<u32> = const { Cell::new(1) };
}

pub fn version(distro: Distro) -> &'static str {
    if distro == Distro::K0s { "v1.34.3+k0s.0" } else { "v1.34.3+k3s1" }
}

/// A program that does nothing but tell its version.
pub fn binary(distro: Distro) -> String {
    format!(
        "#!/bin/sh\necho {}{}\n",
        if distro == Distro::K3s { "k3s version " } else { "" },
        version(distro)
    )
}

pub fn assignment(distro: Distro, role: Role) -> Assignment {
    let pki = [("ca.crt", "certificate"), ("etcd/ca.key", "private key")];
    Assignment {
        cluster: "cluster00001".parse().unwrap(),
        name: "one".parse().unwrap(),
        role,
        distro,
        version: version(distro).parse().unwrap(),
        binary: Pending::Ready(Artifact {
            sha256: Sha256::of(binary(distro)),
            size: binary(distro).len() as u64,
        }),
        setup: Pending::Ready(Setup::default()),
        credentials: Credentials {
            server_ca: "CA\n".into(),
            worker_token: Secret::new(WORKER_TOKEN),
            controller: role.is_controller().then(|| ControllerCredentials {
                token: Secret::new(CONTROLLER_TOKEN),
                pki: pki.map(|(name, pem)| (name.to_owned(), Secret::new(pem))).into(),
            }),
        },
        order: Order::Wait { reason: Reason::new("others are not prepared") },
        tasks: Vec::new(),
        upkeep: Default::default(),
    }
}

pub fn peer(name: &str, address: &str) -> Peer {
    Peer { name: name.parse().unwrap(), address: address.parse().unwrap(), external_address: None }
}

/// The plan for node `one` at 10.0.0.1 on eth1, with settings as they travel.
pub fn plan(distro: Distro, role: Role, settings: serde_json::Value, entry: Entry) -> Plan {
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let address = Address { interface: "eth1".into(), ip: [10, 0, 0, 1].into() };
    let (assignment, node_password) = (&assignment(distro, role), &Secret::new("password"));
    Spec {
        assignment,
        version: &assignment.version,
        settings: &settings,
        address: &address,
        placement: None,
        entry,
        node_password,
    }
    .plan()
    .unwrap()
}

pub async fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
