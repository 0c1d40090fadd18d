//! `network`.

mod forms;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Distinct, HostScope, HostSection};
use crate::spec::problem::{Path, Problems};
use crate::spec::template::{Template, Values};
use crate::wire::{Host, Interface, InterfaceMatch, Reason, StaticRoute};

/// All of one interface's configuration: what the image or cloud-init set up for it no longer counts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InterfaceEntry {
    /// The interface's name, such as `eth0`. Give this or `mac`.
    pub interface: Option<Template>,
    /// The interface's MAC address, where its name is not known beforehand.
    pub mac: Option<Template>,
    /// Gets an IPv4 address by DHCP. Off by default, but it must be given unless `addresses` has an IPv4
    /// address.
    pub dhcp: Option<bool>,
    /// Asks for an IPv6 address by DHCPv6, even if no router says to. Off by default.
    pub dhcp6: bool,
    /// Takes IPv6 addresses and routes from router advertisements. On by default, unless `gateways` has an
    /// IPv6 address.
    #[serde(rename = "acceptRA")]
    pub accept_ra: Option<bool>,
    /// Static addresses with their prefix length, such as `10.0.0.5/24`. They may stand beside DHCP.
    pub addresses: Vec<Template>,
    /// Default gateways, at most one each for IPv4 and IPv6. One outside `addresses` is taken to be on the
    /// link.
    pub gateways: Vec<Template>,
    /// Addresses of name servers, beside any from DHCP.
    pub dns: Vec<Template>,
    /// Domains in which short names are looked up.
    pub search: Vec<Template>,
    /// Routes to other networks.
    pub routes: Vec<RouteEntry>,
    /// The largest packet, in bytes. By default, what DHCP says or the interface has.
    pub mtu: Option<u32>,
    /// The metric of its default routes; the lowest wins. By default they rank behind another interface
    /// that already has a default route.
    pub metric: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteEntry {
    /// A range such as `10.0.0.0/16`, or one address.
    pub to: Template,
    /// The router. Without it, the range is on the link itself.
    pub via: Option<Template>,
    /// Among routes to one range, the lowest wins. By default the network manager chooses.
    pub metric: Option<u32>,
}

pub(super) fn check(path: &Path, host: &HostSection, problems: &Problems<'_>) {
    let mut taken = Distinct::new(problems);
    let no_values = Values(&|_| Err(Reason::default()));
    for (index, entry) in host.network.iter().enumerate() {
        let path = path.key("network").index(index);
        entry.check_fields(&path, problems);
        if let Ok(matching) = entry.matching(no_values) {
            taken.claim(&path, Ok(matching.to_string()));
        }
        // With a name in any template, this has to wait until there is a node.
        if let Ok(interface) = entry.expand(no_values)
            && let Err((field, cause)) = entry.check_whole(&interface)
        {
            problems.error(&field.map_or(path.clone(), |field| path.key(field)), cause);
        }
    }
}

pub(super) fn resolve(scope: &HostScope<'_>, host: &mut Host) -> Result<(), Reason> {
    // By the expanded name, and first, so that an entry that is overridden needs none of its variables.
    let mut entries: Vec<(InterfaceMatch, &InterfaceEntry)> = Vec::new();
    for entry in scope.all(|host| &host.network) {
        let matching = entry.matching(scope.values)?;
        match entries.iter_mut().find(|(earlier, _)| *earlier == matching) {
            Some(earlier) => earlier.1 = entry,
            None => entries.push((matching, entry)),
        }
    }
    for (matching, entry) in entries {
        let interface = entry.expand(scope.values)?;
        entry.check_whole(&interface).map_err(|(_, cause)| {
            Reason::new(format!("{matching}: {cause}"))
                .with_fix("correct the variable or the spec, and apply it")
        })?;
        host.network.push(interface);
    }
    Ok(())
}

type Form<T> = fn(&str) -> Result<T, String>;

fn check_list<T>(path: &Path, list: &[Template], problems: &Problems<'_>, form: Form<T>) {
    for (index, item) in list.iter().enumerate() {
        item.check(&path.index(index), problems, form);
    }
}

/// Without repeats, which some managers refuse.
fn expand_list<T: PartialEq>(
    values: Values<'_>,
    name: &str,
    list: &[Template],
    form: Form<T>,
) -> Result<Vec<T>, Reason> {
    let mut items = Vec::new();
    for template in list {
        let item = values.field(name, template, form)?;
        if !items.contains(&item) {
            items.push(item);
        }
    }
    Ok(items)
}

impl InterfaceEntry {
    fn check_fields(&self, path: &Path, problems: &Problems<'_>) {
        match (&self.interface, &self.mac) {
            (Some(name), None) => name.check(&path.key("interface"), problems, forms::name),
            (None, Some(mac)) => mac.check(&path.key("mac"), problems, forms::mac),
            _ => problems.error(path, "give either `interface` or `mac`"),
        }
        check_list(&path.key("addresses"), &self.addresses, problems, forms::address);
        check_list(&path.key("gateways"), &self.gateways, problems, forms::router);
        check_list(&path.key("dns"), &self.dns, problems, forms::name_server);
        check_list(&path.key("search"), &self.search, problems, forms::domain);
        for (index, route) in self.routes.iter().enumerate() {
            let path = path.key("routes").index(index);
            route.to.check(&path.key("to"), problems, forms::destination);
            route.via.iter().for_each(|via| via.check(&path.key("via"), problems, forms::router));
        }
        if self.mtu.is_some_and(|mtu| !(576..=65535).contains(&mtu)) {
            problems.error(&path.key("mtu"), "expected 576 to 65535 bytes");
        }
    }

    fn matching(&self, values: Values<'_>) -> Result<InterfaceMatch, Reason> {
        match (&self.interface, &self.mac) {
            (Some(name), None) => values.field("network", name, forms::name).map(InterfaceMatch::Name),
            (None, Some(mac)) => values.field("network", mac, forms::mac).map(InterfaceMatch::Mac),
            _ => Err(Reason::new("an entry of `network` needs either `interface` or `mac`")),
        }
    }

    fn expand(&self, values: Values<'_>) -> Result<Interface, Reason> {
        let matching = self.matching(values)?;
        let name = &matching.to_string();
        let gateways = expand_list(values, name, &self.gateways, forms::router)?;
        let mut routes = Vec::new();
        for route in &self.routes {
            routes.push(StaticRoute {
                to: values.field(name, &route.to, forms::destination)?,
                via: route.via.as_ref().map(|via| values.field(name, via, forms::router)).transpose()?,
                metric: route.metric,
            });
        }
        Ok(Interface {
            matching,
            dhcp: self.dhcp.unwrap_or(false),
            dhcp6: self.dhcp6,
            accept_ra: self.accept_ra.unwrap_or(!gateways.iter().any(|gateway| gateway.is_ipv6())),
            addresses: expand_list(values, name, &self.addresses, forms::address)?,
            gateways,
            dns: expand_list(values, name, &self.dns, forms::name_server)?,
            search: expand_list(values, name, &self.search, forms::domain)?,
            routes,
            mtu: self.mtu,
            metric: self.metric,
        })
    }

    /// The first field that does not fit the others, and why.
    fn check_whole(&self, interface: &Interface) -> Result<(), (Option<&'static str>, String)> {
        // An entry that was meant to add an MTU or an IPv6 address must not take IPv4 away by omission.
        if self.dhcp.is_none() && !interface.speaks(false) {
            let cause = "this would leave the interface without IPv4, since an entry replaces all of its \
                configuration; add `dhcp: true`, an IPv4 address or `dhcp: false`";
            return Err((None, cause.to_owned()));
        }
        let destinations = interface.routes.iter().map(|route| route.to.addr()).collect();
        for (field, ips) in
            [("gateways", &interface.gateways), ("dns", &interface.dns), ("routes", &destinations)]
        {
            if let Some(ip) = ips.iter().find(|ip| !interface.speaks(ip.is_ipv6())) {
                let family = if ip.is_ipv6() { "IPv6" } else { "IPv4" };
                return Err((Some(field), format!("{ip} needs an {family} address on the interface")));
            }
        }
        let of_ipv6 = interface.gateways.iter().filter(|gateway| gateway.is_ipv6()).count();
        if of_ipv6 > 1 || interface.gateways.len() - of_ipv6 > 1 {
            return Err((Some("gateways"), "give at most one gateway each for IPv4 and IPv6".to_owned()));
        }
        for StaticRoute { to, via, .. } in &interface.routes {
            if let Some(via) = via.filter(|via| via.is_ipv6() != to.addr().is_ipv6()) {
                return Err((Some("routes"), format!("{to} and {via} are of different address families")));
            }
        }
        let static_ipv6 = interface.addresses.iter().any(|address| address.addr().is_ipv6());
        if interface.mtu.is_some_and(|mtu| mtu < 1280) && (static_ipv6 || interface.dhcp6) {
            return Err((Some("mtu"), "IPv6 needs an MTU of at least 1280".to_owned()));
        }
        Ok(())
    }
}
