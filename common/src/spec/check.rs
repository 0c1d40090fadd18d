//! Rules about pools, and about what each layer says of a node's place in the cluster.

use super::problem::{Path, Problems};
use super::template::cloud;
use super::types::{Layer, Spec, Vars, VersionChoice};
use super::values;
use crate::distro::Role;

/// etcd slows down with every member, and its makers advise no more.
const MOST_CONTROLLERS: u32 = 7;
/// Each is checked with all that the cluster has in common.
const MOST_POOLS: usize = 1000;

/// Before the other checks, whose cost it bounds.
pub(super) fn is_within_limits(spec: &Spec, problems: &Problems<'_>) -> bool {
    let fits = spec.pools.len() <= MOST_POOLS;
    if !fits {
        problems.error(&Path::of("pools"), format!("a cluster has at most {MOST_POOLS} pools"));
    }
    fits
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    check_version(spec, problems);
    check_pools(spec, problems);
    for (path, layer) in spec.layers() {
        check_layer(&path, layer, problems);
    }
}

fn check_version(spec: &Spec, problems: &Problems<'_>) {
    let (path, distro) = (Path::of("version"), spec.distro);
    match &spec.version {
        VersionChoice::Release(version) if version.distro() != distro => {
            problems.error(
                &path,
                format!("{version} is a release of {}, but `distro` is {distro}", version.distro()),
            );
        }
        VersionChoice::Channel(channel) if !channel.exists_for(distro) => problems.error(
            &path,
            format!(
                "{distro} has no channel `{channel}`; write stable, latest or a release such as v1.34.3+k0s.0"
            ),
        ),
        _ => {}
    }
}

fn check_pools(spec: &Spec, problems: &Problems<'_>) {
    let pools = Path::of("pools");
    for (name, pool) in &spec.pools {
        let path = pools.key(name);
        match (pool.role, pool.seats()) {
            (Role::Single, seats) if seats != Some(1) || spec.pools.len() > 1 => problems.error(
                &path.key("role"),
                "`single` is a cluster of one node; use `controller+worker` to have more",
            ),
            (role, None) if role.is_controller() => problems.error(
                &path,
                "a pool of controllers needs a `count`, or anyone who reads its user-data could become one",
            ),
            _ => {}
        }
        if pool.role == Role::Controller {
            for (field, set) in [("labels", !pool.labels.is_empty()), ("taints", !pool.taints.is_empty())] {
                if set {
                    problems
                        .error(&path.key(field), "role `controller` has no Node; use `controller+worker`");
                }
            }
        }
        if let Some(template) = &pool.node_name {
            template.check(&path.key("nodeName"), problems, |_| Ok(()));
            if template.uses("node.name") {
                problems.error(
                    &path.key("nodeName"),
                    "a name cannot be made from `node.name`; use `facts.hostname`",
                );
            }
        }
        if pool.admits_anyone() && (spec.host.has_secrets() || pool.host.has_secrets()) {
            problems.warn(
                &path,
                "this pool has no `count`, so anyone who reads its user-data can get its secrets; set one, or \
                 `enrollment.approval` or `enrollment.aws`",
            );
        }
    }
    let unbounded = spec.pools.values().any(|pool| pool.role.is_controller() && pool.seats().is_none());
    match spec.controller_seats() {
        0 if !unbounded => {
            problems.error(
                &pools,
                "no controller: give a pool the role single, controller or controller+worker, and a count",
            );
        }
        2.. if spec.has_local_datastore() => problems.warn(
            &pools,
            "the datastore's URL leads each controller to its own machine; unless a proxy there leads on to \
             one database, each would be a cluster of its own",
        ),
        // Only etcd has a quorum.
        _ if spec.external_datastore().is_some() => {}
        seats if seats > MOST_CONTROLLERS => {
            problems.error(&pools, format!("{seats} controllers; etcd takes at most {MOST_CONTROLLERS}"));
        }
        seats @ (2 | 4 | 6) => {
            problems
                .warn(&pools, format!("{seats} controllers survive no more failures than {} do", seats - 1));
        }
        _ => {}
    }
}

fn check_layer(path: &Path, layer: Layer<'_>, problems: &Problems<'_>) {
    for (key, value) in layer.labels {
        let path = path.key("labels").key(key);
        if let Err(cause) = values::label_key(key) {
            problems.error(&path, cause);
        }
        value.check(&path, problems, values::label_value);
    }
    for (index, taint) in layer.taints.iter().enumerate() {
        if let Err(cause) = values::taint(taint) {
            problems.error(&path.key("taints").index(index), cause);
        }
    }
    check_vars(path, layer.vars, problems);
    if let Some(choice) = layer.node_ip {
        let path = path.key("nodeIP");
        match (&choice.cidr, &choice.interface, &choice.address) {
            (Some(cidr), None, None) => cidr.check(&path.key("cidr"), problems, values::cidr),
            (None, Some(name), None) => name.check(&path.key("interface"), problems, values::interface),
            (None, None, Some(address)) => address.check(&path.key("address"), problems, values::address),
            _ => problems.error(&path, "set exactly one of `cidr`, `interface` and `address`"),
        }
    }
    if let Some(address) = layer.external_ip.filter(|address| !cloud::is_auto(&address.0)) {
        let check = |text: &str| values::address(text).map_err(|cause| format!("{cause}, nor `auto`"));
        address.check(&path.key("externalIP"), problems, check);
    }
}

pub(super) fn check_vars(path: &Path, vars: &Vars, problems: &Problems<'_>) {
    for (name, value) in vars {
        if !values::is_var_name(name) || value.contains('\0') {
            let rule = "a variable is named with a letter, then letters, digits and `_`, and holds no NUL";
            problems.error(&path.key("vars").key(name), rule);
        }
    }
}
