//! k3s's `config.yaml`, which describes one server or agent.

use muster_common::distro::Role;

use super::draft::Draft;
use super::input::Item;
use super::machine::{Machine, comma_separated, one_family};
use super::notes::Notes;

pub type Settings = Vec<(String, Item)>;

pub fn settings(config: &Item) -> Settings {
    config.entries().iter().map(|(key, value)| (key.to_ascii_lowercase(), value.clone())).collect()
}

pub fn knows(key: &str) -> bool {
    [Role::Controller, Role::Worker].iter().any(|role| role.takes_k3s_setting(key)) || key == "no-deploy"
}

/// The file does not say which command reads it. `agent` is that, where it is known.
pub fn role(settings: &Settings, agent: Option<bool>) -> Role {
    let set = || settings.iter().filter(|(_, value)| !value.is_blank() && value.boolean() != Some(false));
    let has = |wanted: &str| set().any(|(key, _)| key.starts_with(wanted));
    let only_for = |role: Role, other: Role| {
        set().any(|(key, _)| role.takes_k3s_setting(key) && !other.takes_k3s_setting(key))
    };
    // Agents' files are full of these, to no effect.
    let serves = set().any(|(key, _)| {
        knows(key) && !Role::Worker.takes_k3s_setting(key) && !key.starts_with("write-kubeconfig")
    });
    if agent.unwrap_or(!serves && (has("server") || only_for(Role::Worker, Role::Controller))) {
        Role::Worker
    } else if has("disable-agent") {
        Role::Controller
    } else if ["cluster-init", "server", "token", "agent-token", "etcd-", "datastore-"].into_iter().any(has) {
        Role::ControllerWorker
    } else {
        Role::Single
    }
}

pub fn convert(settings: &Settings, machine: &mut Machine, notes: &mut Notes) {
    for (key, value) in settings {
        let Some(value) = value.filled() else { continue };
        let name = key.trim_end_matches('+');
        let mut setting = match name {
            "cluster-cidr" | "service-cidr" | "cluster-dns" => one_family(&value, notes),
            "kubelet-arg" => kubelet_arguments(&value, machine, notes),
            "no-deploy" => {
                notes.changed(&value, "k3s now calls this `disable`");
                comma_separated(&value)
                    .iter()
                    .for_each(|(part, _)| machine.layer.at("config.disable").add(Draft::carry(part)));
                continue;
            }
            _ if take_field(name, &value, machine, notes) => continue,
            // To YAML 1.1 a bare 0644 is 420, which nobody means.
            "write-kubeconfig-mode" => Draft::carry(&value),
            _ => Draft::setting(&value, &[]),
        };
        match machine.layer.at("config").key(name) {
            earlier if (key != name || name == "disable") && !earlier.is_empty() => {
                earlier.items().append(setting.items())
            }
            place => *place = setting,
        }
    }
}

/// Says whether this is a setting that muster manages, and then sees to it.
fn take_field(name: &str, value: &Item, machine: &mut Machine, notes: &mut Notes) -> bool {
    match name {
        "node-name" => machine.name = Some(value.clone()),
        "node-label" => machine.add_labels(value),
        "node-taint" => machine.add_taints(value),
        "node-ip" => machine.set_node_ip(value, notes),
        "node-external-ip" => machine.own.set("externalIP", one_family(value, notes)),
        // They have decided the role.
        "cluster-init" | "disable-agent" if value.boolean().is_some() => value.account(),
        "server" => notes.leave_out(
            value,
            "this leads to the old cluster; if it is a load balancer that you will point at the new one, set `endpoint`",
        ),
        "token" | "token-file" | "agent-token" | "agent-token-file" => {
            notes.leave_out(value, "the new cluster gets tokens of its own at `apply`; you need none")
        }
        _ => return false,
    }
    true
}

fn kubelet_arguments(list: &Item, machine: &mut Machine, notes: &mut Notes) -> Draft {
    let mut rest = Draft::default();
    for item in list.items() {
        if !machine.take_kubelet_argument(&item, item.text().unwrap_or_default(), notes) {
            rest.push(Draft::carry(&item));
        }
    }
    rest
}
