//! Arguments for the distro's command.

use serde_json::Value;

use super::{Kind, Site, Table, k0s, k3s, look_up, names};
use crate::distro::{Distro, Role};
use crate::spec::problem::Path;

/// k0s reads only the last of these, so the layers' values are joined.
const K0S_ARGUMENT_LISTS: [&str; 2] = ["kubelet-extra-args", "kube-controller-manager-extra-args"];

fn table(distro: Distro) -> Table {
    match distro {
        Distro::K3s => k3s::SETTINGS,
        Distro::K0s => k0s::FLAGS,
    }
}

/// Splits `--name`, `--name=value` or `--name value`.
pub(super) fn split(flag: &str) -> Option<(&str, Option<&str>)> {
    let rest = flag.trim().strip_prefix("--")?;
    Some(rest.split_once(['=', ' ']).map_or((rest, None), |(name, value)| (name, Some(value.trim_start()))))
}

/// No shell reads a flag, so quotes written out of habit would reach the distro.
fn unquoted(value: &str) -> &str {
    let inside =
        |quote: char| value.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

pub(super) fn normalize(site: &Site<'_>, path: &Path, flags: &mut [String]) {
    for (index, flag) in flags.iter_mut().enumerate() {
        let path = path.index(index);
        let Some((name, value)) = split(flag).filter(|_| !flag.trim().contains(char::is_control)) else {
            site.problems.error(&path, "write each flag as one item on one line: --name or --name=value");
            continue;
        };
        let value = value.map(unquoted);
        check(site, &path, name, value);
        *flag = value.map_or(format!("--{name}"), |value| format!("--{name}={value}"));
    }
}

fn check(site: &Site<'_>, path: &Path, name: &str, value: Option<&str>) {
    let Some((side, kind)) = look_up(table(site.distro), name) else {
        site.unknown(path, "flag", name, &names(table(site.distro)));
        return;
    };
    site.check_side(path, side);
    let allowed = match site.distro {
        Distro::K3s => k3s::check_flag(site, path, name, value.unwrap_or_default()),
        Distro::K0s => k0s::check_flag(site, path, name, value.unwrap_or_default()),
    };
    match value {
        _ if !allowed => {}
        None if kind != Kind::Bool => site.problems.error(path, format!("needs a value: --{name}=VALUE")),
        Some(value) if kind == Kind::Bool && value.parse::<bool>().is_err() => {
            site.problems.error(path, "expected true or false");
        }
        Some(value) => {
            kind.coerce(&Value::from(value)).map_or_else(|cause| site.problems.error(path, cause), drop)
        }
        None => {}
    }
}

pub(super) fn merge<'a>(distro: Distro, role: Role, flags: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut merged: Vec<String> = Vec::new();
    for flag in flags {
        let Some((name, value)) = split(flag) else { continue };
        if !look_up(table(distro), name).is_none_or(|(side, _)| side.includes(role)) {
            continue;
        }
        let earlier =
            merged.iter_mut().find(|earlier| split(earlier).is_some_and(|(other, _)| other == name));
        match (earlier, value) {
            (Some(earlier), Some(value)) if K0S_ARGUMENT_LISTS.contains(&name) => {
                *earlier = format!("{earlier} {value}")
            }
            _ => merged.push(flag.clone()),
        }
    }
    merged
}

/// Restoring a node and setting its state aside rely on etcd's data being in the usual place.
pub(super) fn check_etcd_argument(site: &Site<'_>, path: &Path, argument: &str) {
    let instead = match site.distro {
        Distro::K0s => "mount a volume at /var/lib/k0s/etcd with `host.volumes`",
        Distro::K3s => "mount a volume at /var/lib/rancher/k3s/server/db with `host.volumes`",
    };
    let name = argument.trim().trim_start_matches('-').split(['=', ' ']).next().unwrap_or_default();
    site.bars(path, &[("data-dir wal-dir", super::Barred::Managed(instead))], name);
}

/// Kubelet arguments that muster sets, whichever way a distro takes them.
pub(super) fn check_kubelet_argument(site: &Site<'_>, path: &Path, argument: &str) {
    use super::Barred::Managed;
    let name = argument.trim_start_matches('-').split('=').next().unwrap_or_default();
    let barred = [
        ("node-ip", Managed("use `nodeIP`")),
        ("hostname-override", Managed("use `nodeName` or `muster user-data --name`")),
        ("node-labels", Managed("use `labels`")),
        ("register-with-taints", Managed("use `taints`")),
    ];
    site.bars(path, &barred, name);
}
