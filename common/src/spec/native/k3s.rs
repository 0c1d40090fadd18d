//! The keys of k3s's `config.yaml`, which are also its flags.

use serde_json::Value;

use super::Barred::{self, Managed, NotYet};
use super::flags::{check_etcd_argument, check_kubelet_argument};
use super::{Config, Kind, Side, Site, Table, as_port, datastore, lists, look_up, names};
use crate::distro::Role;
use crate::spec::problem::Path;

pub(super) const API_PORT: &str = "https-listen-port";

#[rustfmt::skip]
pub(super) const SETTINGS: Table = &[
    (Side::Both, Kind::Text, "bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf \
        flannel-conf flannel-iface image-credential-provider-bin-dir image-credential-provider-config \
        image-service-endpoint log node-name pause-image private-registry resolv-conf server snapshotter \
        token token-file vmodule vpn-auth vpn-auth-file"),
    (Side::Both, Kind::Bool, "alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices \
        prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id"),
    (Side::Both, Kind::Number, "lb-server-port v"),
    (Side::Both, Kind::TextList, "airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip \
        node-internal-dns node-ip node-label node-taint"),
    (Side::Controller, Kind::Text, "advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain \
        cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint \
        datastore-keyfile default-local-storage-path egress-selector-mode etcd-s3-access-key \
        etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint \
        etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key \
        etcd-s3-session-token etcd-s3-timeout etcd-snapshot-dir etcd-snapshot-name \
        etcd-snapshot-reconcile-interval etcd-snapshot-schedule-cron flannel-backend helm-job-image \
        secrets-encryption-provider service-node-port-range servicelb-namespace system-default-registry \
        write-kubeconfig write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name"),
    (Side::Controller, Kind::Bool, "cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller \
        disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy \
        disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots \
        etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress \
        flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics \
        tls-san-security"),
    (Side::Controller, Kind::Number, "advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port \
        supervisor-port"),
    (Side::Controller, Kind::TextList, "cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg \
        kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg \
        kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san"),
    (Side::Worker, Kind::Bool, "disable-apiserver-lb"),
];

const BARRED: &[(&str, Barred)] = &[
    ("token token-file agent-token agent-token-file", Managed("it makes the cluster's tokens at `apply`")),
    ("server", Managed("use `endpoint` for a load balancer")),
    ("cluster-init cluster-reset cluster-reset-restore-path", Managed("it decides who founds the cluster")),
    ("node-name with-node-id", Managed("use `nodeName` or `muster user-data --name`")),
    ("node-ip advertise-address", Managed("use `nodeIP`")),
    ("node-external-ip", Managed("use `externalIP`")),
    ("node-label", Managed("use `labels`")),
    ("node-taint", Managed("use `taints`")),
    ("disable-agent disable-apiserver disable-etcd", Managed("use `role`")),
    ("config", Managed("use `config`")),
    ("data-dir", Managed("mount a volume at /var/lib/rancher with `host.volumes`")),
    ("supervisor-port apiserver-port", Managed("use `https-listen-port`")),
    ("rootless", NotYet("rootless k3s")),
];

const ONLY_IN_CONFIG: &[(&str, Barred)] = &[
    (API_PORT, Managed("set it under `config`")),
    (
        "datastore-endpoint etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token vpn-auth",
        Managed("set it under `config`, since every user of a node can read a command line"),
    ),
];

/// A joining server exits if these differ from the cluster's, or the cluster misbehaves.
const SAME_EVERYWHERE: &str = "cluster-cidr service-cidr cluster-dns cluster-domain flannel-backend \
    flannel-ipv6-masq flannel-external-ip egress-selector-mode disable disable-cloud-controller \
    disable-helm-controller disable-kube-proxy disable-network-policy secrets-encryption \
    secrets-encryption-provider embedded-registry supervisor-metrics https-listen-port";

impl Role {
    /// Whether k3s knows this key of `config.yaml` on a node of this role.
    pub fn takes_k3s_setting(self, key: &str) -> bool {
        look_up(SETTINGS, key.trim_end_matches('+')).is_some_and(|(side, _)| side.includes(self))
    }
}

pub(super) fn normalize(site: &Site<'_>, path: &Path, config: &mut Config) {
    config.retain(|_, value| !value.is_null());
    for (key, value) in config {
        let (path, name) = (path.key(key), key.trim_end_matches('+'));
        let Some((side, kind)) = look_up(SETTINGS, name) else {
            site.unknown(&path, "setting", name, &names(SETTINGS));
            continue;
        };
        site.check_side(&path, side);
        match kind.coerce(value) {
            Ok(_) if key != name && kind != Kind::TextList => {
                site.problems.error(&path, "`+` appends only to lists")
            }
            Ok(port) if name == API_PORT && as_port(&port).is_none() => {
                site.problems.error(&path, "expected a port")
            }
            Ok(coerced) => *value = coerced,
            Err(cause) => site.problems.error(&path, cause),
        }
        if let ("datastore-endpoint", Some(url)) = (name, value.as_str()) {
            datastore::check_url(site, &path, url);
        }
        let items: Vec<&str> = value.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        check_value(site, &path, name, &items);
    }
}

/// Says whether the flag may be passed on.
pub(super) fn check_flag(site: &Site<'_>, path: &Path, name: &str, value: &str) -> bool {
    !site.bars(path, ONLY_IN_CONFIG, name) && check_value(site, path, name, &[value])
}

fn check_value(site: &Site<'_>, path: &Path, name: &str, items: &[&str]) -> bool {
    if lists(SAME_EVERYWHERE, name) && site.role != Some(Role::Worker) {
        site.check_same_everywhere(path);
    }
    match name {
        "kubelet-arg" => items.iter().for_each(|argument| check_kubelet_argument(site, path, argument)),
        "etcd-arg" => items.iter().for_each(|argument| check_etcd_argument(site, path, argument)),
        "cluster-cidr" | "service-cidr" if items.join(",").contains(',') => {
            site.problems.unsupported(path, "dual stack")
        }
        _ => {}
    }
    !site.bars(path, BARRED, name)
}

/// As k3s merges drop-ins: a later key replaces an earlier one, and `key+` appends to it.
pub(super) fn merge<'a>(role: Role, configs: impl Iterator<Item = &'a Config>) -> Config {
    let mut merged = Config::new();
    for (key, value) in configs.flatten() {
        let name = key.trim_end_matches('+');
        // An agent exits on a key that it does not know, so unlisted ones go to servers alone.
        if !look_up(SETTINGS, name).map_or(Side::Controller, |(side, _)| side).includes(role) {
            continue;
        }
        match (merged.get_mut(name), value) {
            (Some(Value::Array(earlier)), Value::Array(more)) if key != name => {
                earlier.extend(more.iter().cloned())
            }
            _ => drop(merged.insert(name.to_owned(), value.clone())),
        }
    }
    merged
}
