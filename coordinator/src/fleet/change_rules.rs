//! Which changes to a spec can be carried out. One that would be ignored is refused instead.

use muster_common::ids::PoolName;
use muster_common::spec::{Blueprint, Spec};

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

/// For a cluster that has been founded, whether or not any of its controllers is left.
pub(super) fn check_datastore(old: &Spec, new: &Spec) -> Result<(), String> {
    if old.external_datastore() == new.external_datastore() {
        return Ok(());
    }
    Err(format!(
        "this changes the datastore of {}, whose data would not move with it; nothing was stored",
        old.name
    ))
}

/// As when a spec is copied and renamed: the new controllers would run the other cluster's objects.
pub(super) fn check_own_datastore(spec: &Spec, clusters: &[Cluster]) -> Result<(), String> {
    let Some(url) = spec.external_datastore().filter(|_| !spec.has_local_datastore()) else { return Ok(()) };
    let mut others = clusters.iter().map(Cluster::spec).filter(|other| other.name != spec.name);
    match others.find(|other| other.external_datastore() == Some(url)) {
        Some(other) => Err(format!(
            "this is the datastore of {}; give {} a database and a URL of its own; nothing was stored",
            other.name, spec.name
        )),
        None => Ok(()),
    }
}

pub(super) fn check(old: &Blueprint, new: &Blueprint, nodes: &[Node]) -> Result<(), String> {
    if old.spec.distro != new.spec.distro {
        return Err(format!(
            "{} is a {} cluster; delete it or choose another name",
            old.spec.name, old.spec.distro
        ));
    }
    let members = || nodes.iter().filter(|node| node.is_admitted());
    let ended = ended_pools(&old.spec, &new.spec);
    if let Some(node) = members().find(|node| ended.contains(&node.pool)) {
        return Err(format!(
            "pool {} cannot be removed or given another role while {} is in it",
            node.pool, node.name
        ));
    }
    for (name, pool) in &new.spec.pools {
        let taken = members().filter(|node| node.pool == *name).count();
        if let Some(seats) = pool.seats().filter(|seats| (*seats as usize) < taken) {
            return Err(format!("pool {name} has {taken} nodes, so its count cannot be {seats}"));
        }
    }
    Ok(())
}
