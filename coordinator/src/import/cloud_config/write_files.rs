//! `write_files`.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use muster_common::spec::LARGEST_SPEC;
use muster_common::spec::foreign::Style;

use super::installer::Installer;
use crate::import::draft::Draft;
use crate::import::files::{mark_if_secret, mode, refusal, set_content};
use crate::import::input::Item;
use crate::import::k3s;
use crate::import::notes::Notes;
use crate::import::scripts::Hazard;

const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";
/// cloud-init writes files before it installs packages, and the package manager needs these.
const EARLY: [&str; 8] = [
    "/etc/apt/",
    "/etc/apk/",
    "/etc/dnf/",
    "/etc/yum",
    "/etc/zypp/",
    "/etc/pki/rpm-gpg/",
    "/usr/share/keyrings/",
    "/etc/dpkg/",
];

pub fn convert(config: &Item, host: &mut Draft, installer: &mut Installer, notes: &mut Notes) {
    for entry in config.items_at("write_files") {
        if let Err(cause) = one(&entry, host, installer, notes) {
            notes.leave_out(&entry, cause);
        }
    }
}

fn one(
    entry: &Item,
    host: &mut Draft,
    installer: &mut Installer,
    notes: &mut Notes,
) -> Result<(), &'static str> {
    let (place, path) = entry.get("path").zip(entry.text_at("path")).ok_or("it has no `path`")?;
    // cloud-init runs in `/`.
    let path = format!("/{}", path.trim().trim_start_matches("./").trim_start_matches('/'));
    if entry.get("source").is_some() {
        return Err(
            "muster fetches nothing unverified; add the URL to `host.files` as `source`, with its `sha256`",
        );
    }
    let (bytes, content) = (decoded(entry)?, entry.get("content"));
    let text = String::from_utf8_lossy(&bytes);
    if let Some(content) = content.as_ref().filter(|_| path.starts_with(K3S_CONFIG)) {
        let settings = content
            .as_yaml(&text)
            .ok_or("muster writes this file, and its content is no YAML map; use `config`")?;
        notes.changed(&place, "muster writes this file, so its settings are now the spec's");
        entry.children().iter().filter(|field| !field.is(content)).for_each(Item::account);
        installer.settings.extend(k3s::settings(&settings));
        return Ok(());
    }
    let hazard = Hazard::of(&text);
    installer.scripts.extend(hazard.map(|hazard| (path.clone(), hazard)));
    if let Some(content) = content.as_ref().filter(|_| hazard == Some(Hazard::Installs)) {
        installer.read(&text, content, notes);
        entry.children().iter().filter(|field| !field.is(content)).for_each(Item::account);
        return Ok(());
    }
    if let Some(cause) = refusal(&path) {
        return Err(cause);
    }
    if ["/var/lib/cloud/", "/etc/cloud/"].iter().any(|folder| path.starts_with(folder)) {
        notes.check(
            &place,
            "the agent writes this too late for cloud-init's first boot; for a script, use `host.run`",
        );
    }
    let from: Vec<_> = content.into_iter().chain(entry.get("encoding")).collect();
    let is_root = entry.get("owner").is_none_or(|owner| owner.says("root") || owner.says("root:root"));
    let deferred = entry.switch("defer") == Some(true);
    if entry.switch("append") == Some(true) {
        return append(entry, &path, str::from_utf8(&bytes).ok(), from, host, notes);
    }
    let mut file = Draft::default().from(entry);
    file.set("path", Draft::text(&path).from(&place));
    set_content(&mut file, &bytes, &from);
    entry.get("permissions").inspect(|item| file.set("mode", mode(item, notes)));
    match entry.get("owner") {
        Some(owner) if is_root => owner.account(),
        Some(owner) => {
            let names = owner.text().unwrap_or("?").splitn(2, ':').map(str::trim);
            for (key, name) in ["owner", "group"].into_iter().zip(names).filter(|(_, name)| !name.is_empty())
            {
                file.set(key, Draft::text(name).from(&owner));
            }
        }
        None => {}
    }
    mark_if_secret(&mut file);
    if is_root && !deferred && EARLY.iter().any(|folder| path.starts_with(folder)) {
        file.set("early", Draft::plain(true));
    }
    let files = host.at("files").items();
    for earlier in files.extract_if(.., |earlier| earlier.text_at("path") == Some(&path)) {
        earlier.from.iter().for_each(|entry| notes.leave_out(entry, "a later entry writes the same file"));
    }
    files.push(file);
    Ok(())
}

/// The spec owns a file whole, so adding to another's file is a command.
fn append(
    entry: &Item,
    path: &str,
    text: Option<&str>,
    mut from: Vec<Item>,
    host: &mut Draft,
    notes: &mut Notes,
) -> Result<(), &'static str> {
    let not_text = "only text can be appended; write the whole file with `host.files`";
    let text = text.ok_or(not_text)?;
    from.extend(entry.get("path"));
    let own = host.at("files").items().iter_mut().find(|file| file.text_at("path") == Some(path));
    if let Some(file) = own {
        let earlier = file.text_at("content").filter(|_| file.find("encoding").is_none()).ok_or(not_text)?;
        let whole = format!("{earlier}{text}");
        from.extend(file.take("content").from);
        set_content(file, whole.as_bytes(), &from);
        mark_if_secret(file);
    } else {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let script = format!(
            "mkdir -p {}\nprintf %s {} >>{}\n",
            quoted(&format!("{folder}/")),
            quoted(text),
            quoted(path)
        );
        host.at("run").push(Draft { from, ..Draft::text(script) });
        notes.changed(entry, "`host.files` cannot append, so a command in `host.run` does, once");
    }
    notes.leave_out_keys(entry, &[("permissions owner", "the file that is appended to keeps its own")]);
    Ok(())
}

fn decoded(entry: &Item) -> Result<Vec<u8>, &'static str> {
    let Some(content) = entry.get("content") else { return Ok(Vec::new()) };
    let from_base64 = |bytes: &[u8]| {
        let compact: Vec<_> = bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        STANDARD.decode(compact).map_err(|_| "its content is not whole base64; correct it and import again")
    };
    let mut bytes =
        content.text().ok_or("its content is not text; write it below `content: |`")?.as_bytes().to_vec();
    if content.has_style(Style::Binary) {
        bytes = from_base64(&bytes)?;
    }
    let encoding = entry.text_at("encoding").unwrap_or_default().to_ascii_lowercase();
    for step in encoding.trim().rsplit('+') {
        bytes = match step {
            "" | "text/plain" => bytes,
            "b64" | "base64" => from_base64(&bytes)?,
            "gz" | "gzip" => {
                let mut plain = Vec::new();
                let read = GzDecoder::new(&bytes[..]).take(LARGEST_SPEC as u64 / 2).read_to_end(&mut plain);
                match read.map_err(|_| "its content is not whole gzip; correct it and import again")? {
                    size if size < LARGEST_SPEC / 2 => plain,
                    _ => {
                        return Err(
                            "it unpacks to more than a spec holds; save it, and name it as a `source`",
                        );
                    }
                }
            }
            _ => return Err("its `encoding` is unknown; use b64, gz or gz+b64"),
        };
    }
    Ok(bytes)
}
