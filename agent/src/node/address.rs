//! Finding the address that the cluster knows this node by.

use muster_common::distro::Role;
use muster_common::wire::{NodeIp, Settings, Step, StepState};

use crate::agent::Agent;
use crate::distro::Layout;
use crate::halt::{Halt, SOON};
use crate::state::Life;
use crate::system::network::{Address, Network};

pub fn find(agent: &Agent, settings: &Settings) -> Result<Address, Halt> {
    let found = choose(agent, Network::read(&agent.root)?, &settings.node_ip);
    let recorded = agent.record().life.filter(|life| life.joined).and_then(|life| life.basis);
    let known_by = found.as_ref().ok().or(recorded.as_ref().map(|basis| &basis.address));
    post(agent, known_by, settings);
    found.inspect(|_| agent.board.mark(&Step::ADDRESS, StepState::Done))
}

pub fn post(agent: &Agent, address: Option<&Address>, settings: &Settings) {
    agent.board.post(|posts| {
        posts.standing.address = address.map(|address| address.ip);
        posts.standing.external_address = settings.external_ip;
    });
}

/// Addresses and routes come up in any order at boot, so `wanted` alone may mean another each time.
fn choose(agent: &Agent, network: Network, wanted: &NodeIp) -> Result<Address, Halt> {
    let missing =
        |cause| Halt::waiting(SOON, cause, "bring that network up, or correct `nodeIP` in the spec");
    if let Some(Life { distro, role, joined, basis: Some(basis), .. }) = agent.record().life {
        let (earlier, same_wish) = (basis.address.ip, basis.settings.node_ip == *wanted);
        if role.is_controller() && (joined || (same_wish && Layout::of(distro).has_etcd_data(&agent.root))) {
            return network.choose(&NodeIp::Address(earlier)).cloned().map_err(|_| {
                let cause = format!("the cluster knows this controller as {earlier}, which no interface has");
                Halt::waiting(SOON, cause, "give the machine that address back, or remove the node")
            });
        }
        if role == Role::Worker && joined && same_wish {
            return network.choose_again(wanted, earlier).map_err(missing);
        }
    }
    network.choose(wanted).cloned().map_err(missing)
}
