//! A host's `files`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use muster_common::spec::LARGEST_SOURCES;

use crate::import::draft::Draft;
use crate::import::files::{mark_if_secret, mode, refusal, set_content};
use crate::import::input::Item;
use crate::import::machine::Machine;
use crate::import::notes::Notes;

const IMAGES: &str = "/var/lib/k0s/images";

pub fn convert(upload: &Item, folder: &Path, machine: &mut Machine, notes: &mut Notes) {
    let (file, into) = (upload.text_at("dst"), upload.text_at("dstDir"));
    let into = into.as_deref().map(|folder| folder.trim_end_matches('/'));
    let inside = |name: &str| into.map_or(name.to_owned(), |folder| format!("{folder}/{name}"));
    let file = file.map(|file| if file.starts_with('/') { file } else { inside(&file) });
    // `name` is only for k0sctl's log, unless it names inline data.
    let destination: Vec<_> = ["dst", "dstDir", "name"].iter().filter_map(|key| upload.get(key)).collect();
    let at = |path: &str| {
        let mut entry = Draft::default().from(upload);
        entry.set("path", destination.iter().fold(Draft::text(path), Draft::from));
        entry
    };
    let mut entries = Vec::new();
    if let Some((data, text)) = upload.get("data").zip(upload.text_at("data")) {
        let mut entry = at(&file.unwrap_or_else(|| inside(&upload.text_at("name").unwrap_or_default())));
        set_content(&mut entry, text.as_bytes(), &[data]);
        entries.push(entry);
    } else if let Some((src, text)) = upload.get("src").zip(upload.text_at("src")) {
        if text.contains("://") {
            let advice = "muster fetches nothing unverified; add the URL to `host.files` or `images` as `source`, with its `sha256`";
            return notes.leave_out(upload, advice);
        }
        for (source, below) in sources(&src, &folder.join(&text), file.is_some(), notes) {
            let path = file.clone().unwrap_or_else(|| inside(&below).trim_end_matches('/').to_owned());
            let is_archive = path.starts_with(&format!("{IMAGES}/"));
            let mut entry = if is_archive { Draft::default().from(upload) } else { at(&path) };
            entry.set("source", Draft::text(source.display()).from(&src));
            entry.set("checkAtApply", Draft::plain(true));
            look_at(&source, is_archive, upload, &mut entry, notes);
            if is_archive {
                notes.changed(
                    upload,
                    "this is now among `images`, and the agent chooses its name, owner and mode",
                );
                entry.key("source").from.push(upload.clone());
                machine.layer.at("images").add(entry);
            } else {
                entries.push(entry);
            }
        }
    } else {
        return notes.leave_out(upload, "it has neither `src` nor `data`");
    }
    for mut entry in entries {
        if let Some(cause) = entry.text_at("path").and_then(refusal) {
            notes.take_back(upload, cause);
            continue;
        }
        for (key, name) in [("mode", "perm"), ("dirMode", "dirPerm")] {
            upload.get(name).inspect(|item| entry.set(key, mode(item, notes)));
        }
        entry.set_from("owner", upload, "user");
        entry.set_from("group", upload, "group");
        mark_if_secret(&mut entry);
        machine.layer.at("host.files").add(entry);
    }
}

/// Each file or folder that `src` stands for, with its place below `dstDir`.
fn sources(src: &Item, path: &Path, is_one_file: bool, notes: &mut Notes) -> Vec<(PathBuf, String)> {
    let is_pattern = |part: &Component<'_>| part.as_os_str().to_string_lossy().contains(['*', '?', '[']);
    let parts = || path.components().filter(|part| *part != Component::CurDir);
    let base: PathBuf = parts().take_while(|part| !is_pattern(part)).collect();
    let pattern: PathBuf = parts().skip_while(|part| !is_pattern(part)).collect();
    let folder = if base.as_os_str().is_empty() { PathBuf::from(".") } else { base.clone() };
    if pattern.as_os_str().is_empty() {
        let ends_in_slash = src.text().is_some_and(|text| text.ends_with('/'));
        let is_known = is_one_file || ends_in_slash || folder.exists() || base.extension().is_some();
        if !is_known {
            notes.check(src, "it is taken for a file; if it is a folder, take its name off `path`");
        }
        let is_folder = !is_one_file && (ends_in_slash || folder.is_dir());
        let name = base.file_name().filter(|_| !is_folder).unwrap_or_default();
        return vec![(folder, name.to_string_lossy().into_owned())];
    }
    let whole = pattern == Path::new("**/*");
    let found = glob::glob(&base.join(&pattern).to_string_lossy()).into_iter().flatten().flatten();
    let place = |file: PathBuf| Some((file.clone(), file.strip_prefix(&base).ok()?.to_str()?.to_owned()));
    let matches: Vec<_> =
        found.take_while(|_| !whole).filter(|file| file.is_file()).filter_map(place).collect();
    if !matches.is_empty() {
        notes.changed(src, "a spec has no patterns, so it lists the files that match now");
        return matches;
    }
    if is_one_file || (!whole && base.as_os_str().is_empty()) {
        notes.leave_out(
            src,
            "no file matches this pattern; import again once one does, or add it to `host.files`",
        );
        return Vec::new();
    }
    if !whole {
        notes.changed(src, "no file matches this pattern here, so the spec takes its whole folder; import again once one does");
    }
    vec![(folder, String::new())]
}

/// Without `perm`, k0sctl keeps the mode that a file has here.
fn look_at(source: &Path, is_archive: bool, upload: &Item, entry: &mut Draft, notes: &mut Notes) {
    let keeps_mode = !is_archive && upload.get("perm").is_none();
    match source.metadata() {
        Err(_) => notes.check(upload, format!("{} is not there; `apply` needs it", shown(source))),
        Ok(found) if !is_archive && found.len() > LARGEST_SOURCES as u64 => notes
            .check(upload, "it is too large to travel with the spec; make `source` a URL, with its `sha256`"),
        Ok(found) if keeps_mode && found.is_file() => {
            let bits = found.permissions().mode() & 0o755;
            if bits != 0o644 {
                entry.set("mode", Draft::text(format!("{bits:04o}")));
            }
            return;
        }
        Ok(_) => {}
    }
    if keeps_mode {
        notes.check(
            upload,
            "it has no `perm`, so it gets the spec's default mode and not its own; set `mode` if need be",
        );
    }
}

fn shown(path: &Path) -> String {
    muster_common::text::printable(&path.to_string_lossy(), 200)
}
