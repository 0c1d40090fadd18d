//! Kubernetes' rules on version skew, and that a controller must be left.

use muster_common::distro::Version;
use muster_common::spec::Blueprint;

use crate::store::{Cluster, Node};

/// How many minor versions a kubelet may be behind the API.
const KUBELET_LAG: u32 = 3;

pub fn check(cluster: &Cluster, new: &Blueprint, nodes: &[Node]) -> Result<(), String> {
    let joined = || nodes.iter().filter(|node| node.is_admitted() && node.joined);
    let mut controllers = joined().filter(|node| cluster.is_controller(node)).peekable();
    if controllers.peek().is_some() && controllers.all(|node| new.spec.disables(&node.name)) {
        return Err("this disables every controller that has joined; nothing was stored".to_owned());
    }
    let old = &cluster.blueprint().version;
    if new.version == *old {
        return Ok(());
    }
    let running = joined().map(|node| {
        let said = node.standing().and_then(|standing| standing.running.as_ref());
        Member {
            name: node.name.as_str(),
            controller: cluster.is_controller(node),
            version: said.map_or(old, |running| &running.version),
        }
    });
    check_skew(&new.version, &running.collect::<Vec<_>>()).map_err(|why| format!("{why}; nothing was stored"))
}

struct Member<'a> {
    name: &'a str,
    controller: bool,
    version: &'a Version,
}

fn check_skew(target: &Version, members: &[Member<'_>]) -> Result<(), String> {
    let minor = target.minor();
    let controllers = members.iter().filter(|member| member.controller);
    let Some(Member { name, version, .. }) = controllers.min_by_key(|member| member.version.numbers()) else {
        return Ok(());
    };
    let no_way_back = "Kubernetes cannot go back a minor version once it has moved on; `muster restore` can";
    if version.numbers()[0] != target.numbers()[0] || minor > version.minor() + 1 {
        let next = version.minor() + 1;
        return Err(format!(
            "{name} runs {version}, and a minor version cannot be skipped; finish an upgrade to v1.{next} before {target}"
        ));
    } else if minor < version.minor() {
        return Err(format!("every controller runs {version} or later, and {no_way_back}"));
    }
    for Member { name, version, .. } in members.iter().filter(|member| !member.controller) {
        if version.minor() > minor {
            return Err(format!("the worker {name} runs {version}, and {no_way_back}"));
        } else if version.minor() + KUBELET_LAG < minor {
            return Err(format!(
                "the worker {name} runs {version}, more than {KUBELET_LAG} minor versions behind {target}; let it catch up, or remove it"
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_minor_up_and_back_only_while_a_controller_is_still_there() {
        let version = |number: &str| format!("v1.{number}+k0s.0").parse::<Version>().unwrap();
        for (controllers, worker, target, refusal) in [
            (["33.4", "33.4"], "33.4", "34.0", None),
            (["33.4", "33.4"], "33.4", "33.1", None),
            (["34.0", "33.4"], "33.4", "33.4", None),
            (["33.4", "33.4"], "31.0", "34.0", None),
            (["33.4", "33.4"], "33.4", "35.0", Some("cannot be skipped")),
            (["34.0", "33.4"], "33.4", "35.0", Some("cannot be skipped")),
            (["34.0", "34.0"], "33.4", "33.4", Some("every controller runs")),
            (["34.0", "33.4"], "34.0", "33.4", Some("the worker n runs v1.34.0")),
            (["33.4", "33.4"], "30.9", "34.0", Some("more than 3 minor")),
        ] {
            let versions = [controllers[0], controllers[1], worker].map(version);
            let members: Vec<_> =
                (0..3).map(|n| Member { name: "n", controller: n < 2, version: &versions[n] }).collect();
            match (check_skew(&version(target), &members), refusal) {
                (Ok(()), None) => {}
                (Err(said), Some(part)) if said.contains(part) => {}
                (outcome, _) => panic!("{controllers:?} and {worker} to {target}: {outcome:?}"),
            }
        }
    }
}
