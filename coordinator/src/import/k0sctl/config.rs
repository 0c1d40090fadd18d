//! The ClusterConfig, whether it is embedded or a document of its own.

use std::net::IpAddr;

use ipnet::IpNet;
use muster_common::distro::Role;
use muster_common::endpoint::Endpoint;

use super::charts;
use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::machine::Machine;
use crate::import::notes::Notes;

/// Later documents win.
pub fn convert(documents: &[Item], machines: &[Machine], spec: &mut Draft, notes: &mut Notes) {
    for document in documents {
        document.usual("apiVersion", &["k0s.k0sproject.io/v1beta1"]);
        document.usual("kind", &["ClusterConfig", "Cluster"]);
        document.usual("metadata.name", &["k0s"]);
        let unused = "k0s makes no use of this; the cluster's name is `name`";
        notes.leave_out_keys(
            document,
            &[("metadata.name metadata.namespace metadata.creationTimestamp", unused)],
        );
    }
    let specs = documents.iter().filter_map(|document| document.get("spec"));
    let mut names = Vec::new();
    if let Some(config) = specs.reduce(|earlier, later| earlier.overlaid(&later)) {
        let mut elsewhere = charts::convert(&config, spec, notes);
        if let Some(address) = config.get("api.externalAddress") {
            spec.set("endpoint", Draft::carry(&address));
            elsewhere.push(address);
        }
        // It may be a cloud's public address, which no interface has.
        if let Some(address) = config.get("api.address") {
            notes.changed(
                &address,
                "this is now only among `api.sans`; a controller's own address is its `nodeIP`",
            );
            names.push(Draft::carry(&address));
            elsewhere.push(address);
        }
        let own_storage = if machines[0].role == Role::Single { "kine" } else { "etcd" };
        elsewhere
            .extend(config.get("storage.type").filter(|kind| kind.says(own_storage)).inspect(Item::account));
        spec.set("config", Draft::setting(&config, &elsewhere));
        check_ranges(&config, notes);
    }
    // k0sctl makes the API's certificate good for the addresses that it reaches the controllers at.
    let controllers = || machines.iter().filter(|machine| machine.role.is_controller());
    for machine in
        controllers().filter(|machine| machine.address.as_deref() != machine.own.text_at("nodeIP.address"))
    {
        let is_name = |host: &&String| host.parse::<IpAddr>().is_ok() || host.contains('.');
        let address = machine.address.iter().filter(is_name).filter(|host| host.parse::<Endpoint>().is_ok());
        names.extend(address.map(Draft::text));
    }
    for name in names {
        let sans = spec.at("config.api.sans");
        match sans.items().iter_mut().find(|other| other.scalar() == name.scalar()) {
            Some(same) => same.absorb(name),
            None => sans.push(name),
        }
    }
    let decided =
        spec.find("endpoint").or(spec.find("config.network.nodeLocalLoadBalancing.enabled")).is_some();
    if controllers().count() > 1 && !decided {
        let advice =
            "with several controllers and no `endpoint`, muster turns on `network.nodeLocalLoadBalancing`";
        notes.check_line(None, "", advice);
    }
}

fn check_ranges(config: &Item, notes: &mut Notes) {
    let range = |key: &str| config.text_at(key)?.parse::<IpNet>().ok();
    if let (Some(pods), Some(services), Some(item)) =
        (range("network.podCIDR"), range("network.serviceCIDR"), config.get("network.serviceCIDR"))
        && (pods.contains(&services) || services.contains(&pods))
    {
        notes.check(&item, "this overlaps `podCIDR`; give the new cluster two separate ranges");
    }
}
