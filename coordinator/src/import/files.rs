//! What k0sctl's `files` and cloud-init's `write_files` have in common.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_common::mode::Mode;
use muster_common::spec::foreign::Style;

use super::draft::Draft;
use super::input::Item;
use super::notes::Notes;
use super::review::holds_secret;
use super::scripts::SERVICES;

/// Modes that a tool may have written in decimal, as 420 for 0644.
const USUAL_MODES: [u32; 17] = [
    0o400, 0o440, 0o444, 0o500, 0o550, 0o555, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666, 0o700, 0o750, 0o755,
    0o775, 0o777,
];

/// The old cluster's keys, tokens and data, by how their paths start. They would fight with the new one's.
const MANAGED: &str = "/etc/k0s/k0stoken /var/lib/k0s/pki/ca. /var/lib/k0s/pki/sa. \
    /var/lib/k0s/pki/front-proxy-ca. /var/lib/k0s/pki/etcd/ /var/lib/rancher/k3s/server/token \
    /var/lib/rancher/k3s/server/node-token /var/lib/rancher/k3s/server/agent-token \
    /var/lib/rancher/k3s/server/tls/ /var/lib/rancher/k3s/server/cred/ /var/lib/rancher/k3s/server/db/";

/// Why the spec must not write this file, if it must not.
pub fn refusal(path: &str) -> Option<&'static str> {
    let unit = path.strip_prefix("/etc/systemd/system/").and_then(|name| name.strip_suffix(".service"));
    if path == "/etc/k0s/k0s.yaml" {
        Some("muster writes this file; put its `spec` under `config`")
    } else if unit.is_some_and(|name| SERVICES.contains(&name)) {
        Some("muster writes this service; change it with `dropIns` in `host.units`")
    } else {
        let is_managed = MANAGED.split_whitespace().any(|start| path.starts_with(start));
        is_managed.then_some("the new cluster gets keys, tokens and data of its own")
    }
}

/// One that cannot be read is passed on, for the spec to refuse along with its file.
pub fn mode(item: &Item, notes: &mut Notes) -> Draft {
    let text = item.text().unwrap_or("?").trim();
    let number = text.parse::<u32>().ok().filter(|_| item.has_style(Style::Plain) && !text.starts_with('0'));
    let bits = match (number, u32::from_str_radix(text.trim_start_matches("0o"), 8)) {
        (Some(decimal), _) if USUAL_MODES.contains(&decimal) => decimal,
        (Some(_), Ok(octal)) => {
            notes.changed(item, "without quotes or a leading 0 this was decimal; it is read as octal");
            octal
        }
        (None, Ok(octal)) => octal,
        (_, Err(_)) => return Draft::text(text).from(item),
    };
    Draft::text(Mode(bits)).from(item)
}

pub fn set_content(file: &mut Draft, bytes: &[u8], from: &[Item]) {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let content = text.map_or_else(|| wrapped(&STANDARD.encode(bytes)), str::to_owned);
    file.set("content", from.iter().fold(Draft::text(content), Draft::from));
    if text.is_none() {
        file.set("encoding", Draft::text("base64"));
    }
}

fn wrapped(ascii: &str) -> String {
    ascii.as_bytes().chunks(76).map(|row| format!("{}\n", String::from_utf8_lossy(row))).collect()
}

/// Marks a file that others may not read, or that looks like a secret. A known mode stays as it was.
pub fn mark_if_secret(file: &mut Draft) {
    let mode = file.text_at("mode").and_then(|mode| mode.parse::<Mode>().ok());
    let has_content = file.text_at("content").is_some();
    let is_key = file.text_at("path").is_some_and(|path| {
        [".key", "-key.pem", "token", "password", "credentials", "secret"]
            .iter()
            .any(|end| path.ends_with(end))
    });
    let private = has_content && mode.is_some_and(|mode| mode.0 & 0o044 == 0);
    if private || is_key || file.text_at("content").is_some_and(holds_secret) {
        if file.find("mode").is_none()
            && file.text_at("source").is_none_or(|source| Path::new(source).is_file())
        {
            file.set("mode", Draft::text("0644"));
        }
        file.set("secret", Draft::plain(true));
    }
}
