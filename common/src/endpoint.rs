//! Network addresses as people write them.

use std::fmt;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use crate::Invalid;
use crate::ids::is_dns_label;
use crate::text::printable;
use crate::text_type::as_text;

/// A DNS name or IP address, with or without a port. It holds nothing that a shell, a URL or a
/// unit file would read as syntax, but for the brackets around IPv6.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    pub port: Option<u16>,
}

impl Endpoint {
    /// The name or address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_loopback()) || self.host.rsplit('.').next() == Some("localhost")
    }

    /// This endpoint, on `port` unless it names its own.
    pub fn or_port(&self, port: u16) -> Self {
        Self { host: self.host.clone(), port: self.port.or(Some(port)) }
    }
}

impl From<IpAddr> for Endpoint {
    fn from(ip: IpAddr) -> Self {
        Self { host: ip.to_string(), port: None }
    }
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            Invalid(format!(
                "`{}` is not a host name or IP address with an optional port, such as k8s.example.com:6443",
                printable(text, 80)
            ))
        };
        let lower = text.trim().to_ascii_lowercase();
        let authority = lower.strip_prefix("https://").unwrap_or(&lower).trim_end_matches('/');
        if let Ok(ip) = authority.parse::<IpAddr>() {
            return Ok(ip.into());
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => {
                (host, Some(port.parse::<u16>().ok().filter(|port| *port != 0).ok_or_else(invalid)?))
            }
            _ => (authority, None),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(bracketed) => bracketed.parse::<Ipv6Addr>().map_err(|_| invalid())?.to_string(),
            None => {
                let numeric = host.chars().all(|c| c.is_ascii_digit() || c == '.');
                let name = !numeric && host.len() <= 253 && host.split('.').all(is_dns_label);
                (name || (numeric && host.parse::<IpAddr>().is_ok()))
                    .then(|| host.to_owned())
                    .ok_or_else(invalid)?
            }
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]", self.host)?
        } else {
            f.write_str(&self.host)?
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

as_text!(Endpoint);

/// Whether a connection failed because this machine has no way to addresses of that kind.
pub fn has_no_route(error: &std::io::Error) -> bool {
    const EAFNOSUPPORT: i32 = 97;
    matches!(error.kind(), ErrorKind::NetworkUnreachable | ErrorKind::AddrNotAvailable)
        || error.raw_os_error() == Some(EAFNOSUPPORT)
}

/// Says so of a host, to all of whose `addresses` there is no route.
pub fn no_reachable_address(host: &str, addresses: &[IpAddr]) -> String {
    let family = match (addresses.iter().any(IpAddr::is_ipv4), addresses.iter().any(IpAddr::is_ipv6)) {
        (true, false) => "only IPv4",
        (false, true) => "only IPv6",
        _ => "IPv4 and IPv6",
    };
    format!("{host} has no reachable address: it has {family}, and this machine has no route there")
}

/// Where a coordinator is reached: `https://host[:port]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CoordinatorUrl(pub Endpoint);

impl CoordinatorUrl {
    pub fn port(&self) -> u16 {
        self.0.port.unwrap_or(443)
    }
}

impl FromStr for CoordinatorUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let https = text.trim().to_ascii_lowercase().starts_with("https://");
        text.parse().ok().filter(|_| https).map(Self).ok_or_else(|| {
            Invalid(format!(
                "`{}` is not a coordinator URL; write https://HOST:PORT, with no path",
                printable(text, 80)
            ))
        })
    }
}

impl fmt::Display for CoordinatorUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}", self.0)
    }
}

as_text!(CoordinatorUrl);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_names_and_both_address_families() {
        for (text, canonical) in [
            ("K8s.Example.com", "k8s.example.com:6443"),
            ("https://k8s.example.com:443/", "k8s.example.com:443"),
            ("10.0.0.1", "10.0.0.1:6443"),
            ("2001:db8::1", "[2001:db8::1]:6443"),
            ("[2001:db8::1]", "[2001:db8::1]:6443"),
            ("[2001:db8::1]:7443", "[2001:db8::1]:7443"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().or_port(6443).to_string(), canonical);
        }
    }

    #[test]
    fn refuses_what_could_be_syntax_elsewhere() {
        for text in ["", "a b", "a;b", "$(x)", "a/b", "http://a", "a:0", "a:99999", "10.0.0.300", "u@a"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
