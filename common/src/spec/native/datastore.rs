//! An external datastore. Its URL holds a password, so no message quotes it.

use serde_json::Value;

use super::{Config, Site};
use crate::distro::Distro;
use crate::spec::problem::Path;
use crate::spec::types::Spec;
use crate::wire::{DatastoreUrl, datastore_url};

impl Spec {
    /// The URL of the cluster's external datastore, which all controllers share.
    pub fn external_datastore(&self) -> Option<&str> {
        let pools = self.pools.values().filter(|pool| pool.role.is_controller());
        pools.map(|pool| &pool.config).chain([&self.config]).find_map(datastore_url)
    }

    /// Also if neither has an external one.
    pub fn has_same_datastore(&self, other: &Self) -> bool {
        match [self, other].map(|spec| spec.external_datastore().and_then(DatastoreUrl::parse)) {
            [Some(own), Some(other)] => own.is_same_place(&other),
            [own, other] => own.is_none() && other.is_none(),
        }
    }

    /// Whether that URL leads to whichever machine reads it.
    pub fn has_local_datastore(&self) -> bool {
        self.external_datastore().and_then(DatastoreUrl::parse).is_some_and(|url| url.is_local())
    }
}

pub(super) fn check_url(site: &Site<'_>, path: &Path, url: &str) {
    site.check_same_everywhere(path);
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    // With anything else, each controller would keep a database, and so a cluster, of its own.
    let shared = match scheme {
        "postgres" | "postgresql" | "mysql" => true,
        "nats" => rest.contains("noEmbed"),
        "http" | "https" => site.distro == Distro::K3s,
        _ => false,
    };
    if !shared || rest.is_empty() {
        let etcd = if site.distro == Distro::K3s { ", an etcd's https://…" } else { "" };
        let expected = format!(
            "expected postgres://…, mysql://…{etcd} or nats://…?noEmbed; for SQLite, use role `single`"
        );
        site.problems.error(path, expected);
    } else if url.contains(char::is_control) || url.ends_with(' ') {
        site.problems.error(path, "expected a URL on one line, with nothing after it");
    } else if scheme != "mysql" && has_cut_password(rest) {
        site.problems.error(path, "in the password, write `/` as %2F, `?` as %3F and `#` as %23");
    }
}

/// The distro would take its first part for a port, and quote that in its log.
fn has_cut_password(rest: &str) -> bool {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = |text: &str| text.ends_with(']') || text.parse::<u16>().is_ok();
    rest.contains('@')
        && !authority.contains('@')
        && authority.rsplit_once(':').is_some_and(|(_, port)| !is_port(port))
}

/// k0s ignores `kine` unless `type` names it, and without a data source kine is SQLite.
pub(super) fn check_k0s_storage(site: &Site<'_>, path: &Path, config: &Config) {
    let Some(storage) = config.get("storage") else { return };
    let (path, external) = (path.key("storage"), datastore_url(config).is_some());
    match storage.get("type").and_then(Value::as_str) {
        Some("kine") | None if external && storage.get("etcd").is_some() => {
            site.problems.error(&path.key("etcd"), "with `kine.dataSource` there is no etcd");
        }
        Some("kine") if external => {}
        Some(_) if external => {
            site.problems.error(&path.key("type"), "with `kine.dataSource` this is `kine`")
        }
        Some(_) => {
            let message = "muster manages this; role `single` uses SQLite and every other controller etcd, \
                           unless `kine.dataSource` is set";
            site.problems.error(&path.key("type"), message);
        }
        None => {}
    }
}
