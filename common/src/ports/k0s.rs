//! k0s's ports.

use super::Party::{Controllers, Workers};
use super::Protocol::{Ipip, Tcp, Udp, Vrrp};
use super::{Bind, Service, Shape, Traffic};

pub(super) fn add(traffic: &mut Traffic, shape: Shape<'_>) {
    add_control_plane(traffic, shape);
    add_storage(traffic, shape);
    let Shape { control, own, .. } = shape;
    let moved = own.argument("kubelet-extra-args", "address").is_some();
    let kubelet = |name: &str| own.port_argument("kubelet-extra-args", name);
    traffic.add_kubelet(&kubelet, if moved { Bind::Chosen } else { Bind::All });
    add_pod_network(traffic, shape);
    traffic.add_node_ports(control.text("api/extraArgs/service-node-port-range").as_deref());
    traffic.add_networks(control.text("network/podCIDR").as_deref().unwrap_or("10.244.0.0/16"));
    traffic.add_networks(control.text("network/serviceCIDR").as_deref().unwrap_or("10.96.0.0/12"));
}

fn add_control_plane(traffic: &mut Traffic, Shape { single, api_port, control, .. }: Shape<'_>) {
    let runs = |component| !control.lists("disable-components", component);
    let bind = match control.text("api/extraArgs/bind-address") {
        Some(_) => Bind::Chosen,
        None if control.is_on("api/onlyBindToAddress") => Bind::Node,
        None => Bind::All,
    };
    traffic.add_api(api_port, bind, "Kubernetes API");
    if !single && runs("control-api") {
        let port = control.port("api/k0sApiPort").unwrap_or(9443);
        traffic.add(Tcp, port, (Controllers, Controllers), Service::Join, "k0s join API").bind = bind;
    }
    if !single && runs("konnectivity-server") {
        let port = control.port("konnectivity/agentPort").unwrap_or(8132);
        traffic.add(Tcp, port, (Workers, Controllers), Service::Konnectivity, "konnectivity");
        let admin = control.port("konnectivity/adminPort").unwrap_or(8133);
        traffic.add_local(admin, Controllers, "konnectivity's administration");
        traffic.add_local(8092, Controllers, "konnectivity's health check");
    }
    for (component, setting, usual) in [
        ("kube-controller-manager", "controllerManager/extraArgs/secure-port", 10257),
        ("kube-scheduler", "scheduler/extraArgs/secure-port", 10259),
    ] {
        if runs(component) {
            traffic.add_local(control.port(setting).unwrap_or(usual), Controllers, component);
        }
    }
    if control.is_on("network/controlPlaneLoadBalancing/enabled") {
        traffic.add(Vrrp, 0, (Controllers, Controllers), Service::Optional, "keepalived (IP protocol 112)");
    }
}

fn add_storage(traffic: &mut Traffic, Shape { single, control, .. }: Shape<'_>) {
    let external = control.text("storage/kine/dataSource");
    if let Some(url) = external.or(control.text("storage/etcd/externalCluster/endpoints")) {
        traffic.add_datastore(&url);
    } else if !single {
        traffic.add(Tcp, 2380, (Controllers, Controllers), Service::EtcdPeer, "etcd peers").bind = Bind::Node;
        traffic.add_local(2379, Controllers, "etcd");
    }
}

fn add_pod_network(traffic: &mut Traffic, Shape { control, .. }: Shape<'_>) {
    let among = (Workers, Workers);
    let provider = control.text("network/provider").unwrap_or("kuberouter".to_owned());
    let vxlan = control.text("network/calico/mode").is_none_or(|mode| mode == "vxlan");
    match provider.as_str() {
        _ if control.lists("disable-components", "network-provider") => return,
        "calico" if vxlan => {
            let port = control.port("network/calico/vxlanPort").unwrap_or(4789);
            traffic.add(Udp, port, among, Service::Vxlan, "Calico VXLAN");
        }
        "calico" | "kuberouter" => {
            let name = if provider == "calico" { "Calico" } else { "kube-router" };
            traffic.add(Tcp, 179, among, Service::Addon, &format!("{name} BGP"));
            traffic.add(Ipip, 0, among, Service::Optional, &format!("{name} tunnels (IP protocol 4)"));
        }
        _ => {}
    }
    if provider == "calico" && control.is_on("network/calico/wireguard") {
        traffic.add(Udp, 51820, among, Service::Wireguard, "Calico WireGuard");
    }
}
