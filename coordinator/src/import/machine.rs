//! One host of the input, and the settings that both distros have for its Node.

use std::net::IpAddr;

use muster_common::distro::Role;

use super::draft::Draft;
use super::input::Item;
use super::notes::Notes;

pub struct Machine {
    pub role: Role,
    /// What the input calls its Node.
    pub name: Option<Item>,
    /// How the input reaches it.
    pub address: Option<String>,
    /// What other machines may have too.
    pub layer: Draft,
    /// What is its alone, such as an address.
    pub own: Draft,
}

impl Machine {
    pub fn new(role: Role) -> Self {
        Self { role, name: None, address: None, layer: Draft::default(), own: Draft::default() }
    }

    /// From `key=value`, with commas between several.
    pub fn add_labels(&mut self, list: &Item) {
        for (part, text) in comma_separated(list) {
            let (key, value) = text.split_once('=').unwrap_or((&text, ""));
            self.layer.at("labels").set(key, Draft::text(value).from(&part));
        }
    }

    pub fn add_taints(&mut self, list: &Item) {
        comma_separated(list).iter().for_each(|(part, _)| self.layer.at("taints").add(Draft::carry(part)));
    }

    pub fn set_node_ip(&mut self, list: &Item, notes: &mut Notes) {
        *self.own.at("nodeIP.address") = one_family(list, notes);
    }

    /// Takes a kubelet argument that the spec has a field for, and says whether it was one.
    pub fn take_kubelet_argument(&mut self, item: &Item, argument: &str, notes: &mut Notes) -> bool {
        let (name, value) = argument.trim_start_matches('-').split_once('=').unwrap_or_default();
        let part = || item.part(name, value);
        match name {
            "node-ip" => self.set_node_ip(&part(), notes),
            "node-labels" => self.add_labels(&part()),
            "register-with-taints" => self.add_taints(&part()),
            "hostname-override" => self.name = Some(part()),
            _ => return false,
        }
        true
    }
}

pub fn comma_separated(list: &Item) -> Vec<(Item, String)> {
    let mut parts = Vec::new();
    for item in list.items() {
        let texts = item.text().unwrap_or_default().split(',').map(str::trim).filter(|text| !text.is_empty());
        parts.extend(texts.map(|text| (item.part("", text), text.to_owned())));
    }
    parts
}

/// The IPv4 one of a pair of addresses or ranges, or the only one.
pub fn one_family(list: &Item, notes: &mut Notes) -> Draft {
    let mut parts = comma_separated(list);
    let is_ipv6 = |text: &str| matches!(text.split('/').next().map(str::parse), Some(Ok(IpAddr::V6(_))));
    parts.sort_by_key(|(_, text)| is_ipv6(text));
    for (part, _) in parts.iter().skip(1) {
        notes.leave_out(part, "only one is kept, IPv4 if there is one: muster has no dual stack");
    }
    parts.first().map(|(part, _)| Draft::carry(part)).unwrap_or_default()
}
