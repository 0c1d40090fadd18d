//! k3s's ports.

use super::Party::{Clients, Controllers, Nodes, Workers};
use super::Protocol::{Tcp, Udp};
use super::{Bind, Service, Shape, Traffic};

pub(super) fn add(traffic: &mut Traffic, shape: Shape<'_>) {
    let Shape { single, api_port, control, own, .. } = shape;
    let bind = if own.text("bind-address").is_some() { Bind::Chosen } else { Bind::All };
    traffic.add_api(api_port, bind, "Kubernetes API and k3s supervisor");
    // The API server proper sits behind the supervisor.
    traffic.add_local(api_port.saturating_add(1), Controllers, "kube-apiserver");
    for (component, turned_off, usual) in [
        ("kube-controller-manager", "disable-controller-manager", 10257),
        ("kube-scheduler", "disable-scheduler", 10259),
    ] {
        if !control.is_on(turned_off) {
            let port = control.port_argument(&format!("{component}-arg"), "secure-port");
            traffic.add_local(port.unwrap_or(usual), Controllers, component);
        }
    }
    if let Some(url) = control.text("datastore-endpoint") {
        traffic.add_datastore(&url);
    } else if !single {
        for (port, service, purpose) in
            [(2379, Service::Component, "etcd"), (2380, Service::EtcdPeer, "etcd peers")]
        {
            traffic.add(Tcp, port, (Controllers, Controllers), service, purpose).bind = Bind::LoopbackAndNode;
        }
        traffic.add_local(2381, Controllers, "etcd's metrics");
        traffic.add_local(2382, Controllers, "etcd's health check");
    }
    traffic.add_local(own.port("lb-server-port").unwrap_or(6444), Workers, "k3s's load balancer");
    let moved = own.argument("kubelet-arg", "address").is_some();
    let kubelet = |name: &str| own.port_argument("kubelet-arg", name);
    traffic.add_kubelet(&kubelet, if moved { Bind::Chosen } else { bind });
    add_pod_network(traffic, shape);

    if control.is_on("embedded-registry") {
        traffic.add(Tcp, 5001, (Nodes, Nodes), Service::Addon, "embedded registry's peers");
        traffic.add(Tcp, api_port, (Nodes, Workers), Service::Optional, "embedded registry");
    }
    if !control.lists("disable", "traefik") && !control.lists("disable", "servicelb") {
        for port in [80, 443] {
            traffic.add(Tcp, port, (Clients, Workers), Service::Optional, "Traefik ingress");
        }
    }
    let range = control.argument("kube-apiserver-arg", "service-node-port-range");
    traffic.add_node_ports(range.or(control.text("service-node-port-range")).as_deref());
}

fn add_pod_network(traffic: &mut Traffic, Shape { control, .. }: Shape<'_>) {
    let ranges = |name, usual: &str| {
        Some(control.all(name).join(",")).filter(|list| !list.is_empty()).unwrap_or(usual.to_owned())
    };
    let pods = ranges("cluster-cidr", "10.42.0.0/16");
    traffic.add_networks(&pods);
    traffic.add_networks(&ranges("service-cidr", "10.43.0.0/16"));
    let among = (Workers, Workers);
    match control.text("flannel-backend").as_deref().unwrap_or("vxlan") {
        "vxlan" => _ = traffic.add(Udp, 8472, among, Service::Vxlan, "Flannel VXLAN"),
        "wireguard-native" => {
            for (port, _) in
                [(51820, '.'), (51821, ':')].into_iter().filter(|(_, family)| pods.contains(*family))
            {
                traffic.add(Udp, port, among, Service::Wireguard, "Flannel WireGuard");
            }
        }
        _ => {}
    }
}
