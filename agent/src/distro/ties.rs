//! The files that tie a kubelet to its cluster, and to one of its controllers.

use anyhow::Result;
use muster_common::distro::{Distro, Role};
use muster_common::endpoint::Endpoint;
use muster_common::spec::yaml_as_json;
use serde_json::Value;

use super::Layout;
use crate::system::{Root, fs};

const K0S_KUBELET_CONFIG: &str = "/var/lib/k0s/kubelet.conf";
/// What the worker last read from the cluster, and starts its balancer by.
const K0S_PROFILE: &str = "/var/lib/k0s/worker-profile.yaml";

pub fn untie(root: &Root, distro: Distro) -> Result<()> {
    let layout = Layout::of(distro);
    layout.ties.iter().try_for_each(|name| fs::remove(&root.at(layout.in_data(name))))
}

/// A k0s worker talks to the server that it joined through for good, unless it balances by itself.
pub fn depends_on_server(root: &Root, distro: Distro, role: Role) -> bool {
    let balances = || {
        let profile = yaml_as_json(root.text(K0S_PROFILE).as_bytes())?;
        serde_json::from_str::<Value>(profile["data"]["nodeLocalLoadBalancing"].as_str()?).ok()?["enabled"]
            .as_bool()
    };
    (distro, role) == (Distro::K0s, Role::Worker) && balances() != Some(true)
}

/// Has a k0s worker use `server` from its next start.
pub fn point_k0s_worker_at(root: &Root, server: &Endpoint) -> Result<()> {
    let text = root.text(K0S_KUBELET_CONFIG);
    let Some(start) = text.find("https://") else { return Ok(()) };
    let end = text[start..].find(['"', '\n', ' ']).map_or(text.len(), |length| start + length);
    let pointed = format!("{}https://{server}{}", &text[..start], &text[end..]);
    if pointed != text {
        fs::ensure(&root.at(K0S_KUBELET_CONFIG), pointed.as_bytes(), 0o600)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn a_worker_that_balances_depends_on_no_server() {
        let machine = Machine::bare();
        for enabled in [false, true] {
            let profile =
                format!("data:\n  nodeLocalLoadBalancing: '{{\"enabled\":{enabled}}}'\nname: default\n");
            machine.write(K0S_PROFILE, &profile);
            assert_eq!(depends_on_server(&machine.root, Distro::K0s, Role::Worker), !enabled);
        }
    }

    #[test]
    fn only_the_server_changes_in_yaml_and_in_json() {
        let machine = Machine::bare();
        for form in ["    server: URL\n  name: k0s\n", r#"{"server":"URL","name":"k0s"}"#] {
            machine.write(K0S_KUBELET_CONFIG, &form.replace("URL", "https://10.0.0.1:6443"));
            point_k0s_worker_at(&machine.root, &"[fd00::2]:6443".parse().unwrap()).unwrap();
            assert_eq!(machine.root.text(K0S_KUBELET_CONFIG), form.replace("URL", "https://[fd00::2]:6443"));
        }
    }
}
