//! #cloud-config, as the `host` section of one machine.

mod commands;
mod disks;
mod installer;
mod users;
mod write_files;

use muster_common::distro::Role;

use self::installer::Installer;
use super::draft::Draft;
use super::input::Item;
use super::machine::Machine;
use super::notes::Notes;
use super::{k3s, lone};

/// Keys by which a file without its first line is known.
pub const TELLTALES: [&str; 8] = [
    "write_files",
    "runcmd",
    "bootcmd",
    "packages",
    "users",
    "ssh_authorized_keys",
    "package_update",
    "mounts",
];

/// For what cloud-init does better, or before the agent exists.
pub const KEEP: &str = "muster has no field for this; keep it in a cloud-config for `user-data --merge`";

const LEFT_OUT: &[(&str, &str)] = &[
    ("package_update apt_update", "the agent refreshes the indexes whenever it has a package to install"),
    (
        "package_upgrade apt_upgrade package_reboot_if_required apt_reboot_if_required",
        "muster upgrades no packages; keep this in a cloud-config for `user-data --merge`",
    ),
    (
        "apt apt_sources apk_repos yum_repos zypper",
        "put a repository and its key in `host.files`, with `early: true`",
    ),
    ("ca_certs", "put the certificate in `host.files`, and the command that trusts it in `host.run`"),
    (
        "manage_etc_hosts preserve_hostname",
        "with `host.hostname` the agent sees to the name and to /etc/hosts",
    ),
    ("password chpasswd", "give a user of `host.users` a `passwordHash`, from `openssl passwd -6`"),
    ("ssh_pwauth disable_root", "put sshd's settings in `host.files`, below /etc/ssh/sshd_config.d"),
    ("ssh_import_id", "list the keys themselves in a user's `sshAuthorizedKeys`"),
    ("swap", "a kubelet refuses swap unless told otherwise; if you need it, make it in `host.run`"),
    ("disk_setup", "muster makes no partitions; name the whole disk in `host.volumes`, with `format`"),
    ("network", "use `host.network`"),
    ("coreos", "put units in `host.units`"),
    ("final_message phone_home", "`muster wait` says when the nodes are ready"),
];

pub fn convert(config: &Item, spec: &mut Draft, notes: &mut Notes) -> Vec<Machine> {
    let (mut machine, mut installer) = (Machine::new(Role::Single), Installer::default());
    machine.name = config.get("hostname").or_else(|| config.get("fqdn"));
    let prefers_fqdn = config.switch("prefer_fqdn_over_hostname") == Some(true);
    if let Some(name) = config.get("fqdn").filter(|_| prefers_fqdn).or(machine.name.clone()) {
        machine.own.at("host").set("hostname", Draft::carry(&name));
    }
    let host = machine.layer.at("host");
    packages(config, host, notes);
    disks::convert(config, host, notes);
    write_files::convert(config, host, &mut installer, notes);
    users::convert(config, host, notes);
    if let Some((zone, name)) = config.get("timezone").zip(config.text_at("timezone")) {
        let mut link = Draft::default().from(&zone);
        link.set("path", Draft::text("/etc/localtime"));
        link.set("target", Draft::text(format!("/usr/share/zoneinfo/{}", name.trim())).from(&zone));
        host.at("links").push(link);
    }
    commands::convert(config, host, &mut installer, notes);
    notes.leave_out_keys(config, LEFT_OUT);

    let (distro, role) = installer.outcome(spec, notes);
    machine.role = role;
    k3s::convert(&installer.settings, &mut machine, notes);
    lone::cluster(spec, distro, machine, notes)
}

fn packages(config: &Item, host: &mut Draft, notes: &mut Notes) {
    let by_manager = |entry: Item| match entry.get("apt").or(entry.get("snap")) {
        Some(_) => {
            notes.leave_out_keys(&entry, &[("snap", "install it with `snap install` in `host.run`")]);
            entry.items_at("apt")
        }
        None => vec![entry],
    };
    let entries: Vec<_> = config.items_at("packages").into_iter().flat_map(by_manager).collect();
    for entry in entries {
        let words = entry.items();
        let Some(first) = words.first().and_then(Item::text) else { continue };
        let name = first.split('=').next().unwrap_or_default().trim();
        if words.len() > 1 || first.contains('=') {
            notes.changed(
                &entry,
                "its version is left out, since `packages` has none; to pin it, use `host.run`",
            );
        }
        host.at("packages").add(Draft::text(name).from(&entry));
    }
}

/// cloud-init would have filled these in from the machine's own data.
pub fn point_out_jinja(item: &Item, notes: &mut Notes) {
    if item.text().is_some_and(|text| text.contains("{{") || text.contains("{%")) {
        notes.check(item, "Jinja is not expanded; use muster's own templates or variables");
    } else {
        item.children().iter().for_each(|child| point_out_jinja(child, notes));
    }
}
