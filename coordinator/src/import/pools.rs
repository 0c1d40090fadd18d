//! Sorts machines into pools, names them, and lifts what they share to the pool or the cluster.

use std::collections::BTreeSet;
use std::net::IpAddr;

use muster_common::distro::Role;
use muster_common::ids::NodeName;

use super::Seat;
use super::draft::{Draft, Shape};
use super::machine::Machine;
use super::notes::Notes;

const LAYER_ORDER: &str = "apiVersion kind name distro version endpoint cloudProvider role count nodeIP externalIP \
    labels taints flags config images host charts manifests rollout pools nodes";
const HOST_ORDER: &str = "hostname binDir packages volumes groups users files links environment run hooks";
/// Maps that the spec merges by key, so that a part of one can be lifted.
const MERGED_MAPS: &str = "labels host environment hooks apply upgrade backup reset";
/// Lists that are appended, and whose order matters.
const ORDERED_LISTS: &str = "run before after";

/// Fills in `pools` and `nodes`, and returns the machines' seats in the input's order.
pub fn arrange(spec: &mut Draft, mut machines: Vec<Machine>, notes: &mut Notes) -> Vec<Seat> {
    machines.iter_mut().for_each(|machine| machine.layer.tidy());
    let seats = seat(&machines, notes);
    let mut pools = Draft::default();
    for name in seats.iter().map(|seat| &seat.pool) {
        if pools.find(name).is_some() {
            continue;
        }
        let members = machines.iter_mut().zip(&seats).filter(|(_, seat)| seat.pool == *name);
        let (roles, layers): (Vec<_>, Vec<_>) =
            members.map(|(machine, _)| (machine.role, &mut machine.layer)).unzip();
        let mut pool = lift(layers);
        pool.set("role", Draft::text(roles[0]));
        pool.set("count", Draft::plain(roles.len()));
        pools.set(name, pool);
    }
    if pools.keys().len() > 1 {
        let mut shared = lift(pools.children_mut());
        // Only a pool has these.
        for key in ["role", "count"] {
            if let Some(value) = Some(shared.take(key)).filter(|value| !value.is_empty()) {
                pools.children_mut().into_iter().for_each(|pool| pool.set(key, value.clone()));
            }
        }
        merge(spec, shared);
    }
    pools.entries().sort_by_key(|(_, pool)| pool.text_at("role") == Some("worker"));
    pools.children_mut().into_iter().for_each(put_in_order);
    spec.set("pools", pools);
    for (mut machine, seat) in machines.into_iter().zip(&seats) {
        merge(&mut machine.layer, machine.own);
        put_in_order(&mut machine.layer);
        spec.at("nodes").set(seat.name.as_str(), machine.layer);
    }
    put_in_order(spec);
    seats
}

/// Workers that share labels and taints with one another, but not with all, get a pool of their own.
fn pool_names(machines: &[Machine]) -> Vec<String> {
    let purpose = |machine: &Machine| ["labels", "taints"].map(|key| machine.layer.find(key).cloned());
    let workers: Vec<_> =
        machines.iter().filter(|machine| machine.role == Role::Worker).map(purpose).collect();
    let mut purposes = Vec::new();
    for own in workers.iter().filter(|own| **own != [None, None]) {
        if workers.iter().filter(|other| *other == own).count() > 1 && !purposes.contains(&own) {
            purposes.push(own);
        }
    }
    if workers.iter().all(|own| purposes.contains(&own)) && !purposes.is_empty() {
        purposes.remove(0);
    }
    let has_bare_controllers = machines.iter().any(|machine| machine.role == Role::Controller);
    let name = |machine: &Machine| match machine.role {
        Role::Single => "single".to_owned(),
        Role::ControllerWorker if has_bare_controllers => "control-workers".to_owned(),
        Role::Controller | Role::ControllerWorker => "control".to_owned(),
        Role::Worker => (purposes.iter().position(|other| **other == purpose(machine)))
            .map_or("workers".to_owned(), |place| format!("workers-{}", place + 2)),
    };
    machines.iter().map(name).collect()
}

fn seat(machines: &[Machine], notes: &mut Notes) -> Vec<Seat> {
    let given = |machine: &Machine| machine.name.as_ref()?.text().map(NodeName::from_hostname);
    let reserved: BTreeSet<_> = machines.iter().filter_map(given).collect();
    let mut seats: Vec<Seat> = Vec::new();
    for (machine, pool) in machines.iter().zip(pool_names(machines)) {
        let host =
            machine.address.as_deref().filter(|host| host.parse::<IpAddr>().is_err() && !host.contains('$'));
        let short = host.and_then(|host| host.split('.').next());
        let stem = if machine.role.is_controller() { "control" } else { "worker" };
        let numbered = (1..).map(|number| NodeName::from_hostname(&format!("{stem}-{number}")));
        let made_up = short.into_iter().chain(host).map(NodeName::from_hostname).chain(numbered);
        let mut names = given(machine).into_iter().chain(made_up.filter(|name| !reserved.contains(name)));
        let name =
            names.find(|name| seats.iter().all(|seat| seat.name != *name)).expect("numbers never run out");
        if let Some(item) = machine.name.as_ref().filter(|item| item.text().is_some()) {
            item.account();
            if !item.says(name.as_str()) {
                notes.changed(item, format!("the node is named {name}, to be valid and unique"));
            }
        }
        seats.push(Seat { pool, name, address: machine.address.clone() });
    }
    seats
}

/// Takes out of every layer what all of them have, and returns it.
fn lift(mut layers: Vec<&mut Draft>) -> Draft {
    let mut shared = Draft::default();
    for key in layers[0].keys() {
        let is_in = |names: &str| names.split(' ').any(|name| name == key);
        let mut values: Vec<_> = layers.iter_mut().map(|layer| layer.key(&key)).collect();
        if values.iter().all(|value| **value == *values[0]) {
            values.into_iter().for_each(|value| shared.set(&key, std::mem::take(value)));
        } else if matches!(values[0].shape, Shape::List(_)) {
            shared.set(&key, lift_items(&mut values, is_in(ORDERED_LISTS)));
        } else if is_in(MERGED_MAPS) && values.iter().all(|value| value.scalar().is_none()) {
            shared.set(&key, lift(values));
        }
    }
    layers.into_iter().for_each(Draft::tidy);
    shared.tidy();
    shared
}

fn lift_items(lists: &mut [&mut Draft], ordered: bool) -> Draft {
    let mut shared = Draft::default();
    for mut item in lists[0].items().clone() {
        let place = |list: &mut &mut Draft| {
            list.items().iter().position(|other| *other == item).filter(|place| !ordered || *place == 0)
        };
        let Some(places) = lists.iter_mut().map(place).collect::<Option<Vec<_>>>() else { continue };
        lists.iter_mut().zip(places).for_each(|(list, place)| item.absorb(list.items().remove(place)));
        shared.push(item);
    }
    shared
}

fn merge(into: &mut Draft, mut more: Draft) {
    more.tidy();
    for (key, mut value) in std::mem::take(more.entries()) {
        match (into.key(&key), &mut value.shape) {
            (there, _) if there.is_empty() => *there = value,
            (there, Shape::List(items)) => there.items().append(items),
            // Its fields exclude one another.
            (there, Shape::Map(_)) if key != "nodeIP" => merge(there, value),
            (there, _) => *there = value,
        }
    }
}

fn put_in_order(layer: &mut Draft) {
    let sort = |map: &mut Draft, order: &str| {
        map.entries().sort_by_key(|(key, _)| order.split_whitespace().position(|name| name == key))
    };
    sort(layer.at("host"), HOST_ORDER);
    sort(layer, LAYER_ORDER);
}
