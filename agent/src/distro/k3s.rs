//! The k3s driver.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Result;
use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::ports::Native;
use muster_common::secret::Secret;
use muster_common::wire::Settings;
use serde_json::{Map, Value};

use super::plan::{USUAL_API_PORT, api_port, append, set};
use super::{Entry, Layout, Plan, PlannedFile, Spec, registries};

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const NODE_PASSWORD: &str = "/etc/rancher/node/password";

/// Names by which the binary acts as another tool.
pub const LINKS: [&str; 3] = ["kubectl", "crictl", "ctr"];

/// Where a server reaches its own supervisor. Its kubeconfig may name the bare API server instead.
pub fn supervisor(settings: &Settings) -> Endpoint {
    let flag = settings.flags.iter().rev().find_map(|flag| flag.strip_prefix("--bind-address="));
    let bound = flag.or_else(|| settings.config.get("bind-address")?.as_str());
    let ip = bound.and_then(|text| text.parse::<IpAddr>().ok()).filter(|ip| !ip.is_unspecified());
    Endpoint::from(ip.unwrap_or(Ipv4Addr::LOCALHOST.into())).or_port(api_port(settings))
}

pub fn plan(spec: &Spec) -> Result<Plan> {
    let layout = Layout::of(Distro::K3s);
    let mut plan = Plan::default();
    let mut config = spec.settings.config.clone();
    configure_node(spec, &mut config);
    if spec.role().is_controller() {
        configure_server(spec, &mut config)?;
    } else {
        set(&mut config, "token", secure_token(spec, "node", &spec.assignment.credentials.worker_token));
    }
    let external = spec.settings.has_external_datastore();
    match &spec.entry {
        Entry::Found { .. } => {
            // Only here: a joiner downloads its copy, and from then on the datastore's rules.
            plan.folders =
                ["server", "server/tls", "server/tls/etcd"].map(|name| (layout.in_data(name), 0o700)).into();
            plan.pki = spec.pki(&layout.in_data("server/tls"), 0o600)?;
            if spec.role() != Role::Single && !external {
                set(&mut config, "cluster-init", true);
            }
        }
        // The datastore and the token are all that it needs, and another server would refuse it.
        Entry::Join(_) if external => {}
        Entry::Join(server) => set(&mut config, "server", format!("https://{server}")),
        Entry::Resume => {}
    }
    plan.files = vec![
        PlannedFile::private(NODE_PASSWORD, format!("{}\n", spec.node_password.expose())),
        PlannedFile::yaml(CONFIG, &config.into()),
    ];
    registries::plan_for_k3s(&spec.settings.registries, &mut plan);
    let command = if spec.role().is_controller() { "server" } else { "agent" };
    plan.arguments = [command.to_owned()].into_iter().chain(spec.settings.flags.iter().cloned()).collect();
    Ok(plan)
}

fn configure_node(spec: &Spec, config: &mut Map<String, Value>) {
    set(config, "node-name", spec.assignment.name.as_str());
    set(config, "node-ip", spec.address.ip.to_string());
    if let Some(external) = spec.settings.external_ip {
        set(config, "node-external-ip", external.to_string());
    }
    if spec.role().runs_pods() {
        // Flannel would follow the default route, whatever the node's address.
        config.entry("flannel-iface").or_insert(spec.address.interface.as_str().into());
        if spec.settings.external_cloud_provider {
            // k3s passes this only while its own cloud controller is on.
            append(config, "kubelet-arg", vec!["cloud-provider=external".to_owned()]);
        }
        let provider_id = spec.provider_id(kubelet_arguments(spec.settings));
        append(config, "kubelet-arg", provider_id.into_iter().collect());
        append(config, "node-label", spec.labels());
        append(config, "node-taint", spec.settings.taints.clone());
    }
}

/// The user's own, from `config` and from `flags`.
fn kubelet_arguments(settings: &Settings) -> impl Iterator<Item = &str> {
    let listed = match settings.config.get("kubelet-arg") {
        Some(Value::Array(list)) => list.as_slice(),
        single => single.map(std::slice::from_ref).unwrap_or_default(),
    };
    let flags = settings.flags.iter().filter_map(|flag| flag.strip_prefix("--kubelet-arg="));
    listed.iter().filter_map(Value::as_str).chain(flags)
}

fn configure_server(spec: &Spec, config: &mut Map<String, Value>) -> Result<()> {
    set(config, "token", secure_token(spec, "server", &spec.controller()?.token));
    set(config, "agent-token", spec.assignment.credentials.worker_token.expose());
    // Agents dial this for the API and their tunnel. Left alone, it would follow `node-external-ip` even
    // in a cluster that has one private network.
    let spans_networks = Native { config, flags: &spec.settings.flags }.is_on("flannel-external-ip");
    let advertised = spec.settings.external_ip.filter(|_| spans_networks).unwrap_or(spec.address.ip);
    set(config, "advertise-address", advertised.to_string());
    append(config, "tls-san", spec.public_names());
    if api_port(spec.settings) != USUAL_API_PORT {
        set(config, "https-listen-port", api_port(spec.settings));
    }
    if spec.settings.external_cloud_provider {
        set(config, "disable-cloud-controller", true);
    }
    if spec.role() == Role::Controller {
        set(config, "disable-agent", true);
    }
    if spec.role() != Role::Single {
        // A server with no agent reaches webhooks only through the tunnel. All servers must agree on
        // the mode for good, and one with no agent may be added at any time.
        config.entry("egress-selector-mode").or_insert("cluster".into());
    }
    Ok(())
}

/// The form that pins the server's CA, by the hash of the file's very bytes.
fn secure_token(spec: &Spec, user: &str, password: &Secret) -> String {
    format!("K10{}::{user}:{}", Sha256::of(&spec.assignment.credentials.server_ca), password.expose())
}

#[cfg(test)]
mod tests;
