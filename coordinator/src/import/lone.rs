//! The cluster around an input that describes only one machine.

use muster_common::distro::{Distro, Role};

use super::draft::Draft;
use super::machine::Machine;
use super::notes::Notes;

pub fn cluster(spec: &mut Draft, distro: Distro, mut machine: Machine, notes: &mut Notes) -> Vec<Machine> {
    spec.set("name", Draft::text("imported"));
    spec.set("distro", Draft::text(distro));
    if spec.find("version").is_none() {
        spec.set("version", Draft::text("stable"));
        notes.check_line(
            None,
            "",
            format!("it names no version, so the spec has {distro} `stable`; set `version`"),
        );
    }
    let role = machine.role;
    let grow = match role {
        Role::Single => "for more nodes, make that `controller+worker` and add a pool of workers",
        Role::Worker => "a cluster needs a controller too, so the pool `control` is added; set each `count`",
        _ => "set `count`, and add a pool of workers if you have any",
    };
    notes.check_line(None, "", format!("it is taken for one machine of role `{role}`; {grow}"));
    if role == Role::Worker {
        return vec![Machine::new(Role::ControllerWorker), machine];
    }
    for key in ["config", "host"] {
        spec.set(key, machine.layer.take(key));
    }
    vec![machine]
}
