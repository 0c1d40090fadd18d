//! `files`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scripts::with_unix_endings;
use super::{Distinct, HostScope, HostSection};
use crate::digest::Sha256;
use crate::mode::Mode;
use crate::secret::{Content, Secret};
use crate::spec::problem::{Path, Problems};
use crate::spec::sources::{Gatherer, Source, SourceMap, check_expansion, check_url, is_url};
use crate::spec::template::Template;
use crate::spec::values;
use crate::text_type::word_enum;
use crate::wire::{File, Host, Reason, Remote};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileEntry {
    /// Where it goes; absolute. Missing parent folders are created.
    pub path: String,
    /// Text; with `encoding: base64`, any bytes.
    pub content: Option<Secret>,
    /// How `content` is written.
    pub encoding: Option<Encoding>,
    /// Instead of `content`: a file or folder relative to the spec, or a URL with `sha256`.
    pub source: Option<String>,
    /// `validate` passes while `source` cannot be read, and says so. `apply` still needs it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_at_apply: bool,
    /// The digest of what the URL in `source` must yield.
    pub sha256: Option<Sha256>,
    /// Instead of `content` or `source`: makes a folder with this owner and mode. What it holds is left alone.
    #[serde(default)]
    pub folder: bool,
    /// Expands `{{ … }}` in the content.
    #[serde(default)]
    pub template: bool,
    /// Octal, with or without quotes; `0644` by default, `0600` if `secret`, and `0755` for a `folder`.
    pub mode: Option<Mode>,
    /// For parent folders that are created; `0755` by default.
    pub dir_mode: Option<Mode>,
    /// The user that owns it: a name or number; root by default.
    pub owner: Option<String>,
    /// Its group: a name or number; root by default.
    pub group: Option<String>,
    /// Masks the content in the agent's logs and reports.
    #[serde(default)]
    pub secret: bool,
    /// Writes it before the network and packages are set up, as a package repository needs.
    #[serde(default)]
    pub early: bool,
}

word_enum!(Encoding, "encoding", { Base64 => "base64" });

impl FileEntry {
    pub fn remote(&self) -> Option<Remote> {
        let url = self.source.as_ref().filter(|source| is_url(source))?;
        Some(Remote { sha256: self.sha256?, url: Some(Secret::new(url)) })
    }
}

pub(super) fn check(
    path: &Path,
    host: &HostSection,
    paths: &mut Distinct<'_>,
    gatherer: &mut Gatherer<'_>,
    problems: &Problems<'_>,
) {
    for (index, file) in host.files.iter().enumerate() {
        let path = path.key("files").index(index);
        match file.source.as_deref() {
            _ if file.folder => check_folder(&path, file, problems),
            Some(url) if is_url(url) => check_remote(&path, file, url, problems),
            _ if file.sha256.is_some() => {
                problems.error(&path.key("sha256"), "this goes with a URL as `source`")
            }
            source => match source.map(|name| gatherer.gather(name).map(drop)) {
                Some(Err(cause)) if file.check_at_apply => problems.missing(&path.key("source"), cause),
                Some(Err(cause)) => problems.error(&path.key("source"), cause),
                _ => check_content(&path, file, &gatherer.sources, problems),
            },
        }
        paths.claim(&path.key("path"), values::absolute_path(&file.path));
        check_account(&path.key("owner"), file.owner.as_deref(), problems);
        check_account(&path.key("group"), file.group.as_deref(), problems);
        if file.secret && file.mode.is_some_and(|mode| mode.0 & 0o004 != 0) {
            problems.warn(&path.key("mode"), "every user of the node can read this secret file");
        }
    }
}

fn check_folder(path: &Path, file: &FileEntry, problems: &Problems<'_>) {
    let filled = file.content.is_some() || file.source.is_some() || file.sha256.is_some();
    if filled || file.encoding.is_some() || file.template || file.secret {
        let rule =
            "this makes an empty folder, with only a mode and an owner; to copy one, use `source` alone";
        problems.error(&path.key("folder"), rule);
    }
    if file.mode.is_some_and(|mode| mode.0 & 0o100 == 0) {
        problems.warn(&path.key("mode"), "the owner cannot enter this folder; write a mode such as 0750");
    }
}

fn check_remote(path: &Path, file: &FileEntry, url: &str, problems: &Problems<'_>) {
    if let Err(cause) = check_url(url) {
        problems.error(&path.key("source"), cause);
    } else if file.sha256.is_none() {
        problems.error(
            &path.key("source"),
            "a URL needs `sha256` beside it, so that nothing unverified is written",
        );
    } else if file.template || file.content.is_some() || file.encoding.is_some() {
        problems
            .error(&path.key("source"), "a URL is copied as it is: no `content`, `encoding` or `template`");
    }
}

fn check_content(path: &Path, file: &FileEntry, sources: &SourceMap, problems: &Problems<'_>) {
    let field = path.key(if file.source.is_some() { "source" } else { "content" });
    match contents(file, sources) {
        Err(cause) => problems.error(&field, cause),
        Ok(contents) if file.template => {
            for (_, bytes) in contents {
                match String::from_utf8(bytes).map(Template) {
                    // The usual message would quote what stands between the braces.
                    Ok(text) if file.secret && !has_only_names(&text) => problems
                        .error(&field, "a `{{` is followed by no name; write {{ \"{{\" }} for two braces"),
                    Ok(text) => text.check(&field, problems, |_| Ok(())),
                    Err(_) => problems.error(&field, "a template must be UTF-8 text"),
                }
            }
        }
        Ok(_) => {}
    }
}

fn has_only_names(template: &Template) -> bool {
    let is_name =
        |name: &str| ["node.", "pool.", "cluster.", "facts.", "vars."].iter().any(|s| name.starts_with(s));
    template.expand(&|name| is_name(name).then(String::new).ok_or_else(Reason::default)).is_ok()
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

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    let (mut files, mut size) = (BTreeMap::new(), 0);
    for entry in scope.all(|host| &host.files) {
        for (path, bytes) in contents(entry, scope.sources).map_err(Reason::new)? {
            let path_size = path.len();
            size += path_size + bytes.len();
            size -= files.insert(path, (entry, bytes)).map_or(0, |(_, replaced)| path_size + replaced.len());
            check_expansion(size)?;
        }
    }
    for path in files.keys() {
        let is_file = |above: &&str| files.get(*above).is_some_and(|(entry, _)| !entry.folder);
        if let Some(above) = path.match_indices('/').map(|(end, _)| &path[..end]).find(is_file) {
            let cause = format!("{path} lies below {above}, which `files` makes a file");
            return Err(Reason::new(cause).with_fix("take one of them out of the spec"));
        }
    }
    for (path, (entry, mut bytes)) in files {
        let usual_mode = if entry.folder {
            0o755
        } else if entry.secret {
            0o600
        } else {
            0o644
        };
        if entry.template {
            let filled = scope.values.expand(&Template(String::from_utf8_lossy(&bytes).into_owned()))?;
            size = size - bytes.len() + filled.len();
            check_expansion(size)?;
            bytes = filled.into_bytes();
        }
        let account = |name: &Option<String>| name.clone().unwrap_or_else(|| "0".to_owned());
        host.files.push(File {
            path,
            content: Content(bytes),
            remote: entry.remote(),
            folder: entry.folder,
            mode: entry.mode.unwrap_or(Mode(usual_mode)),
            dir_mode: entry.dir_mode.unwrap_or(Mode(0o755)),
            owner: account(&entry.owner),
            group: account(&entry.group),
            secret: entry.secret,
            early: entry.early,
        });
    }
    Ok(())
}

/// The paths and bytes that one entry of `files` stands for, before templates are expanded.
fn contents(entry: &FileEntry, sources: &SourceMap) -> Result<Vec<(String, Vec<u8>)>, String> {
    let path = values::absolute_path(&entry.path).unwrap_or_default();
    match (&entry.content, &entry.source, entry.encoding) {
        _ if entry.folder => Ok(vec![(path, Vec::new())]),
        (Some(text), None, None) => Ok(vec![(path, as_meant(text.expose().as_bytes(), entry.template))]),
        (Some(text), None, Some(Encoding::Base64)) => {
            let compact: String = text.expose().split_whitespace().collect();
            Ok(vec![(path, STANDARD.decode(compact).map_err(|_| "not valid base64")?)])
        }
        (None, Some(url), None) if is_url(url) => Ok(vec![(path, Vec::new())]),
        (None, Some(name), None) => match sources.get(name).ok_or("the source was not sent with the spec")? {
            Source::File(content) => Ok(vec![(path, as_meant(&content.0, entry.template))]),
            Source::Folder(files) => (files.iter())
                .map(|(below, content)| {
                    Ok((
                        values::absolute_path(&format!("{path}/{below}"))?,
                        as_meant(&content.0, entry.template),
                    ))
                })
                .collect(),
        },
        (None, Some(_), Some(_)) => {
            Err("`encoding` goes with `content`; a source is copied as it is".to_owned())
        }
        (None, None, _) => {
            Err("a file needs `content`, `source` or `folder: true`; write `content: \"\"` for an empty one"
                .to_owned())
        }
        (Some(_), Some(_), _) => Err("a file has `content` or `source`, not both".to_owned()),
    }
}

/// Scripts and templates lose a Windows editor's BOM and line endings. All else stays byte for byte.
fn as_meant(bytes: &[u8], template: bool) -> Vec<u8> {
    match str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok(text) if template || text.starts_with("#!") => with_unix_endings(text).into_bytes(),
        _ => bytes.to_vec(),
    }
}
