//! The forms of an interface's values. None lets through anything that is syntax in a manager's file.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::ids::is_dns_label;
use crate::spec::values;
use crate::text::printable;
use crate::wire::is_plain_interface_name;

fn refuse<T>(text: &str, rule: &str) -> Result<T, String> {
    Err(format!("`{}` is not {rule}", printable(text, 80)))
}

pub fn name(text: &str) -> Result<String, String> {
    match text.trim() {
        "lo" => refuse(text, "an interface that can be configured"),
        name if is_plain_interface_name(name) => Ok(name.to_owned()),
        _ => refuse(text, "an interface's name: up to 15 letters, digits and `-_.`"),
    }
}

/// With colons, hyphens, dots or nothing between its digits, as consoles and labels show it.
pub fn mac(text: &str) -> Result<String, String> {
    let groups: Vec<&str> = text.trim().split([':', '-', '.']).collect();
    let digits = groups.concat().to_ascii_lowercase();
    let even = groups.iter().all(|group| group.len() * groups.len() == 12 && group.len().is_multiple_of(2));
    if !even || !digits.chars().all(|c| c.is_ascii_hexdigit()) || digits == "000000000000" {
        return refuse(text, "a MAC address such as 86:00:00:12:34:56");
    }
    Ok([0, 2, 4, 6, 8, 10].map(|start| &digits[start..start + 2]).join(":"))
}

pub fn address(text: &str) -> Result<IpNet, String> {
    match text.trim().parse::<IpNet>() {
        Ok(address) if address.prefix_len() > 0 && router(&address.addr().to_string()).is_ok() => Ok(address),
        _ => refuse(text, "an address with its prefix length, such as 10.0.0.5/24"),
    }
}

pub fn router(text: &str) -> Result<IpAddr, String> {
    values::address(text)
}

/// Unlike a router, it may be this machine.
pub fn name_server(text: &str) -> Result<IpAddr, String> {
    match text.trim().parse::<IpAddr>() {
        Ok(ip) if !ip.is_unspecified() && !ip.is_multicast() => Ok(ip),
        _ => refuse(text, "the IP address of a name server"),
    }
}

pub fn domain(text: &str) -> Result<String, String> {
    let domain = text.trim().trim_end_matches('.').to_ascii_lowercase();
    if domain.len() <= 253 && domain.split('.').all(is_dns_label) {
        return Ok(domain);
    }
    refuse(text, "a domain such as example.com")
}

pub fn destination(text: &str) -> Result<IpNet, String> {
    let range = text.trim().parse::<IpAddr>().map(IpNet::from).or_else(|_| values::cidr(text));
    if text.trim() == "default" || range.as_ref().is_ok_and(|range| range.prefix_len() == 0) {
        return Err("write a default route under `gateways`".to_owned());
    }
    match range? {
        range if range == range.trunc() => Ok(range),
        range => refuse(text, &format!("the start of a range; did you mean {}?", range.trunc())),
    }
}
