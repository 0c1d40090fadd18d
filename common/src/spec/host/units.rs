//! `units`.

use super::{Distinct, HostScope, HostSection};
use crate::secret::Secret;
use crate::spec::problem::{Path, Problems};
use crate::text::printable;
use crate::wire::{Host, Reason, Unit};

const TYPES: [&str; 9] =
    ["service", "socket", "timer", "path", "mount", "automount", "swap", "target", "slice"];

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    let mut names = Distinct::new(problems);
    for (index, unit) in host.units.iter().enumerate() {
        let path = path.key("units").index(index);
        names.claim(&path.key("name"), full_name(&unit.name));
        check_states(&path, unit, problems);
        check_texts(&path, unit, problems);
    }
}

fn check_states(path: &Path, unit: &Unit, problems: &Problems<'_>) {
    let has_text = unit.content.is_some() || unit.init_script.is_some();
    let does_more_than_drop_ins = has_text || unit.enabled.is_some() || unit.masked.is_some();
    if unit.is_musters() && does_more_than_drop_ins {
        problems.error(path, format!("muster runs {} itself, so it takes only `dropIns`", unit.short_name()));
    } else if unit.masked == Some(true) && (has_text || unit.enabled == Some(true)) {
        problems.error(&path.key("masked"), "a masked unit cannot be enabled or have `content`");
    } else if unit.is_template() && unit.enabled.is_some() {
        problems.error(&path.key("enabled"), "a template cannot run; list an instance, such as `name@one`");
    } else if !does_more_than_drop_ins && unit.drop_ins.is_empty() {
        problems.warn(path, "this neither starts nor stops the unit; add `enabled: true` to start it");
    }
}

fn check_texts(path: &Path, unit: &Unit, problems: &Problems<'_>) {
    match unit.content.as_ref().map(as_meant) {
        Some(text) if is_script(&text) && unit.init_script.is_some() => {
            problems.error(&path.key("content"), "beside `initScript`, this must be the systemd unit")
        }
        Some(text) if !is_script(&text) && !has_section(&text) => problems.error(
            &path.key("content"),
            "expected a systemd unit with a section such as `[Service]`, or an init script that begins with `#!`",
        ),
        _ => {}
    }
    if unit.init_script.as_ref().is_some_and(|text| !is_script(&as_meant(text))) {
        problems.error(&path.key("initScript"), "an init script begins with `#!/sbin/openrc-run`");
    }
    let mut files = Distinct::new(problems);
    for (name, text) in &unit.drop_ins {
        let path = path.key("dropIns").key(name);
        files.claim(&path, drop_in_name(name));
        if !has_section(&as_meant(text)) {
            problems.error(&path, "a drop-in needs a section, such as `[Service]`, on a line of its own");
        }
    }
}

fn is_script(text: &Secret) -> bool {
    text.expose().starts_with("#!")
}

fn has_section(text: &Secret) -> bool {
    text.expose().lines().map(str::trim).any(|line| line.starts_with('[') && line.ends_with(']'))
}

fn is_file_name(name: &str, also: &str) -> bool {
    name.len() <= 200
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

/// With its type, as systemd writes it.
fn full_name(name: &str) -> Result<String, String> {
    if !is_file_name(name, ":-_.@\\") || name.matches('@').count() > 1 {
        return Err(format!(
            "`{}` is not a unit's name, such as iscsid or fstrim.timer",
            printable(name, 80)
        ));
    }
    let typed = name.rsplit_once('.').is_some_and(|(_, ending)| TYPES.contains(&ending));
    Ok(if typed { name.to_owned() } else { format!("{name}.service") })
}

/// systemd reads only those that end in `.conf`.
fn drop_in_name(name: &str) -> Result<String, String> {
    if !is_file_name(name, "-_.") {
        return Err(format!("`{}` is not a file name, such as 10-limits.conf", printable(name, 80)));
    }
    Ok(format!("{}.conf", name.strip_suffix(".conf").unwrap_or(name)))
}

/// Without a Windows editor's BOM and line endings, and with its last line ended.
fn as_meant(text: &Secret) -> Secret {
    let text = text.expose().trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Secret::new(if text.ends_with('\n') { text } else { text + "\n" })
}

/// The agent gets full names, and every init script as `init_script`.
pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let name_of = |unit: &Unit| full_name(&unit.name).unwrap_or_default();
    for entry in scope.merged(|host| &host.units, name_of) {
        let mut content = entry.content.as_ref().map(as_meant);
        let init_script =
            content.take_if(|text| is_script(text)).or(entry.init_script.as_ref().map(as_meant));
        let mut unit =
            Unit { name: name_of(entry), content, init_script, drop_ins: Default::default(), ..*entry };
        for (name, text) in &entry.drop_ins {
            unit.drop_ins.insert(drop_in_name(name).map_err(Reason::new)?, as_meant(text));
        }
        host.units.push(unit);
    }
    Ok(())
}
