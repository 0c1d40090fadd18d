//! The settings that a distro cannot change once it has state, however they are written.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::Value;

use super::{Config, flags};
use crate::digest::Sha256;
use crate::distro::Distro;
use crate::spec::types::Spec;
use crate::wire::Settings;

/// What a joining k3s server compares with the cluster, beside the ranges, and the defaults.
const K3S_AGREED: [(&str, &str); 12] = [
    ("cluster-domain", "cluster.local"),
    ("flannel-backend", "vxlan"),
    ("flannel-ipv6-masq", "false"),
    ("flannel-external-ip", "false"),
    ("egress-selector-mode", "agent"),
    ("disable-cloud-controller", "false"),
    ("disable-helm-controller", "false"),
    ("disable-network-policy", "false"),
    ("secrets-encryption", "false"),
    ("secrets-encryption-provider", "aescbc"),
    ("embedded-registry", "false"),
    ("supervisor-metrics", "false"),
];
const ETCD_ARGUMENTS: [&str; 4] = ["data-dir", "wal-dir", "initial-advertise-peer-urls", "listen-peer-urls"];
const UNSET: &str = "the default";

/// Each under the name that a person knows it by, with defaults filled in. None is a secret.
#[derive(Debug, Default)]
pub struct Fixed(BTreeMap<String, String>);

impl Fixed {
    /// One phrase for each setting that `new` has otherwise.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let change = |(name, old): (&String, &String)| {
            let new = new.0.get(name).filter(|new| *new != old)?;
            let is_digest = old.parse::<Sha256>().is_ok();
            Some(if is_digest { name.clone() } else { format!("{name} from {old} to {new}") })
        };
        self.0.iter().filter_map(change).collect()
    }

    fn set(&mut self, name: impl Into<String>, value: impl AsRef<str>) {
        let value = value.as_ref().trim();
        let range = value.parse::<IpNet>().map(|range| range.trunc().to_string());
        let address = || value.parse::<IpAddr>().map(|address| address.to_string());
        self.0.insert(name.into(), range.or_else(|_| address()).unwrap_or_else(|_| value.to_owned()));
    }
}

impl Spec {
    /// What all controllers share. `ipv6` is their addresses' family, by which k3s picks its defaults.
    pub fn fixed_for_cluster(&self, ipv6: bool) -> Fixed {
        let Some(pool) = self.pools.values().find(|pool| pool.role.is_controller()) else {
            return Fixed::default();
        };
        let (config, flags) = super::merge(self, pool.role, &[self.layer(), pool.layer()]);
        let mut fixed = Written { config: &config, flags: &flags }.of_controller(self.distro, ipv6);
        fixed.set("the API's port", super::api_port(self).to_string());
        fixed
    }

    /// The same for one node, whose own layer may pass arguments to a component.
    pub fn fixed_for_node(&self, settings: &Settings, controller: bool, ipv6: bool) -> Fixed {
        let written = Written { config: &settings.config, flags: &settings.flags };
        let mut fixed = if controller { written.of_controller(self.distro, ipv6) } else { Fixed::default() };
        let kubelet = match self.distro {
            Distro::K0s => written.words("kubelet-extra-args"),
            Distro::K3s => written.list("kubelet-arg"),
        };
        let usual = if self.distro == Distro::K0s { "/var/lib/k0s/kubelet" } else { "/var/lib/kubelet" };
        let folder = argument(&kubelet, "root-dir").unwrap_or(usual);
        fixed.set("the kubelet's `root-dir`", folder.trim_end_matches('/'));
        fixed
    }
}

/// The last value that `--name=value`, `name=value` or `--name`, `value` gives.
fn argument<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    arguments.iter().enumerate().rev().find_map(|(index, argument)| {
        match argument.trim_start_matches('-').strip_prefix(name)? {
            "" => arguments.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        }
    })
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

struct Written<'a> {
    config: &'a Config,
    flags: &'a [String],
}

impl Written<'_> {
    fn flag(&self, name: &str) -> Vec<String> {
        let named = self.flags.iter().filter_map(|flag| flags::split(flag)).filter(|(flag, _)| *flag == name);
        named.map(|(_, value)| value.unwrap_or("true").to_owned()).collect()
    }

    fn words(&self, flag: &str) -> Vec<String> {
        self.flag(flag).iter().flat_map(|line| line.split_whitespace()).map(str::to_owned).collect()
    }

    fn at(&self, dotted: &str) -> Option<&Value> {
        let mut keys = dotted.split('.');
        let top = self.config.get(keys.next()?)?;
        keys.try_fold(top, |value, key| value.get(key))
    }

    /// From `config`, then from `flags`.
    fn list(&self, name: &str) -> Vec<String> {
        let items =
            self.at(name).map(|value| value.as_array().map_or(std::slice::from_ref(value), |all| all));
        items.unwrap_or_default().iter().map(text).chain(self.flag(name)).collect()
    }

    fn value(&self, name: &str, default: &str) -> String {
        self.list(name).pop().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
    }

    /// What k0s passes to the component with this section.
    fn k0s_arguments(&self, section: &str) -> Vec<String> {
        let extra = self.at(&format!("{section}.extraArgs")).and_then(Value::as_object).into_iter().flatten();
        let extra = extra.map(|(name, value)| format!("{name}={}", text(value)));
        extra.chain(self.list(&format!("{section}.rawArgs"))).collect()
    }

    fn of_controller(&self, distro: Distro, ipv6: bool) -> Fixed {
        let mut fixed = Fixed::default();
        let (pods, services, api, manager, etcd) = match distro {
            Distro::K0s => {
                let (pods, services) = self.of_k0s(&mut fixed, ipv6);
                let manager = [
                    self.words("kube-controller-manager-extra-args"),
                    self.k0s_arguments("controllerManager"),
                ];
                (pods, services, self.k0s_arguments("api"), manager, self.k0s_arguments("storage.etcd"))
            }
            Distro::K3s => {
                let (pods, services) = self.of_k3s(&mut fixed, ipv6);
                let manager = [self.list("kube-controller-arg"), self.list("kube-controller-manager-arg")];
                (pods, services, self.list("kube-apiserver-arg"), manager, self.list("etcd-arg"))
            }
        };
        let (manager, range) = (manager.concat(), "service-cluster-ip-range");
        fixed.set("the pod range", argument(&manager, "cluster-cidr").unwrap_or(&pods));
        fixed.set(
            "the service range",
            argument(&api, range).or(argument(&manager, range)).unwrap_or(&services),
        );
        fixed.set("the API server's `etcd-prefix`", argument(&api, "etcd-prefix").unwrap_or("/registry"));
        let servers = Sha256::of(argument(&api, "etcd-servers").unwrap_or_default());
        fixed.set("the API server's `etcd-servers`", servers.to_string());
        fixed.set("the API server's `secure-port`", argument(&api, "secure-port").unwrap_or(UNSET));
        for name in ETCD_ARGUMENTS {
            fixed.set(format!("etcd's `{name}`"), argument(&etcd, name).unwrap_or(UNSET));
        }
        fixed
    }

    /// Returns the pod and service ranges.
    fn of_k0s(&self, fixed: &mut Fixed, ipv6: bool) -> (String, String) {
        let family = if ipv6 { "IPv6" } else { "IPv4" };
        let defaults = [
            ("provider", "kuberouter"),
            ("clusterDomain", "cluster.local"),
            ("primaryAddressFamily", family),
        ];
        for (name, default) in defaults {
            fixed.set(format!("`network.{name}`"), self.value(&format!("network.{name}"), default));
        }
        let dynamic = self.value("enable-dynamic-config", "false");
        if dynamic == "true" {
            let mut shared = self.config.clone();
            shared.retain(|key, _| !["api", "storage", "installConfig"].contains(&&**key));
            if let Some(Value::Object(mut network)) = shared.remove("network") {
                let elsewhere = "provider podCIDR serviceCIDR clusterDomain primaryAddressFamily \
                                 controlPlaneLoadBalancing nodeLocalLoadBalancing";
                network.retain(|key, _| !super::lists(elsewhere, key));
                shared.extend(network);
            }
            let name = "`config` that `--enable-dynamic-config` has moved to the cluster's ClusterConfig";
            fixed.set(name, Sha256::of(Value::Object(shared).to_string()).to_string());
        }
        fixed.set("`--enable-dynamic-config`", dynamic);
        (self.value("network.podCIDR", "10.244.0.0/16"), self.value("network.serviceCIDR", "10.96.0.0/12"))
    }

    /// Returns the pod and service ranges.
    fn of_k3s(&self, fixed: &mut Fixed, ipv6: bool) -> (String, String) {
        for (name, default) in K3S_AGREED {
            fixed.set(format!("`{name}`"), self.value(name, default));
        }
        let disabled = self.list("disable").join(",");
        let balancer = if disabled.split(',').any(|name| name.trim() == "servicelb") { "off" } else { "on" };
        fixed.set("servicelb in `disable`", balancer);
        let (pods, services) =
            if ipv6 { ("fd00:42::/56", "fd00:43::/112") } else { ("10.42.0.0/16", "10.43.0.0/16") };
        let services = self.value("service-cidr", services);
        let tenth = match services.trim().parse::<IpNet>().map(|range| range.network()) {
            Ok(IpAddr::V4(first)) => Ipv4Addr::from_bits(first.to_bits().saturating_add(10)).to_string(),
            Ok(IpAddr::V6(first)) => Ipv6Addr::from_bits(first.to_bits().saturating_add(10)).to_string(),
            Err(_) => UNSET.to_owned(),
        };
        fixed.set("`cluster-dns`", self.value("cluster-dns", &tenth));
        (self.value("cluster-cidr", pods), services)
    }
}
