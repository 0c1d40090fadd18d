//! `spec.hosts`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use muster_common::distro::Role;

use super::{flags, uploads};
use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::machine::Machine;
use crate::import::notes::Notes;
use crate::import::scripts::{Hazard, once};

const CONTROL_PLANE_TAINT: &str = "node-role.kubernetes.io/control-plane:NoSchedule";

const LEFT_OUT: &[(&str, &str)] = &[
    ("ssh openSSH localhost", "muster connects to no host; give each its user-data, as below"),
    ("os", "the agent finds that out itself"),
    ("uploadBinary", "the coordinator always fetches k0s and serves it to the nodes"),
    ("k0sBinaryPath k0sDownloadURL useExistingK0s", "to run a binary of your own, use `muster artifact add`"),
    (
        "dataDir kubeletRootDir",
        "k0s keeps its usual folders; mount a volume at /var/lib/k0s with `host.volumes`",
    ),
];

/// k0sctl's hook, where its commands go, and how that differs.
const HOOKS: &[(&str, &str, Option<&str>)] = &[
    ("connect.after", "hooks.apply.before", Some("this is now `hooks.apply.before`")),
    ("apply.before", "hooks.apply.before", None),
    ("install.before", "run", Some("this is now `host.run`, which runs once before k0s is installed")),
    (
        "install.after",
        "hooks.apply.after",
        Some("this is now `hooks.apply.after`, with a guard so that it runs once"),
    ),
    ("apply.after", "hooks.apply.after", None),
    ("upgrade.before", "hooks.upgrade.before", None),
    ("upgrade.after", "hooks.upgrade.after", None),
    ("backup.before", "hooks.backup.before", None),
    ("backup.after", "hooks.backup.after", None),
    ("reset.before", "hooks.reset.before", None),
    ("reset.after", "hooks.reset.after", None),
];

pub fn convert(cluster: &Item, folder: &Path, notes: &mut Notes) -> Result<Vec<Machine>> {
    let mut machines = Vec::new();
    for host in cluster.items_at("spec.hosts") {
        if host.switch("reset") == Some(true) {
            notes.leave_out(&host, "`reset` takes this host out of the cluster, so it has no seat");
        } else if host.get("winRM").is_some() || host.get("os").is_some_and(|os| os.says("windows")) {
            notes.leave_out(&host, "muster has no Windows nodes, so this host has no seat");
        } else {
            machines.push(machine(&host, folder, notes)?);
        }
    }
    ensure!(!machines.is_empty(), "`spec.hosts` has no Linux host to make a cluster of");
    ensure!(
        machines.iter().any(|machine| machine.role.is_controller()),
        "no host of `spec.hosts` is a controller"
    );
    ensure!(
        machines.len() == 1 || machines.iter().all(|machine| machine.role != Role::Single),
        "a host of role `single` must be the only one; make it `controller+worker`"
    );
    if machines.len() > 1
        && machines.iter().any(|m| m.own.find("nodeIP").or(m.layer.find("nodeIP")).is_none())
    {
        let advice = "k0sctl looks for a host's private interface, and muster takes that of the default route; \
                      where they differ, set `nodeIP`";
        notes.check_line(None, "", advice);
    }
    Ok(machines)
}

fn role(host: &Item) -> Result<Role> {
    let item = host.get("role");
    // k0sctl's first releases said `server`.
    let word = item
        .as_ref()
        .and_then(Item::text)
        .map(|text| text.trim().to_lowercase().replace("server", "controller"));
    let (Some(item), Some(Ok(role))) = (item, word.map(|word| word.parse())) else {
        bail!(
            "line {}: {} needs a `role`: single, controller, controller+worker or worker",
            host.line(),
            host.path()
        );
    };
    item.account();
    Ok(role)
}

fn machine(host: &Item, folder: &Path, notes: &mut Notes) -> Result<Machine> {
    let mut machine = Machine::new(role(host)?);
    machine.address = host.text_at("ssh.address").or_else(|| host.text_at("openSSH.address"));
    machine.name = host.get("hostname");
    let untainted = flags::convert(host, &mut machine, notes) | (host.switch("noTaints") == Some(true));
    if machine.role == Role::ControllerWorker && !untainted {
        machine.layer.at("taints").add(Draft::text(CONTROL_PLANE_TAINT));
        let advice =
            "k0s taints a controller+worker, so the spec does; take out `taints` for it to run any pod";
        host.get("role").inspect(|role| notes.check(role, advice));
    }
    if machine.role == Role::Controller {
        for item in ["labels", "taints"].iter().flat_map(|key| machine.layer.take(key).origins()) {
            notes.leave_out(&item, "a `controller` has no Node to put this on");
        }
    }
    node_ip(host, &mut machine, notes);
    for (name, value) in host.get("environment").iter().flat_map(Item::entries) {
        let text = if value.is_blank() { Draft::text("").from(value) } else { Draft::carry(value) };
        machine.layer.at("host.environment").set(name, text);
        if name.eq_ignore_ascii_case("https_proxy") || name.eq_ignore_ascii_case("http_proxy") {
            notes.check(value, "only k0s gets this; for the agent and packages too, set `proxy` instead");
        }
    }
    if let Some(path) = host.get("k0sInstallPath")
        && let Some(folder) = path.text().and_then(|text| text.strip_suffix("/k0s"))
    {
        machine.layer.at("host").set("binDir", Draft::text(folder).from(&path));
    }
    host.items_at("files").iter().for_each(|file| uploads::convert(file, folder, &mut machine, notes));
    hooks(host, &mut machine, notes);
    host.usual("dataDir", &["/var/lib/k0s"]);
    notes.leave_out_keys(host, LEFT_OUT);
    Ok(machine)
}

/// As in k0sctl, the kubelet's own flag wins, and then the address.
fn node_ip(host: &Item, machine: &mut Machine, notes: &mut Notes) {
    if let Some(address) = host.get("privateAddress") {
        match machine.own.text_at("nodeIP.address") {
            Some(flag) if !address.says(flag) => {
                notes.leave_out(&address, "a node has one `nodeIP`, and `--node-ip` gave it")
            }
            _ => machine.own.at("nodeIP").set("address", Draft::carry(&address)),
        }
    }
    match host.get("privateInterface") {
        Some(name) if machine.own.find("nodeIP").is_some() => {
            notes.leave_out(&name, "the host's address decides `nodeIP`")
        }
        Some(name) => machine.layer.at("nodeIP").set("interface", Draft::carry(&name)),
        None => {}
    }
}

fn hooks(host: &Item, machine: &mut Machine, notes: &mut Notes) {
    let Some(hooks) = host.get("hooks") else { return };
    notes.check(&hooks, "hooks now run as root under `sh -e`, and not as the login user in its home");
    for &(name, mut target, mut difference) in HOOKS {
        let Some(commands) = hooks.get(name) else { continue };
        if name == "apply.before" && machine.layer.find("host.files").is_some() {
            (target, difference) =
                ("run", Some("this is now `host.run`, so that it still follows the files"));
        }
        difference.inspect(|how| notes.changed(&commands, how));
        let sets_up = target == "run" || target.starts_with("hooks.apply");
        for (command, number) in commands.items().into_iter().zip(1..) {
            let Some(text) = command.text() else {
                notes.leave_out(&command, "this is no command; put quotes around text that holds `: `");
                continue;
            };
            match Hazard::of(text).filter(|_| sets_up) {
                Some(hazard) => notes.leave_out(&command, hazard.advice()),
                None if name == "install.after" => {
                    let script = once(&format!("install-after-{number}"), text);
                    machine.layer.at("host").at(target).push(Draft::text(script).from(&command))
                }
                None => machine.layer.at("host").at(target).push(Draft::carry(&command)),
            }
        }
    }
}
