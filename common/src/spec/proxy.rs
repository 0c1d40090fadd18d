//! `proxy`, and the cluster's own addresses, which must never go through it.

use ipnet::IpNet;

use super::problem::{Path, Problems};
use super::types::{Layer, Spec};
use crate::distro::Distro;
use crate::endpoint::Endpoint;
use crate::ids::{NodeName, PoolName};
use crate::text::printable;
use crate::wire::{Proxy, ProxyServer};

/// The link-local range holds a cloud's metadata, which no proxy can answer for.
const ALWAYS_DIRECT: [&str; 6] = ["localhost", "127.0.0.1", "::1", "127.0.0.0/8", "169.254.0.0/16", ".svc"];

pub(super) fn check(path: &Path, proxy: Option<&Proxy>, problems: &Problems<'_>) {
    let Some(proxy) = proxy else { return };
    for (field, url) in [("http", &proxy.http), ("https", &proxy.https)] {
        if let Some(Err(cause)) = url.as_ref().map(|url| url.expose().parse::<ProxyServer>()) {
            problems.error(&path.key(field), cause);
        }
    }
    if proxy.http.is_some() && proxy.https.is_none() {
        problems.warn(&path.key("http"), "image pulls and the agent use HTTPS; set `https` too");
    }
    for (index, entry) in proxy.no_proxy.iter().enumerate() {
        let domain = entry.trim_start_matches('*').trim_start_matches('.');
        if entry != "*" && entry.parse::<IpNet>().is_err() && domain.parse::<Endpoint>().is_err() {
            let cause = format!("`{}` is not one name, domain, address or range", printable(entry, 80));
            problems.error(&path.key("noProxy").index(index), cause);
        }
    }
}

/// The last layer's proxy. An empty one turns an earlier one off.
pub(super) fn resolve(spec: &Spec, layers: &[Layer<'_>]) -> Option<Proxy> {
    let proxy = layers.iter().rev().find_map(|layer| layer.proxy);
    let mut proxy = proxy.filter(|proxy| proxy.http.is_some() || proxy.https.is_some())?.clone();
    // Not those under `nodes:`, or a new entry there would change every node's settings.
    let shared = [spec.layer()].into_iter().chain(spec.pools.values().map(|pool| pool.layer()));
    let node_ranges = shared.filter_map(|layer| layer.node_ip?.cidr.as_ref()?.0.trim().parse::<IpNet>().ok());
    let own = (ALWAYS_DIRECT.map(str::to_owned).into_iter())
        .chain(cluster_names(spec))
        .chain(spec.endpoint.iter().map(|endpoint| endpoint.host().to_owned()))
        .chain(node_ranges.map(|range| range.trunc().to_string()));
    for entry in own {
        if !proxy.no_proxy.contains(&entry) {
            proxy.no_proxy.push(entry);
        }
    }
    Some(proxy)
}

/// The pod and service ranges and the cluster's domain.
fn cluster_names(spec: &Spec) -> Vec<String> {
    // k3s picks its default by the family of the node's address.
    let settings: [(&[&str], &str); 3] = match spec.distro {
        Distro::K0s => [
            (&["network", "podCIDR"], "10.244.0.0/16"),
            (&["network", "serviceCIDR"], "10.96.0.0/12"),
            (&["network", "clusterDomain"], "cluster.local"),
        ],
        Distro::K3s => [
            (&["cluster-cidr"], "10.42.0.0/16,fd00:42::/56"),
            (&["service-cidr"], "10.43.0.0/16,fd00:43::/112"),
            (&["cluster-domain"], "cluster.local"),
        ],
    };
    let controllers = || spec.pools.values().filter(|pool| pool.role.is_controller());
    let value_of = |(keys, default): (&[&str], &'static str)| {
        let set = controllers().map(|pool| &pool.config).chain([&spec.config]).find_map(|config| {
            let value = keys[1..].iter().try_fold(config.get(keys[0])?, |value, key| value.get(key))?;
            value.get(0).unwrap_or(value).as_str()
        });
        set.unwrap_or(default).split(',')
    };
    let as_entry = |name: &str| if name.contains('/') { name.to_owned() } else { format!(".{name}") };
    settings.into_iter().flat_map(value_of).map(as_entry).collect()
}

impl Spec {
    /// The proxy of a machine that has yet to enroll.
    pub fn proxy_of_pool(&self, pool: &PoolName, node: Option<&NodeName>) -> Option<Proxy> {
        let entry = node.and_then(|name| self.nodes.get(name)).map(|entry| entry.layer());
        let layers: Vec<_> = [self.layer(), self.pools.get(pool)?.layer()].into_iter().chain(entry).collect();
        resolve(self, &layers)
    }
}
