//! The `spec` of k0s's ClusterConfig, and k0s's flags.

use serde_json::{Value, json};

use super::Barred::{self, Managed, NotYet};
use super::Kind::{Any, Bool, Number, Text, TextList, TextMap};
use super::flags::{check_etcd_argument, check_kubelet_argument};
use super::{Config, Kind, Side, Site, Table, as_port, datastore, lists};
use crate::distro::Role;
use crate::spec::problem::{Path, Problems};
use crate::spec::types::Spec;

#[rustfmt::skip]
pub(super) const FLAGS: Table = &[
    (Side::Both, Text, "cri-socket data-dir debugListenOn iptables-mode kubelet-extra-args kubelet-root-dir labels \
        logging profile status-socket taints token-file"),
    (Side::Both, Bool, "debug enable-cloud-provider ignore-pre-flight-checks verbose"),
    (Side::Controller, Text, "api-server-stop-timeout config disable-components feature-gates \
        k0s-cloud-provider-update-frequency kube-controller-manager-extra-args"),
    (Side::Controller, Bool, "enable-dynamic-config enable-k0s-cloud-provider enable-metrics-scraper enable-worker \
        init-only no-taints single"),
    (Side::Controller, Number, "k0s-cloud-provider-port"),
];

const BARRED_FLAGS: &[(&str, Barred)] = &[
    ("single enable-worker", Managed("use `role`")),
    ("taints no-taints", Managed("use `taints`; a controller has none unless it is given one")),
    ("labels", Managed("use `labels`")),
    ("config", Managed("use `config`")),
    ("token-file", Managed("it makes the cluster's tokens at `apply`")),
    ("data-dir kubelet-root-dir", Managed("mount a volume at /var/lib/k0s with `host.volumes`")),
    ("init-only status-socket", Managed("leave it out")),
];

const COMPONENTS: &str = "applier-manager autopilot control-api coredns csr-approver endpoint-reconciler helm \
    konnectivity-server kube-controller-manager kube-proxy kube-scheduler metrics-server network-provider \
    node-role system-rbac update-prober windows-node worker-config";

/// Sections, the kind of some of their keys, and those keys. `[]` marks a list of sections.
#[rustfmt::skip]
const KEYS: &[(&str, Kind, &str)] = &[
    ("", Any, "metricsServer"),
    ("api controllerManager scheduler storage.etcd network.kubeProxy network.kuberouter", TextMap, "extraArgs"),
    ("api controllerManager scheduler storage.etcd network.kubeProxy network.kuberouter", TextList, "rawArgs"),
    ("api", Text, "address externalAddress"),
    ("api", Bool, "onlyBindToAddress"),
    ("api", Number, "port k0sApiPort"),
    ("api", TextList, "sans"),
    ("api.ca storage.etcd.ca", Text, "expiresAfter certificatesExpireAfter"),
    ("storage", Text, "type"),
    ("storage.kine", Text, "dataSource"),
    ("storage.kine", TextMap, "extraArgs"),
    ("storage.kine", TextList, "rawArgs"),
    ("storage.etcd", Text, "peerAddress"),
    ("storage.etcd", Any, "externalCluster"),
    ("network", Text, "provider podCIDR serviceCIDR clusterDomain primaryAddressFamily"),
    ("network", Any, "coreDNS"),
    ("network.dualStack network.nodeLocalLoadBalancing network.controlPlaneLoadBalancing telemetry", Bool, "enabled"),
    ("network.dualStack", Text, "IPv6podCIDR IPv6serviceCIDR"),
    ("network.calico", Text, "mode overlay flexVolumeDriverPath ipAutodetectionMethod ipV6AutodetectionMethod"),
    ("network.calico", Number, "mtu vxlanPort vxlanVNI"),
    ("network.calico", Bool, "wireguard"),
    ("network.calico", TextMap, "envVars"),
    ("network.kuberouter", Text, "hairpin peerRouterASNs peerRouterIPs"),
    ("network.kuberouter", Number, "mtu metricsPort"),
    ("network.kuberouter", Bool, "autoMTU hairpinMode ipMasq"),
    ("network.calico network.kuberouter network.kubeProxy", Any, "patches"),
    ("network.kubeProxy", Text, "mode metricsBindAddress healthzBindAddress"),
    ("network.kubeProxy", Bool, "disabled"),
    ("network.kubeProxy", TextList, "nodePortAddresses"),
    ("network.kubeProxy.iptables network.kubeProxy.ipvs network.kubeProxy.nftables", Text, "syncPeriod minSyncPeriod"),
    ("network.kubeProxy.iptables network.kubeProxy.nftables", Number, "masqueradeBit"),
    ("network.kubeProxy.iptables network.kubeProxy.nftables", Bool, "masqueradeAll"),
    ("network.kubeProxy.iptables", Bool, "localhostNodePorts"),
    ("network.kubeProxy.ipvs", Text, "scheduler tcpTimeout tcpFinTimeout udpTimeout"),
    ("network.kubeProxy.ipvs", TextList, "excludeCIDRs"),
    ("network.kubeProxy.ipvs", Bool, "strictARP"),
    ("network.nodeLocalLoadBalancing network.controlPlaneLoadBalancing", Text, "type"),
    ("network.nodeLocalLoadBalancing.envoyProxy network.nodeLocalLoadBalancing.traefik", Text, "imagePullPolicy"),
    ("network.nodeLocalLoadBalancing.envoyProxy network.nodeLocalLoadBalancing.traefik", TextMap, "image"),
    ("network.nodeLocalLoadBalancing.envoyProxy network.nodeLocalLoadBalancing.traefik", Number,
        "apiServerBindPort konnectivityServerBindPort"),
    ("network.nodeLocalLoadBalancing.envoyProxy network.nodeLocalLoadBalancing.traefik", Any, "patches"),
    ("network.controlPlaneLoadBalancing.keepalived", Text, "configTemplateVRRP configTemplateVS"),
    ("network.controlPlaneLoadBalancing.keepalived", Number, "userSpaceProxyBindPort"),
    ("network.controlPlaneLoadBalancing.keepalived", Bool, "disableLoadBalancer"),
    ("network.controlPlaneLoadBalancing.keepalived.vrrpInstances[]", Text, "interface authPass unicastSourceIP"),
    ("network.controlPlaneLoadBalancing.keepalived.vrrpInstances[]", TextList, "virtualIPs unicastPeers"),
    ("network.controlPlaneLoadBalancing.keepalived.vrrpInstances[]", Number,
        "virtualRouterID advertIntervalSeconds addressLabel"),
    ("network.controlPlaneLoadBalancing.keepalived.virtualServers[]", Text, "ipAddress delayLoop lbAlgo lbKind"),
    ("network.controlPlaneLoadBalancing.keepalived.virtualServers[]", Number, "persistenceTimeoutSeconds"),
    ("images", Text, "repository default_pull_policy"),
    ("images.konnectivity images.pushgateway images.metricsserver images.kubeproxy images.coredns images.pause \
        images.calico.cni images.calico.node images.calico.kubecontrollers images.kuberouter.cni \
        images.kuberouter.cniInstaller", Text, "image version"),
    ("images images.calico", Any, "windows"),
    ("konnectivity", Number, "adminPort agentPort"),
    ("konnectivity", Text, "externalAddress"),
    ("konnectivity", Any, "patches"),
    ("installConfig", Any, "users"),
    ("extensions", Any, "storage"),
    ("extensions.helm", Number, "concurrencyLevel"),
    ("extensions.helm.repositories[]", Text, "name url caFile certFile keyfile username password"),
    ("extensions.helm.repositories[]", Bool, "insecure"),
    ("extensions.helm.charts[]", Text, "name chartname version values namespace timeout"),
    ("extensions.helm.charts[]", Bool, "forceUpgrade"),
    ("extensions.helm.charts[]", Number, "order"),
    ("workerProfiles[] featureGates[]", Text, "name"),
    ("workerProfiles[]", Any, "values"),
    ("featureGates[]", Bool, "enabled"),
    ("featureGates[]", TextList, "components"),
];

const BARRED: &[(&str, Barred)] = &[
    ("api.address storage.etcd.peerAddress", Managed("use `nodeIP`")),
    ("api.externalAddress", Managed("use `endpoint`")),
    ("installConfig.users", Managed("k0s needs its default user names")),
    ("storage.etcd.externalCluster", NotYet("an external etcd on k0s")),
];

const ETCD_ARGUMENTS: &[(&str, Barred)] = &[(
    "name initial-cluster initial-cluster-token initial-cluster-state force-new-cluster",
    Managed("it decides who founds the cluster"),
)];

const SAME_EVERYWHERE: &str = "api.port api.k0sApiPort network.provider network.podCIDR network.serviceCIDR \
    network.clusterDomain network.nodeLocalLoadBalancing.enabled";

/// What a key of a section holds.
enum Shape {
    Value(Kind),
    Section,
    Sections,
}

fn keys_of(section: &str) -> Vec<(&'static str, Shape)> {
    let mut found = Vec::new();
    for (sections, kind, keys) in KEYS {
        for listed in sections.split(' ') {
            let below =
                if section.is_empty() { Some(listed) } else { listed.strip_prefix(&format!("{section}.")) };
            if listed == section {
                found.extend(keys.split(' ').map(|key| (key, Shape::Value(*kind))));
            } else if let Some(next) = below.and_then(|below| below.split('.').next()) {
                found.push(
                    next.strip_suffix("[]").map_or((next, Shape::Section), |list| (list, Shape::Sections)),
                );
            }
        }
    }
    found.sort_by_key(|(key, _)| *key);
    found.dedup_by_key(|(key, _)| *key);
    found
}

pub(super) fn normalize(site: &Site<'_>, path: &Path, config: &mut Config) {
    if site.role == Some(Role::Worker) && !config.is_empty() {
        let instead = "add one of `workerProfiles` to the cluster's `config` and name it with `flags: [--profile=NAME]`";
        site.problems.error(path, format!("a k0s worker has no config of its own; {instead}"));
    } else if config.contains_key("spec") {
        site.problems.error(
            &path.key("spec"),
            "`config` is the ClusterConfig's `spec` itself; move its keys up a level",
        );
    } else {
        normalize_section(site, path, "", config);
        datastore::check_k0s_storage(site, path, config);
    }
}

fn normalize_section(site: &Site<'_>, path: &Path, section: &str, config: &mut Config) {
    let keys = keys_of(section);
    config.retain(|_, value| !value.is_null());
    for (key, value) in config {
        let (path, dotted) = (path.key(key), format!("{section}.{key}"));
        let dotted = dotted.trim_start_matches('.');
        match (keys.iter().find(|(name, _)| name == key).map(|(_, shape)| shape), value) {
            (None, _) => drop(site.unknown(
                &path,
                "setting",
                key,
                &keys.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            )),
            _ if site.bars(&path, BARRED, dotted) => {}
            (Some(Shape::Value(kind)), value) => match kind.coerce(value) {
                Ok(coerced) => {
                    check_value(site, &path, dotted, &coerced);
                    *value = coerced;
                }
                Err(cause) => site.problems.error(&path, cause),
            },
            (Some(Shape::Section), Value::Object(inner)) => normalize_section(site, &path, dotted, inner),
            (Some(Shape::Sections), Value::Array(items)) if items.iter().all(Value::is_object) => {
                for (index, item) in items.iter_mut().filter_map(Value::as_object_mut).enumerate() {
                    normalize_section(site, &path.index(index), &format!("{dotted}[]"), item);
                }
            }
            (Some(Shape::Section), _) => site.problems.error(&path, "expected a map"),
            (Some(Shape::Sections), _) => site.problems.error(&path, "expected a list of maps"),
        }
    }
}

fn check_value(site: &Site<'_>, path: &Path, dotted: &str, value: &Value) {
    if lists(SAME_EVERYWHERE, dotted) {
        site.check_same_everywhere(path);
    }
    match dotted {
        "api.port" | "api.k0sApiPort" if as_port(value).is_none() => {
            site.problems.error(path, "expected a port")
        }
        "network.dualStack.enabled" if value == true => site.problems.unsupported(path, "dual stack"),
        "storage.kine.dataSource" => datastore::check_url(site, path, value.as_str().unwrap_or_default()),
        "storage.etcd.extraArgs" => {
            for name in value.as_object().into_iter().flat_map(|arguments| arguments.keys()) {
                site.bars(&path.key(name), ETCD_ARGUMENTS, name);
                check_etcd_argument(site, &path.key(name), name);
            }
        }
        "storage.etcd.rawArgs" => {
            for argument in value.as_array().into_iter().flatten().filter_map(Value::as_str) {
                check_etcd_argument(site, path, argument);
            }
        }
        _ => {}
    }
}

/// Says whether the flag may be passed on.
pub(super) fn check_flag(site: &Site<'_>, path: &Path, name: &str, value: &str) -> bool {
    match name {
        "kubelet-extra-args" => {
            value.split_whitespace().for_each(|argument| check_kubelet_argument(site, path, argument))
        }
        "enable-dynamic-config" => site.check_same_everywhere(path),
        "disable-components" => {
            for component in
                value.split(',').filter(|component| !component.is_empty() && !lists(COMPONENTS, component))
            {
                site.unknown(
                    path,
                    "component",
                    component,
                    &COMPONENTS.split_whitespace().collect::<Vec<_>>(),
                );
            }
        }
        _ => {}
    }
    !site.bars(path, BARRED_FLAGS, name)
}

fn balances_locally(config: &Config) -> Option<bool> {
    config.get("network")?.pointer("/nodeLocalLoadBalancing/enabled")?.as_bool()
}

/// k0s refuses node-local load balancing beside an external address, and on a single node.
pub(super) fn check_balancing(spec: &Spec, problems: &Problems<'_>) {
    let single = spec.pools.values().any(|pool| pool.role == Role::Single);
    for (path, layer) in spec.layers().filter(|_| single || spec.endpoint.is_some()) {
        if balances_locally(layer.config) == Some(true) {
            let path = path.key("config").key("network").key("nodeLocalLoadBalancing");
            let with = if single { "role `single`" } else { "an `endpoint`" };
            problems.error(&path, format!("k0s cannot combine this with {with}"));
        }
    }
}

/// Maps merge by key, and anything else is replaced.
pub(super) fn merge<'a>(spec: &Spec, role: Role, configs: impl Iterator<Item = &'a Config>) -> Config {
    let mut merged = Config::new();
    if role.is_controller() {
        if spec.endpoint.is_none() && spec.controller_seats() > 1 {
            merged.insert("network".to_owned(), json!({"nodeLocalLoadBalancing": {"enabled": true}}));
        }
        configs.for_each(|config| overlay(&mut merged, config));
    }
    merged
}

fn overlay(base: &mut Config, top: &Config) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => overlay(below, above),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
