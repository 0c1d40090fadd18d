//! Which changes to a spec can be carried out. One that would be ignored is refused instead.

use std::net::IpAddr;

use muster_common::ids::PoolName;
use muster_common::spec::{Blueprint, HostSection, Spec};
use muster_common::wire::NodeIp;

use crate::store::{Cluster, Node};

/// Pools that are gone, or whose nodes would now be something else.
pub(super) fn ended_pools(old: &Spec, new: &Spec) -> Vec<PoolName> {
    let lives_on = |name, role| new.pools.get(name).is_some_and(|pool| pool.role == role);
    old.pools
        .iter()
        .filter(|(name, pool)| !lives_on(*name, pool.role))
        .map(|(name, _)| name.clone())
        .collect()
}

/// Whether the change can restart, relabel or disable no node, so that none needs to be read for it.
pub(super) fn is_confined_to_hosts(old: &Blueprint, new: &Blueprint) -> bool {
    let rest = |blueprint: &Blueprint| {
        let mut spec = blueprint.spec.clone();
        let pools = spec.pools.values_mut().map(|pool| &mut pool.host);
        for host in pools.chain(spec.nodes.values_mut().map(|entry| &mut entry.host)).chain([&mut spec.host])
        {
            // The distro reads the environment when it starts.
            *host = HostSection { environment: std::mem::take(&mut host.environment), ..Default::default() };
        }
        let authorities =
            spec.registries.values().map(|registry| blueprint.sources.get(registry.ca.as_ref()?));
        (authorities.map(|source| source.cloned()).collect::<Vec<_>>(), spec, blueprint.version.clone())
    };
    rest(old) == rest(new)
}

pub(super) fn check_hold(cluster: &Cluster) -> Result<(), String> {
    cluster.hold().map_or(Ok(()), |hold| Err(format!("{hold}; nothing was stored")))
}

/// A snapshot is started only by the release that it was taken of.
pub(super) fn check_restore(cluster: &Cluster, new: &Blueprint) -> Result<(), String> {
    let version = &cluster.blueprint().version;
    if cluster.state.control.restoring().is_none() || new.version == *version {
        return Ok(());
    }
    Err(format!(
        "{} is being restored at {version}; keep that `version` until it is ready; nothing was stored",
        cluster.name()
    ))
}

/// All that a new spec for an existing cluster must pass.
pub(super) fn check(cluster: &Cluster, new: &Blueprint, nodes: &[Node]) -> Result<(), String> {
    check_pools(cluster.blueprint(), new, nodes)?;
    // Whether or not any of its controllers is left.
    let control = &cluster.state.control;
    if control.is_founded() || control.restoring().is_some() {
        check_datastore(cluster.spec(), &new.spec)?;
        check_fixed(cluster.blueprint(), new, nodes)?;
    }
    super::rollout::check(cluster, new, nodes)
}

fn check_datastore(old: &Spec, new: &Spec) -> Result<(), String> {
    if old.has_same_datastore(new) {
        return Ok(());
    }
    Err(format!(
        "this changes the datastore of {}, whose data would not move with it; nothing was stored",
        old.name
    ))
}

fn address_of(node: &Node) -> Option<IpAddr> {
    node.report.as_ref()?.standing.address
}

fn check_fixed(old: &Blueprint, new: &Blueprint, nodes: &[Node]) -> Result<(), String> {
    let is_controller =
        |node: &Node| old.spec.pools.get(&node.pool).is_some_and(|pool| pool.role.is_controller());
    let ipv6 =
        nodes.iter().filter(|node| is_controller(node)).find_map(address_of).is_some_and(|ip| ip.is_ipv6());
    let (name, distro) = (&old.spec.name, old.spec.distro);
    let changes = old.spec.fixed_for_cluster(ipv6).changes(&new.spec.fixed_for_cluster(ipv6));
    if !changes.is_empty() {
        return Err(format!(
            "this changes {}, which {distro} cannot do once {name} is founded; keep it as it is, or make a new \
             cluster; nothing was stored",
            changes.join(" and ")
        ));
    }
    for node in nodes.iter().filter(|node| node.joined) {
        let Ok((before, _)) = old.settings(node.view()) else { continue };
        let controller = is_controller(node);
        let after = match new.settings(node.view()) {
            Ok((after, _)) => after,
            // Or the next `apply`, with nothing to compare, could change anything.
            Err(reason) if controller => {
                let cause = reason.cause;
                return Err(format!(
                    "controller {} has joined, and now {cause}; nothing was stored",
                    node.name
                ));
            }
            Err(_) => continue,
        };
        let fixed = |settings| old.spec.fixed_for_node(settings, controller, ipv6);
        let mut changes = fixed(&before).changes(&fixed(&after));
        if controller && before.node_ip != after.node_ip && !keeps_address(node, &after.node_ip) {
            changes.push("`nodeIP`".to_owned());
        }
        if !changes.is_empty() {
            return Err(format!(
                "this changes {} on {}, which {distro} cannot do once a node has joined; keep it as it is, or \
                 remove the node first; nothing was stored",
                changes.join(" and "),
                node.name
            ));
        }
    }
    Ok(())
}

/// Whether the choice is known to lead to the address that the node has.
fn keeps_address(node: &Node, choice: &NodeIp) -> bool {
    address_of(node).is_some_and(|address| match choice {
        NodeIp::Address(chosen) => *chosen == address,
        NodeIp::Cidr(range) => range.contains(&address),
        NodeIp::DefaultRoute => node.facts.ipv4.or(node.facts.ipv6) == Some(address),
        NodeIp::Interface(_) => false,
    })
}

/// As when a spec is copied and renamed: the new controllers would run the other cluster's objects.
pub(super) fn check_own_datastore(spec: &Spec, clusters: &[Cluster]) -> Result<(), String> {
    if spec.external_datastore().is_none() || spec.has_local_datastore() {
        return Ok(());
    }
    let mut others = clusters.iter().map(Cluster::spec).filter(|other| other.name != spec.name);
    match others.find(|other| other.has_same_datastore(spec)) {
        Some(other) => Err(format!(
            "this is the datastore of {}; give {} a database and a URL of its own; nothing was stored",
            other.name, spec.name
        )),
        None => Ok(()),
    }
}

fn check_pools(old: &Blueprint, new: &Blueprint, nodes: &[Node]) -> Result<(), String> {
    if old.spec.distro != new.spec.distro {
        return Err(format!(
            "{} is a {} cluster; delete it or choose another name",
            old.spec.name, old.spec.distro
        ));
    }
    check_members(&old.spec, &new.spec, nodes)
}

/// Whether each member still has its pool and its seat.
pub(super) fn check_members(old: &Spec, new: &Spec, nodes: &[Node]) -> Result<(), String> {
    let members = || nodes.iter().filter(|node| node.is_admitted());
    let ended = ended_pools(old, new);
    if let Some(node) = members().find(|node| ended.contains(&node.pool)) {
        return Err(format!(
            "pool {} cannot be removed or given another role while {} is in it",
            node.pool, node.name
        ));
    }
    for (name, pool) in &new.pools {
        let taken = members().filter(|node| node.pool == *name).count();
        if let Some(seats) = pool.seats().filter(|seats| (*seats as usize) < taken) {
            return Err(format!("pool {name} has {taken} nodes, so its count cannot be {seats}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use muster_common::spec;

    use super::*;

    fn blueprint(pool: &str, rest: &str) -> Blueprint {
        let text = format!(
            "apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: k0s\nversion: v1.34.3+k0s.0\n\
             pools:\n  all: {{role: controller+worker, count: 1, {pool}}}\n{rest}"
        );
        let (reading, sources) = spec::read(text.as_bytes(), &mut |_| Err(String::new()));
        Blueprint { spec: reading.spec.expect(&text), version: "v1.34.3+k0s.0".parse().unwrap(), sources }
    }

    #[test]
    fn only_a_change_that_the_distro_cannot_see_is_confined_to_hosts() {
        let file = "host: {files: [{path: /etc/motd, content: hello}]}";
        for (pool, rest, confined) in [
            ("", file, true),
            (file, "", true),
            ("host: {environment: {A: b}}", file, false),
            ("", "host: {environment: {A: b}}", false),
            ("labels: {a: b}", file, false),
            ("", "vars: {a: b}", false),
            ("", "nodes: {n: {disabled: true}}", false),
        ] {
            assert_eq!(
                is_confined_to_hosts(&blueprint("", ""), &blueprint(pool, rest)),
                confined,
                "{pool} {rest}"
            );
        }
    }
}
