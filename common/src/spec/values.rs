//! Kubernetes' rules for labels and taints, and the forms of other short values in a spec.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::ids::is_dns_label;
use crate::text::{printable, unknown};

pub fn is_var_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn refuse<T>(text: &str, rule: &str) -> Result<T, String> {
    Err(format!("`{}` is not {rule}", printable(text, 80)))
}

fn is_label_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

pub fn label_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').unwrap_or(("prefix", key));
    if prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_label_word(name) {
        return Ok(());
    }
    refuse(key, "a valid key: an optional `dns.prefix/`, then up to 63 letters, digits and inner `-_.`")
}

pub fn label_value(value: &str) -> Result<String, String> {
    if value.is_empty() || is_label_word(value) {
        return Ok(value.to_owned());
    }
    refuse(value, "a valid label value: up to 63 letters, digits and inner `-_.`")
}

/// A kubelet refuses to start with any other label in Kubernetes' own namespaces.
pub fn kubelet_may_set(key: &str) -> bool {
    const ALLOWED: &[&str] = &[
        "kubernetes.io/hostname",
        "kubernetes.io/os",
        "kubernetes.io/arch",
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
    ];
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    let within = |domain: &str| prefix == domain || prefix.ends_with(&format!(".{domain}"));
    !(within("kubernetes.io") || within("k8s.io"))
        || within("kubelet.kubernetes.io")
        || within("node.kubernetes.io")
        || ALLOWED.contains(&key)
}

/// Checks `key[=value]:Effect`, and returns the key and effect, which identify a taint.
pub fn taint(text: &str) -> Result<(&str, &str), String> {
    const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
    let Some((pair, effect)) = text.rsplit_once(':') else {
        return refuse(text, "a taint; write key=value:NoSchedule");
    };
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    label_key(key)?;
    label_value(value)?;
    if EFFECTS.contains(&effect) { Ok((key, effect)) } else { Err(unknown("taint effect", effect, EFFECTS)) }
}

pub fn address(text: &str) -> Result<IpAddr, String> {
    match text.trim().parse::<IpAddr>() {
        Ok(ip) if !ip.is_unspecified() && !ip.is_loopback() && !ip.is_multicast() => Ok(ip),
        _ => refuse(text, "an IP address that other machines can reach"),
    }
}

pub fn cidr(text: &str) -> Result<IpNet, String> {
    text.trim().parse().or_else(|_| refuse(text, "an address range such as 10.0.0.0/16"))
}

pub fn interface(text: &str) -> Result<String, String> {
    if (1..=15).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic() && c != '/') {
        return Ok(text.to_owned());
    }
    refuse(text, "the name of a network interface")
}

/// An absolute path with no detours, and without doubled or trailing slashes.
pub fn absolute_path(text: &str) -> Result<String, String> {
    let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
    let clean = parts.iter().all(|part| !matches!(*part, "." | "..") && part.len() <= 255);
    if text.starts_with('/') && !parts.is_empty() && clean && !text.contains(char::is_control) {
        return Ok(format!("/{}", parts.join("/")));
    }
    refuse(text, "an absolute path below / without `.` or `..`")
}

pub fn device(text: &str) -> Result<String, String> {
    match absolute_path(text) {
        Ok(path) if path.starts_with("/dev/") => Ok(path),
        _ => refuse(text, "the path of a device below /dev"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_which_labels_stop_a_kubelet() {
        for key in
            ["site", "example.com/a", "topology.kubernetes.io/zone", "a.node.kubernetes.io/b", "notk8s.io/a"]
        {
            assert!(kubelet_may_set(key), "{key}");
        }
        for key in
            ["node-role.kubernetes.io/worker", "app.kubernetes.io/name", "k8s.io/a", "kubernetes.io/role"]
        {
            assert!(!kubelet_may_set(key), "{key}");
        }
    }
}
