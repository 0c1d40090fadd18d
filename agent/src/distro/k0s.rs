//! The k0s driver.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::secret::Secret;
use muster_common::wire::{Credentials, Settings};
use serde_json::{Map, Value, json};

use super::plan::{api_port, append, section, set};
use super::{Entry, Layout, Plan, PlannedFile, Spec, registries};

const CONFIG: &str = "/etc/k0s/k0s.yaml";
const TOKEN: &str = "/etc/k0s/k0stoken";
const TOKEN_STACK: &str = "manifests/muster-tokens";
const KUBELET_ARGS: &str = "--kubelet-extra-args=";
const CONTROLLER_MANAGER_ARGS: &str = "--kube-controller-manager-extra-args=";
const BURST: &str = "kube-api-burst";
const PEER_PORT: u16 = 2380;
const USUAL_JOIN_PORT: u16 = 9443;

/// Without them, a controller runs these components as root.
pub const USERS: [&str; 4] = ["etcd", "kube-apiserver", "konnectivity-server", "kube-scheduler"];
/// Read by k0s's own cloud provider.
pub const EXTERNAL_IP_ANNOTATION: &str = "k0sproject.io/node-ip-external";

/// Where controllers join; workers join on the API's port.
pub fn join_port(settings: &Settings) -> u16 {
    let port = settings.config.get("api").and_then(|api| api["k0sApiPort"].as_u64());
    port.and_then(|port| port.try_into().ok()).unwrap_or(USUAL_JOIN_PORT)
}

pub fn plan(spec: &Spec) -> Result<Plan> {
    let layout = Layout::of(Distro::K0s);
    let credentials = &spec.assignment.credentials;
    let mut plan = Plan { arguments: arguments(spec), ..Plan::default() };
    registries::plan_for_k0s(&spec.settings.registries, spec.version.minor(), &mut plan);
    if spec.role().is_controller() {
        plan.folders = vec![(layout.in_data("pki"), 0o751), (layout.in_data("pki/etcd"), 0o711)];
        plan.pki = spec.pki(&layout.in_data("pki"), 0o640)?;
        plan.files.push(PlannedFile::yaml(CONFIG, &cluster_config(spec)));
    }
    if spec.role().is_controller() && spec.role() != Role::Single {
        // On every controller, because whichever leads prunes what its own copy lacks.
        for (name, secret) in ["worker", "controller"].into_iter().zip(token_secrets(credentials)?) {
            plan.files
                .push(PlannedFile::yaml(layout.in_data(&format!("{TOKEN_STACK}/{name}.yaml")), &secret));
        }
    }
    if let Entry::Join(server) = &spec.entry {
        let (user, token) = match spec.role() {
            Role::Worker => ("kubelet-bootstrap", &credentials.worker_token),
            _ => ("controller-bootstrap", &spec.controller()?.token),
        };
        plan.files
            .push(PlannedFile::private(TOKEN, join_token(server, &credentials.server_ca, user, token)?));
    }
    Ok(plan)
}

fn arguments(spec: &Spec) -> Vec<String> {
    let config = format!("--config={CONFIG}");
    let role: &[&str] = match spec.role() {
        Role::Single => &["controller", &config, "--single"],
        Role::Controller => &["controller", &config],
        Role::ControllerWorker => &["controller", &config, "--enable-worker", "--no-taints"],
        Role::Worker => &["worker"],
    };
    let mut arguments: Vec<String> = role.iter().map(|word| (*word).to_owned()).collect();
    if matches!(spec.entry, Entry::Join(_)) {
        arguments.push(format!("--token-file={TOKEN}"));
    }
    let flags = &spec.settings.flags;
    let mut kubelet: Vec<String> =
        flags.iter().filter_map(|flag| flag.strip_prefix(KUBELET_ARGS)).map(str::to_owned).collect();
    // A controller with no kubelet takes its name from here too.
    kubelet.push(format!("--hostname-override={}", spec.assignment.name));
    if spec.role().runs_pods() {
        kubelet.push(format!("--node-ip={}", spec.address.ip));
        let provider_id = spec.provider_id(kubelet.iter().flat_map(|list| list.split_whitespace()));
        kubelet.extend(provider_id.map(|argument| format!("--{argument}")));
        if spec.settings.external_cloud_provider {
            arguments.push("--enable-cloud-provider".to_owned());
        }
        for (flag, items) in [("labels", spec.labels()), ("taints", spec.settings.taints.clone())] {
            if !items.is_empty() {
                arguments.push(format!("--{flag}={}", items.join(",")));
            }
        }
    }
    arguments.push(format!("{KUBELET_ARGS}{}", kubelet.join(" ")));
    arguments.extend(flags.iter().filter(|flag| !flag.starts_with(KUBELET_ARGS)).cloned());
    arguments
}

fn cluster_config(spec: &Spec) -> Value {
    let mut config = spec.settings.config.clone();
    let balances_locally =
        config.get("network").is_some_and(|network| network["nodeLocalLoadBalancing"]["enabled"] == true);
    let port = api_port(spec.settings);
    let api = section(&mut config, "api");
    set(api, "address", spec.address.ip.to_string());
    set(api, "port", port);
    append(api, "sans", spec.public_names());
    // k0s refuses an external address beside node-local balancing.
    if let Some(endpoint) = spec.settings.endpoint.as_ref().filter(|_| !balances_locally) {
        // k0s would use a port given here for the join API too, so it is given only where needed.
        let own_port = endpoint.port.is_some_and(|own| own != port);
        set(api, "externalAddress", if own_port { endpoint.to_string() } else { endpoint.host().to_owned() });
    }
    add_helm_repositories(spec.settings, &mut config);
    let_controller_manager_burst(spec.settings, &mut config);
    let storage = section(&mut config, "storage");
    if spec.role() == Role::Single || spec.settings.has_external_datastore() {
        set(storage, "type", "kine");
    } else {
        set(storage, "type", "etcd");
        configure_etcd(spec, section(storage, "etcd"));
    }
    json!({"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig", "metadata": {"name": "k0s"}, "spec": config})
}

/// It makes about 130 requests before it signs any kubelet's certificate. With its usual burst of 30, it then
/// spends 5 s waiting for its own rate limit.
fn let_controller_manager_burst(settings: &Settings, config: &mut Map<String, Value>) {
    let sets_it = |flag: &String| flag.starts_with(CONTROLLER_MANAGER_ARGS) && flag.contains(BURST);
    if !settings.flags.iter().any(sets_it) {
        section(section(config, "controllerManager"), "extraArgs").entry(BURST).or_insert(json!("200"));
    }
}

fn add_helm_repositories(settings: &Settings, config: &mut Map<String, Value>) {
    for (name, url) in &settings.helm_repositories {
        let listed =
            section(section(config, "extensions"), "helm").entry("repositories").or_insert(json!([]));
        if let Some(listed) = listed.as_array_mut() {
            // Unless told so, k0s does not verify a repository's certificate.
            listed.push(json!({"name": name, "url": url, "insecure": false}));
        }
    }
}

fn configure_etcd(spec: &Spec, etcd: &mut Map<String, Value>) {
    set(etcd, "peerAddress", spec.address.ip.to_string());
    let arguments = section(etcd, "extraArgs");
    set(arguments, "name", spec.assignment.name.as_str());
    if matches!(spec.entry, Entry::Join(_)) {
        // k0s skips the join once etcd's database file exists. If the log that goes with it does not, as
        // after a crash in mid-join, etcd would otherwise found a cluster of its own.
        set(arguments, "initial-cluster-state", "existing");
    }
    if let Entry::Found { grant, founders: founders @ [_, _, ..] } = &spec.entry {
        let members = founders
            .iter()
            .map(|peer| format!("{}=https://{}", peer.name, SocketAddr::new(peer.address, PEER_PORT)));
        set(arguments, "initial-cluster", members.collect::<Vec<_>>().join(","));
        // etcd shuts out a member of another grant.
        set(arguments, "initial-cluster-token", format!("muster-{}-{}", spec.assignment.cluster, grant.0));
    }
}

/// The Secrets that make the workers' token and the controllers' valid.
pub fn token_secrets(credentials: &Credentials) -> Result<[Value; 2]> {
    let controller =
        credentials.controller.as_ref().context("the assignment lacks a controller's credentials")?;
    Ok([
        token_secret(&credentials.worker_token, &["usage-bootstrap-authentication"])?,
        token_secret(&controller.token, &["usage-bootstrap-controller-join", "usage-controller-join"])?,
    ])
}

fn token_secret(token: &Secret, usages: &[&str]) -> Result<Value> {
    let (id, secret) =
        token.expose().split_once('.').context("a join token is not of the form <id>.<secret>")?;
    let fields = [("token-id", id), ("token-secret", secret)]
        .into_iter()
        .chain(usages.iter().map(|usage| (*usage, "true")));
    let data: Map<String, Value> =
        fields.map(|(key, value)| (key.to_owned(), STANDARD.encode(value).into())).collect();
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "bootstrap.kubernetes.io/token",
        "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
        "data": data,
    }))
}

fn join_token(server: &Endpoint, ca: &str, user: &str, token: &Secret) -> Result<String> {
    let cluster =
        json!({"server": format!("https://{server}"), "certificate-authority-data": STANDARD.encode(ca)});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "k0s", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "k0s", "context": {"cluster": "k0s", "user": user}}],
        "current-context": "k0s",
    });
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(kubeconfig.to_string().as_bytes())?;
    Ok(STANDARD.encode(packed.finish()?))
}

#[cfg(test)]
mod tests;
