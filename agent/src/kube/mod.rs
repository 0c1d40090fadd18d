//! Asking Kubernetes how the node is, and doing the coordinator's tasks and the add-ons there.

mod addons;
mod api;
mod drain;
mod etcd;
mod forget;
mod kubeconfig;
mod labels;
mod observe;
mod peers;
mod readiness;
mod tasks;

use std::net::IpAddr;

pub use addons::deploy_addons;
pub use api::dial_own_server;
pub use labels::watch_labels;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ids::NodeName;
use muster_common::wire::{Assignment, Credentials};
pub use observe::observe;
pub use peers::count_ready;
pub use tasks::perform_tasks;

use crate::agent::Agent;
use crate::distro::k3s;

/// The part of an assignment that it takes to watch a started distro.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    distro: Distro,
    role: Role,
    name: NodeName,
    credentials: Credentials,
    external_ip: Option<IpAddr>,
    k3s_supervisor: Endpoint,
    has_registry_login: bool,
}

impl Subject {
    pub fn of(agent: &Agent, assignment: &Assignment) -> Self {
        // Those in its config, which a newer assignment's may not have reached.
        let basis = agent.record().life.and_then(|life| life.basis);
        let settings = &basis.map(|basis| basis.settings).unwrap_or_default();
        Self {
            distro: assignment.distro,
            role: assignment.role,
            name: assignment.name.clone(),
            credentials: assignment.credentials.clone(),
            external_ip: settings.external_ip,
            k3s_supervisor: k3s::supervisor(settings),
            has_registry_login: settings.registries.values().any(|registry| registry.login.is_some()),
        }
    }
}

fn node_path(name: &NodeName) -> String {
    format!("/api/v1/nodes/{name}")
}
