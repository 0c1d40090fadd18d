//! Asking Kubernetes how the node is, and doing the coordinator's tasks there.

mod api;
mod kubeconfig;
mod observe;
mod readiness;
mod tasks;

use std::net::IpAddr;

use muster_common::distro::{Distro, Role};
use muster_common::ids::NodeName;
use muster_common::wire::{Assignment, Credentials, Pending};
pub use observe::observe;
pub use tasks::perform_tasks;

/// The part of an assignment that it takes to watch a started distro.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    distro: Distro,
    role: Role,
    name: NodeName,
    credentials: Credentials,
    external_ip: Option<IpAddr>,
}

impl Subject {
    pub fn of(assignment: &Assignment) -> Self {
        Self {
            distro: assignment.distro,
            role: assignment.role,
            name: assignment.name.clone(),
            credentials: assignment.credentials.clone(),
            external_ip: match &assignment.setup {
                Pending::Ready(setup) => setup.settings.external_ip,
                Pending::Awaited(_) => None,
            },
        }
    }
}

fn node_path(name: &NodeName) -> String {
    format!("/api/v1/nodes/{name}")
}
