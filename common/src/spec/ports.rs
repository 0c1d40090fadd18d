//! `ports`, and the ports that a cluster needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::native;
use super::problem::{Path, Problems};
use super::types::{Pool, Spec};
use crate::distro::Role;
use crate::ports::{Native, Party, Port, Shape, Traffic};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExtraPorts {
    /// TCP ports that clients must reach on every node. muster lists and checks them, and opens none.
    pub tcp: Vec<u16>,
    /// UDP ports, likewise.
    pub udp: Vec<u16>,
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    check_extra(&spec.ports, problems);
}

pub(super) fn check_extra(extra: &ExtraPorts, problems: &Problems<'_>) {
    for (protocol, ports) in [("tcp", &extra.tcp), ("udp", &extra.udp)] {
        for (index, port) in ports.iter().enumerate() {
            let path = Path::of("ports").key(protocol).index(index);
            if *port == 0 {
                problems.error(&path, "a port is a number from 1 to 65535");
            } else if ports[..index].contains(port) {
                problems.error(&path, format!("{port} is listed twice"));
            }
        }
    }
}

/// As a node in `role` sees it, whose own settings are `own`.
pub(super) fn traffic(spec: &Spec, role: Role, own: Native<'_>) -> Traffic {
    // Workers are not sent the settings that choose the pod network and the controllers' ports.
    let controllers = spec.pools.values().find(|pool| pool.role.is_controller() && !role.is_controller());
    let theirs = controllers.map(|pool| settings_of(spec, pool));
    let control = theirs.as_ref().map_or(own, |(config, flags)| Native { config, flags });
    let (distro, single, api_port) = (spec.distro, role == Role::Single, native::api_port(spec));
    Traffic::of(Shape { distro, single, api_port, control, own }, &spec.ports.tcp, &spec.ports.udp)
}

fn settings_of(spec: &Spec, pool: &Pool) -> (serde_json::Map<String, serde_json::Value>, Vec<String>) {
    native::merge(spec, pool.role, &[spec.layer(), pool.layer()])
}

impl Spec {
    /// What must get through between the cluster's machines, and to them.
    pub fn needed_ports(&self) -> Vec<Port> {
        let mut ports = Vec::new();
        for pool in self.pools.values() {
            let (config, flags) = &settings_of(self, pool);
            let traffic = traffic(self, pool.role, Native { config, flags });
            let outward = traffic.listeners.iter().filter(|listener| listener.port.to == Party::Datastore);
            for port in traffic.heard_by(pool.role).chain(outward).map(|listener| &listener.port) {
                if port.from != Party::Itself && !ports.contains(port) {
                    ports.push(port.clone());
                }
            }
        }
        ports.sort_by_key(|port| (port.protocol, port.port, port.from));
        ports
    }
}
