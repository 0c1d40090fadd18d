//! The ports that a Talos cluster needs.

use super::TalosBlueprint;
use crate::distro::Role;
use crate::ports::Party::{Clients, Controllers, Nodes, Workers};
use crate::ports::Port;
use crate::ports::Protocol::{Tcp, Udp};

impl TalosBlueprint {
    /// Where Talos's own API listens on every machine.
    pub const APID_PORT: u16 = 50000;

    pub fn needed_ports(&self) -> Vec<Port> {
        let Some(config) = self.control_config() else { return Vec::new() };
        let mut table = vec![
            (Tcp, config.api_port(), None, Clients, Controllers, "Kubernetes API, also for the coordinator"),
            (Tcp, config.api_port(), None, Nodes, Controllers, "Kubernetes API"),
            (Tcp, Self::APID_PORT, None, Clients, Nodes, "Talos API, also for the coordinator"),
            (Tcp, Self::APID_PORT, None, Controllers, Nodes, "Talos API"),
            (Tcp, 50001, None, Nodes, Controllers, "trustd"),
            (Tcp, 2379, Some(2380), Controllers, Controllers, "etcd"),
            (Tcp, 10250, None, Nodes, Nodes, "kubelet"),
        ];
        table.extend(config.flannel_port().map(|port| (Udp, port, None, Nodes, Nodes, "Flannel VXLAN")));
        table.extend(config.uses_kubespan().then_some((Udp, 51820, None, Nodes, Nodes, "KubeSpan")));
        for (protocol, extra) in [(Tcp, &self.spec.ports.tcp), (Udp, &self.spec.ports.udp)] {
            table.push((protocol, 30000, Some(32767), Clients, Workers, "NodePort services, if any"));
            table.extend(
                extra.iter().map(|port| (protocol, *port, None, Clients, Nodes, "`ports` in the spec")),
            );
        }
        let single = self.spec.pools.values().any(|pool| pool.role == Role::Single);
        let ports = table.into_iter().map(|(protocol, port, end_port, from, to, purpose)| Port {
            protocol,
            port: Some(port),
            end_port,
            from,
            to,
            purpose: purpose.to_owned(),
        });
        let mut ports: Vec<_> = ports.filter(|port| !single || port.from == Clients).collect();
        ports.sort_by_key(|port| (port.protocol, port.port, port.from));
        ports
    }
}
