//! `registries`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::native;
use super::problem::{Path, Problems};
use super::sources::{Gatherer, Source, SourceMap, check_url};
use super::types::Spec;
use crate::distro::Role;
use crate::endpoint::Endpoint;
use crate::secret::Secret;
use crate::wire::{Login, Mirror, Reason, Registry};

/// `auth`, `ca` and `insecure` hold whenever this host is contacted, so a mirror that needs them gets
/// an entry of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RegistryEntry {
    /// URLs that are tried in order, before the registry itself. A path replaces the usual `/v2`.
    pub mirrors: Vec<String>,
    /// What to log in to this host with. Every node that runs pods gets it.
    pub auth: Option<RegistryAuth>,
    /// A PEM file, relative to the spec, of the CA that signed this host's certificate.
    pub ca: Option<String>,
    /// Accepts any certificate from this host. For plain HTTP, give an `http://` mirror instead.
    pub insecure: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RegistryAuth {
    /// The account's name.
    pub username: String,
    /// Its password or access token.
    pub password: Secret,
}

pub(super) fn check(spec: &Spec, gatherer: &mut Gatherer<'_>, problems: &Problems<'_>) {
    for (name, entry) in &spec.registries {
        // The path of a problem would quote a password in the name.
        if name != Registry::ANY && !is_host(name) {
            let rule = "name each by its host in lower case, as in an image's name: docker.io, \
                        registry.example.com:5000, or \"*\" for all others";
            problems.error(&Path::of("registries"), rule);
            continue;
        }
        let path = Path::of("registries").key(name);
        if name == Registry::ANY && (entry.auth.is_some() || entry.ca.is_some() || entry.insecure) {
            problems.error(&path, "\"*\" takes only `mirrors`; give a mirror's host an entry of its own");
        }
        for (index, url) in entry.mirrors.iter().enumerate() {
            if let Err(cause) = mirror(url) {
                problems.error(&path.key("mirrors").index(index), cause);
            }
        }
        let login = entry
            .auth
            .iter()
            .flat_map(|auth| [("username", &*auth.username), ("password", auth.password.expose())]);
        for (field, _) in login.filter(|(_, text)| text.is_empty() || text.contains(char::is_control)) {
            problems.error(&path.key("auth").key(field), "expected one line of text");
        }
        if let Some(Err(cause)) = entry.ca.as_ref().map(|file| gatherer.gather(file).and_then(certificates)) {
            problems.error(&path.key("ca"), cause);
        }
    }
    if !spec.registries.is_empty() && native::names_registries_file(spec) {
        problems.error(
            &Path::of("registries"),
            "k3s would read the file in `private-registry` instead; keep one of the two",
        );
    }
    if spec.registries.values().any(|entry| entry.auth.is_some()) {
        for (name, _) in spec.pools.iter().filter(|(_, pool)| pool.admits_anyone()) {
            let risk = "this pool has no `count`, so anyone who reads its user-data can get the registries' passwords";
            problems.warn(&Path::of("pools").key(name), risk);
        }
    }
}

/// The name also becomes a folder's.
fn is_host(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-:[]".contains(c))
        && !name.starts_with('.')
        && name.parse::<Endpoint>().is_ok()
}

fn mirror(url: &str) -> Result<Mirror, String> {
    check_url(url)?;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = host.to_ascii_lowercase();
    if host.contains('@') {
        return Err("put the login under `auth`, in an entry for the mirror's host".to_owned());
    }
    if !is_host(&host) || path.contains(['?', '#', '"', '\\']) {
        return Err("expected a URL such as https://mirror.example.com:5000".to_owned());
    }
    Ok(Mirror {
        url: format!("{}://{host}{}", scheme.to_ascii_lowercase(), path.trim_end_matches('/')),
        host,
    })
}

fn certificates(source: &Source) -> Result<String, String> {
    let text = match source {
        Source::File(content) => String::from_utf8_lossy(&content.0),
        Source::Folder(_) => return Err("expected a file, found a folder".to_owned()),
    };
    if text.contains("PRIVATE KEY-----") {
        return Err("this file holds a private key, which every node would get".to_owned());
    }
    if !text.contains("-----BEGIN CERTIFICATE-----") {
        return Err("this file holds no PEM certificate".to_owned());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(super) fn resolve(
    spec: &Spec,
    sources: &SourceMap,
    role: Role,
) -> Result<BTreeMap<String, Registry>, Reason> {
    let mut registries = BTreeMap::new();
    for (name, entry) in spec.registries.iter().filter(|_| role.runs_pods()) {
        let mirrors =
            entry.mirrors.iter().map(|url| mirror(url)).collect::<Result<_, _>>().map_err(Reason::new)?;
        let ca = entry.ca.as_ref().and_then(|file| sources.get(file)).map(certificates);
        let login =
            entry.auth.clone().map(|RegistryAuth { username, password }| Login { username, password });
        let ca = ca.transpose().map_err(Reason::new)?;
        registries.insert(name.clone(), Registry { mirrors, login, ca, insecure: entry.insecure });
    }
    Ok(registries)
}
