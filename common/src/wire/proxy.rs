//! A site's HTTP proxy.

use std::collections::BTreeMap;
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Invalid;
use crate::endpoint::Endpoint;
use crate::secret::Secret;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Proxy {
    /// The proxy for `http://` URLs, such as `http://user:password@proxy.example.com:3128`.
    pub http: Option<Secret>,
    /// The proxy for `https://` URLs.
    pub https: Option<Secret>,
    /// Names, domains, addresses and ranges to reach directly. The cluster's own are added.
    pub no_proxy: Vec<String>,
    /// Uses the proxy for image pulls alone.
    pub images_only: bool,
}

impl Proxy {
    /// The proxy that the agent may reach `target` through.
    pub fn server_for(&self, target: &Endpoint, secure: bool) -> Option<ProxyServer> {
        let url = if secure { &self.https } else { &self.http };
        url.as_ref().filter(|_| !self.images_only && !self.excludes(target))?.expose().parse().ok()
    }

    /// Reads `no_proxy` as Go programs do, but that a port in it does not count.
    fn excludes(&self, target: &Endpoint) -> bool {
        let covers = |entry: &String| match (entry.parse::<IpNet>(), entry.parse::<Endpoint>()) {
            (Ok(range), _) => target.ip().is_some_and(|ip| range.contains(&ip)),
            (_, Ok(named)) => {
                target.host() == named.host() || target.host().ends_with(&format!(".{}", named.host()))
            }
            _ => target.host().ends_with(&entry.trim_start_matches('*').to_ascii_lowercase()),
        };
        target.is_loopback() || self.no_proxy.iter().any(covers)
    }

    /// In both cases, since programs differ in which they read. `direct` adds to `no_proxy`.
    pub fn environment(&self, direct: &[String]) -> BTreeMap<String, String> {
        let mut excluded = self.no_proxy.clone();
        for entry in direct {
            if !excluded.contains(entry) {
                excluded.push(entry.clone());
            }
        }
        let url = |url: &Option<Secret>| url.as_ref().map(|url| url.expose().trim().to_owned());
        let values = [
            ("HTTP_PROXY", url(&self.http)),
            ("HTTPS_PROXY", url(&self.https)),
            ("NO_PROXY", Some(excluded.join(","))),
        ];
        let mut variables = BTreeMap::new();
        for (name, value) in values.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            if self.images_only {
                // Both distros take the prefix off for containerd.
                variables.insert(format!("CONTAINERD_{name}"), value);
            } else {
                variables.insert(name.to_ascii_lowercase(), value.clone());
                variables.insert(name.to_owned(), value);
            }
        }
        variables
    }
}

/// A proxy's URL, taken apart. Its text holds nothing that a shell would read as syntax in quotes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProxyServer {
    pub endpoint: Endpoint,
    /// `user:password`, as written.
    pub credentials: Option<Secret>,
}

impl ProxyServer {
    pub fn url(&self) -> Secret {
        let credentials = self.credentials.as_ref().map(|both| format!("{}@", both.expose()));
        Secret::new(format!("http://{}{}", credentials.unwrap_or_default(), self.endpoint))
    }
}

impl FromStr for ProxyServer {
    type Err = Invalid;

    /// Never quotes the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid =
            |rule: &str| Invalid(format!("expected a proxy such as http://proxy.example.com:3128; {rule}"));
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(invalid("it starts with http:// even where it carries HTTPS"));
        }
        let (credentials, address) =
            rest.rsplit_once('@').map_or((None, rest), |(both, rest)| (Some(both), rest));
        let plain = |c: char| c.is_ascii_alphanumeric() || "-._~%:".contains(c);
        if credentials.is_some_and(|both| !both.chars().all(plain)) {
            return Err(invalid("in a user or password, write other characters as %40 and the like"));
        }
        let endpoint: Endpoint =
            address.parse().map_err(|_| invalid("it has a host and a port, and no path"))?;
        Ok(Self { endpoint: endpoint.or_port(80), credentials: credentials.map(Secret::new) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_not_excluded_goes_through_the_proxy() {
        let proxy = Proxy {
            https: Some(Secret::new("HTTP://me:p%40ss@Proxy.test/")),
            no_proxy: [".lan", "Example.com:443", "*.test", "10.0.0.0/8", "fd00::1"].map(String::from).into(),
            ..Proxy::default()
        };
        let through = |target: &str| proxy.server_for(&target.parse().unwrap(), true);
        assert_eq!(through("notexample.com").unwrap().url().expose(), "http://me:p%40ss@proxy.test:80");
        assert!(through("11.0.0.1").is_some() && through("plan").is_some());
        for direct in
            ["a.lan", "example.com", "a.example.com", "a.test", "10.1.2.3:7543", "[fd00::1]:1", "localhost"]
        {
            assert_eq!(through(direct), None, "{direct}");
        }
        assert_eq!(proxy.server_for(&"a.org".parse().unwrap(), false), None);
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in
            ["u:hunter2@p:1", "socks5://u:hunter2@p:1", "http://u:hunter2$(x)@p:1", "http://u:hunter2@p:1/a"]
        {
            assert!(!url.parse::<ProxyServer>().unwrap_err().0.contains("hunter2"), "{url}");
        }
    }
}
