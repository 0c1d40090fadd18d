//! `hostname`, `modules`, `sysctl` and `environment`.

use std::collections::BTreeMap;

use super::{Distinct, HostScope, HostSection};
use crate::ids::{NodeName, PoolName, is_dns_label};
use crate::secret::Secret;
use crate::spec::Spec;
use crate::spec::problem::{Path, Problems};
use crate::text::printable;
use crate::wire::{Host, Reason};

/// With these a node could found another cluster, or lose its identity or data.
const MANAGED_VARIABLES: [&str; 14] = [
    "ETCD_DATA_DIR",
    "ETCD_FORCE_NEW_CLUSTER",
    "ETCD_INITIAL_CLUSTER",
    "ETCD_NAME",
    "K0S_TOKEN",
    "K3S_AGENT_TOKEN",
    "K3S_CLUSTER_INIT",
    "K3S_CLUSTER_RESET",
    "K3S_CONFIG_FILE",
    "K3S_DATASTORE_ENDPOINT",
    "K3S_DATA_DIR",
    "K3S_NODE_NAME",
    "K3S_TOKEN",
    "K3S_URL",
];

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    if let Some(template) = &host.hostname {
        template.check(&path.key("hostname"), problems, hostname);
        if template.uses("facts.hostname") {
            let cause =
                "a host name made from `facts.hostname` would change again each time; use `node.name`";
            problems.error(&path.key("hostname"), cause);
        }
    }
    for (index, name) in host.modules.iter().enumerate() {
        if let Err(cause) = module(name) {
            problems.error(&path.key("modules").index(index), cause);
        }
    }
    let mut keys = Distinct::new(problems);
    for (key, value) in &host.sysctl {
        let path = path.key("sysctl").key(key);
        keys.claim(&path, sysctl_value(value).and_then(|()| sysctl_key(key)));
    }
    for (name, value) in &host.environment {
        if let Err(cause) = variable(name, value) {
            problems.error(&path.key("environment").key(name), cause);
        }
    }
}

fn hostname(text: &str) -> Result<String, String> {
    // The kernel's limit.
    if text.len() <= 64 && text.to_ascii_lowercase().split('.').all(is_dns_label) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "`{}` is not a host name: use up to 64 letters, digits, and inner hyphens and dots",
        printable(text, 80)
    ))
}

fn module(name: &str) -> Result<(), String> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if plain && (1..=55).contains(&name.len()) && !name.starts_with('-') {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a module's name, such as br_netfilter; options go in a file in /etc/modprobe.d",
        printable(name, 80)
    ))
}

/// With dots or, if a part has dots of its own, with slashes: systemd, procps and busybox agree on these.
fn sysctl_key(key: &str) -> Result<String, String> {
    let as_path = key.chars().find(|c| "./".contains(*c)) == Some('/');
    let mut parts: Vec<String> = if as_path {
        key.split('/').map(str::to_owned).collect()
    } else {
        key.split('.').map(|part| part.replace('/', ".")).collect()
    };
    // In such as `net.ipv4.conf.eth0.100.rp_filter`, only the interface can have taken up several parts.
    if !as_path && parts.len() > 5 && parts[0] == "net" && matches!(&*parts[2], "conf" | "neigh") {
        let interface = parts[3..parts.len() - 1].join(".");
        parts.splice(3..parts.len() - 1, [interface]);
    }
    let valid = |part: &String| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@+".contains(c))
    };
    if parts.len() < 2 || !parts.iter().all(valid) {
        return Err(format!("`{}` is not one kernel setting, such as vm.max_map_count", printable(key, 80)));
    }
    Ok(parts.join(if parts.iter().any(|part| part.contains('.')) { "/" } else { "." }))
}

fn sysctl_value(value: &str) -> Result<(), String> {
    let value = value.trim();
    if value.is_empty() || value.contains(|c: char| c.is_control() && c != '\t') {
        return Err("expected a value, on one line".to_owned());
    }
    if ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word)) {
        return Err("the kernel takes 1 or 0".to_owned());
    }
    Ok(())
}

fn variable(name: &str, value: &Secret) -> Result<(), &'static str> {
    let is_managed = |managed: &&str| {
        name.strip_prefix(*managed).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    // OpenRC reads the file into the script whose own settings, such as `command`, are in lower case.
    let steers_openrc = (!name.contains(|c: char| c.is_ascii_uppercase()) && !name.ends_with("_proxy"))
        || name.starts_with("RC_")
        || ["IFS", "SVCNAME"].contains(&name);
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        Err("a variable's name has letters, digits and `_`, and no digit first")
    } else if MANAGED_VARIABLES.iter().any(is_managed) {
        Err("this would override what muster sets from the spec")
    } else if steers_openrc {
        Err("OpenRC keeps `IFS`, `SVCNAME`, `RC_…` and names in lower case for itself")
    } else if unix_text(value).expose().contains(|c: char| c.is_ascii_control() && !"\n\t".contains(c)) {
        Err("a value cannot hold control characters other than tabs and line breaks")
    } else {
        Ok(())
    }
}

fn unix_text(value: &Secret) -> Secret {
    Secret::new(value.expose().replace("\r\n", "\n"))
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    host.hostname = resolve_hostname(scope)?;
    host.modules =
        scope.merged(|host| &host.modules, |name| name.replace('-', "_")).into_iter().cloned().collect();
    for section in &scope.sections {
        for (key, value) in &section.sysctl {
            host.sysctl.insert(sysctl_key(key).map_err(Reason::new)?, value.trim().to_owned());
        }
    }
    host.environment = merged_environment(&scope.sections);
    Ok(())
}

fn merged_environment(sections: &[&HostSection]) -> BTreeMap<String, Secret> {
    let mut merged = BTreeMap::new();
    for (name, value) in sections.iter().flat_map(|section| &section.environment) {
        merged.insert(name.clone(), unix_text(value));
    }
    merged
}

impl Spec {
    /// The variables of one node's distro. Unlike the rest of its host, they never wait for a value.
    pub fn environment(&self, pool: &PoolName, node: &NodeName) -> BTreeMap<String, Secret> {
        let mut sections = vec![&self.host];
        sections.extend(self.pools.get(pool).map(|pool| &pool.host));
        sections.extend(self.nodes.get(node).map(|node| &node.host));
        merged_environment(&sections)
    }
}

fn resolve_hostname(scope: &HostScope<'_>) -> Result<Option<String>, Reason> {
    let Some(template) = scope.last(|host| host.hostname.as_ref()) else { return Ok(None) };
    let name = scope.values.field("hostname", template, hostname)?;
    // A section that is applied locally has no pool, and its node is named after the host name.
    let value_of = scope.values.0;
    if template.uses("node.name") && value_of("pool.name").is_err() && value_of("node.name")? != name {
        let cause =
            "hostname: without a coordinator `node.name` is the host name, so this would change each time";
        return Err(Reason::new(cause).with_fix("make the name from a variable"));
    }
    Ok(Some(name))
}
