//! Asking Kubernetes how the node is, and doing the coordinator's tasks there.

mod api;
mod kubeconfig;
mod observe;
mod readiness;
mod tasks;

use std::net::IpAddr;

use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ids::NodeName;
use muster_common::wire::{Assignment, Credentials, Pending, Settings};
pub use observe::observe;
pub use tasks::perform_tasks;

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
}

impl Subject {
    pub fn of(assignment: &Assignment) -> Self {
        let settings = match &assignment.setup {
            Pending::Ready(setup) => &setup.settings,
            Pending::Awaited(_) => &Settings::default(),
        };
        Self {
            distro: assignment.distro,
            role: assignment.role,
            name: assignment.name.clone(),
            credentials: assignment.credentials.clone(),
            external_ip: settings.external_ip,
            k3s_supervisor: k3s::supervisor(settings),
        }
    }
}

fn node_path(name: &NodeName) -> String {
    format!("/api/v1/nodes/{name}")
}
