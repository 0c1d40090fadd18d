//! Telling an external datastore from the distro's own.

use serde_json::{Map, Value};

use super::Settings;

/// The URL in a k3s or k0s `config`. It may hold a password.
pub(crate) fn datastore_url(config: &Map<String, Value>) -> Option<&str> {
    let k0s = || config.get("storage")?.pointer("/kine/dataSource");
    config.get("datastore-endpoint").or_else(k0s)?.as_str()
}

/// A datastore's URL in parts. MySQL's is no real URL, and its password may hold any character.
#[derive(Clone, Copy)]
pub struct DatastoreUrl<'a> {
    scheme: &'a str,
    user: Option<&'a str>,
    pub password: Option<&'a str>,
    /// All that follows the login.
    place: &'a str,
}

impl<'a> DatastoreUrl<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (login, place) =
            rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let parts = login.and_then(|login| login.split_once(':'));
        Some(Self {
            scheme,
            user: parts.map(|(user, _)| user).or(login),
            password: parts.map(|(_, it)| it),
            place,
        })
    }

    /// Another password leads to the same data.
    pub fn is_same_place(&self, other: &Self) -> bool {
        (self.scheme, self.user, self.place) == (other.scheme, other.user, other.place)
    }

    /// Whether it leads to whichever machine reads it.
    pub fn is_local(&self) -> bool {
        let host = self.place.trim_start_matches("tcp(");
        ["localhost", "127.", "[::1]", "unix("].iter().any(|start| host.starts_with(start))
            || (host.starts_with('/') && (!host.contains("host=") || host.contains("host=/")))
    }

    /// `None` for one that is not reached over the network.
    pub fn port(&self) -> Option<u16> {
        let usual = match self.scheme {
            "postgres" | "postgresql" => 5432,
            "mysql" => 3306,
            "nats" => 4222,
            "http" | "https" => 2379,
            _ => return None,
        };
        let host = self.place.split(['/', '?', ',', ')']).next()?;
        if host.is_empty() || host.starts_with("unix(") {
            return None;
        }
        Some(host.rsplit_once(':').and_then(|(_, port)| port.parse().ok()).unwrap_or(usual))
    }
}

impl Settings {
    /// Such a controller runs no etcd. Always false for a worker.
    pub fn has_external_datastore(&self) -> bool {
        datastore_url(&self.config).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datastore_has_a_port_only_over_the_network() {
        for (url, expected) in [
            ("postgres://k:1234@db/k", Some(5432)),
            ("postgres://k:p@ss@[fd00::1]:6432/k?sslmode=disable", Some(6432)),
            ("postgres://[fd00::1]/k", Some(5432)),
            ("mysql://k:p@tcp(db:3307)/k", Some(3307)),
            ("https://a:12379,https://b:12379", Some(12379)),
            ("mysql://root@unix(/run/mysqld/mysqld.sock)/k", None),
            ("sqlite:///var/lib/k0s/db/state.db", None),
        ] {
            assert_eq!(DatastoreUrl::parse(url).unwrap().port(), expected, "{url}");
        }
    }
}
