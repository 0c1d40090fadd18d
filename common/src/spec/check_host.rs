//! Rules about `host:` sections, and the gathering of the files that they name.

use std::collections::BTreeSet;

use super::problem::{Path, Problems};
use super::resolve::{Source, SourceMap, contents};
use super::template::Template;
use super::types::{FileEntry, Spec, VolumeEntry};
use super::values;

/// Every file travels inside each node's assignment, which an agent holds in memory.
pub const LARGEST_SOURCES: usize = 4 << 20;

pub(super) fn check(
    spec: &Spec,
    read_source: &mut dyn FnMut(&str) -> Result<Source, String>,
    problems: &Problems<'_>,
) -> SourceMap {
    let mut sources = SourceMap::new();
    for (path, layer) in spec.layers() {
        let host = path.key("host");
        let mut taken = BTreeSet::new();
        let mut claim = |path: &Path, text: &str| match values::absolute_path(text) {
            Ok(clean) if !taken.insert(clean.clone()) => {
                problems.error(path, format!("{clean} is listed twice"))
            }
            Ok(_) => {}
            Err(cause) => problems.error(path, cause),
        };
        for (index, volume) in layer.host.volumes.iter().enumerate() {
            let path = host.key("volumes").index(index);
            claim(&path.key("mount"), &volume.mount);
            check_volume(&path, volume, problems);
        }
        for (index, file) in layer.host.files.iter().enumerate() {
            let path = host.key("files").index(index);
            if !file.source.as_deref().is_some_and(is_url) {
                match gather(file, read_source, &mut sources) {
                    Ok(()) => check_content(&path, file, &sources, problems),
                    Err(cause) => problems.error(&path.key("source"), cause),
                }
            } else {
                problems.unsupported(&path.key("source"), "a URL as `source`");
            }
            claim(&path.key("path"), &file.path);
            check_account(&path.key("owner"), file.owner.as_deref(), problems);
            check_account(&path.key("group"), file.group.as_deref(), problems);
            if file.secret && file.mode.is_some_and(|mode| mode.0 & 0o004 != 0) {
                problems.warn(&path.key("mode"), "every user of the node can read this secret file");
            }
        }
        for (index, script) in layer.host.run.iter().enumerate() {
            if script.expose().trim().is_empty() || script.expose().contains('\0') {
                problems.error(&host.key("run").index(index), "a command cannot be empty or hold a NUL");
            }
        }
    }
    sources
}

fn is_url(source: &str) -> bool {
    source.contains("://")
}

fn gather(
    file: &FileEntry,
    read_source: &mut dyn FnMut(&str) -> Result<Source, String>,
    sources: &mut SourceMap,
) -> Result<(), String> {
    let Some(name) = file.source.as_ref().filter(|name| !sources.contains_key(*name)) else { return Ok(()) };
    let source = read_source(name)?;
    if sources.values().chain([&source]).map(Source::size).sum::<usize>() > LARGEST_SOURCES {
        return Err(format!("the spec's sources come to more than {} MiB", LARGEST_SOURCES >> 20));
    }
    sources.insert(name.clone(), source);
    Ok(())
}

fn check_content(path: &Path, file: &FileEntry, sources: &SourceMap, problems: &Problems<'_>) {
    let field = path.key(if file.source.is_some() { "source" } else { "content" });
    match contents(file, sources) {
        Err(cause) => problems.error(&field, cause),
        Ok(contents) if file.template => {
            for (_, bytes) in contents {
                match String::from_utf8(bytes) {
                    Ok(text) => Template(text).check(&field, problems, |_| Ok(())),
                    Err(_) => problems.error(&field, "a template must be UTF-8 text"),
                }
            }
        }
        Ok(_) => {}
    }
}

fn check_account(path: &Path, name: Option<&str>, problems: &Problems<'_>) {
    let valid = |name: &str| {
        (1..=32).contains(&name.len())
            && !name.starts_with('-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.$".contains(c))
    };
    if !name.is_none_or(valid) {
        problems.error(path, "expected one name or number; `owner` and `group` are separate fields");
    }
}

fn check_volume(path: &Path, volume: &VolumeEntry, problems: &Problems<'_>) {
    volume.device.check(&path.key("device"), problems, values::device);
    for (index, option) in volume.options.iter().enumerate() {
        if option.is_empty() || !option.chars().all(|c| c.is_ascii_graphic() && !",#\\".contains(c)) {
            problems.error(&path.key("options").index(index), "expected one mount option, such as noatime");
        }
    }
}
