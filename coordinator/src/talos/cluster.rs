//! All that is stored of a Talos cluster, and the rules that need no I/O.

use std::collections::BTreeSet;

use muster_common::endpoint::Endpoint;
use muster_common::ids::{ClusterId, ClusterName, NodeId, NodeName, PoolName, TokenId};
use muster_common::secret::Secret;
use muster_common::spec::talos::{TalosBlueprint, TalosSpec};
use muster_common::timestamp::Timestamp;
use serde::{Deserialize, Serialize};

use super::Hardware;
use super::asking::Asking;
use crate::fleet::diff::{Authorship, Seen};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TalosCluster {
    pub id: ClusterId,
    pub blueprint: TalosBlueprint,
    pub(super) created_at: Timestamp,
    pub(super) authorship: Authorship,
    /// The coordinator's, when this record was last known to be current. A restore leaves it behind.
    pub(super) epoch: u64,
    pub(super) tokens: Vec<PoolToken>,
    /// Pools whose config was printed as user-data, which any number of machines may have got.
    pub(super) rendered: BTreeSet<PoolName>,
    /// Pools of controllers that have been full. A pod there may have read the URL, and be waiting for a seat.
    #[serde(default)]
    pub(super) filled: BTreeSet<PoolName>,
    /// In the order in which they became known.
    pub(super) machines: Vec<Machine>,
    /// The first controller's address, which stands in for `endpoint`.
    pub(super) first_address: Option<Endpoint>,
    /// The one machine that is named for `talosctl bootstrap`.
    pub(super) founder: Option<(NodeId, NodeName)>,
    /// Was named before, and may have been bootstrapped unseen.
    pub(super) former_founder: Option<NodeName>,
    /// Its API has answered with the cluster's own certificate. Never unset.
    pub(super) founded: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PoolToken {
    pub id: TokenId,
    pub pool: PoolName,
    /// Kept whole, so that the same URL can be printed again.
    pub text: Secret,
    pub created_at: Timestamp,
    pub uses: u32,
    pub revoked: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Machine {
    pub id: NodeId,
    pub name: NodeName,
    pub pool: PoolName,
    pub address: Endpoint,
    pub seat: Seat,
    pub known_since: Timestamp,
    /// Absent until it has called.
    pub hardware: Option<Hardware>,
    pub served_at: Option<Timestamp>,
    pub asking: Option<Asking>,
    /// Until then, it has an operator's leave to fetch its config once.
    pub leave_until: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Seat {
    /// By the pool's `addresses`.
    Listed,
    /// The only controller never calls, so it is taken to be at `endpoint`.
    AtEndpoint,
    /// By fetching the config.
    Taken,
    /// It has asked, and got nothing yet.
    Wanted,
}

impl Machine {
    pub fn is_seated(&self) -> bool {
        self.seat != Seat::Wanted
    }

    pub fn is_asking(&self, now: Timestamp) -> bool {
        self.asking.is_some_and(|run| run.goes_on(now))
    }

    pub fn has_leave(&self, now: Timestamp) -> bool {
        self.leave_until.is_some_and(|until| now <= until)
    }

    /// Any other is forgotten.
    pub fn is_expected(&self, now: Timestamp) -> bool {
        self.is_seated() || self.is_asking(now) || self.has_leave(now)
    }
}

impl TalosCluster {
    pub(super) fn new(blueprint: TalosBlueprint, authorship: Authorship, epoch: u64, now: Timestamp) -> Self {
        Self {
            id: ClusterId::random(),
            blueprint,
            created_at: now,
            authorship,
            epoch,
            tokens: Vec::new(),
            rendered: BTreeSet::new(),
            filled: BTreeSet::new(),
            machines: Vec::new(),
            first_address: None,
            founder: None,
            former_founder: None,
            founded: false,
        }
    }

    pub fn name(&self) -> &ClusterName {
        &self.spec().name
    }

    pub(super) fn spec(&self) -> &TalosSpec {
        &self.blueprint.spec
    }

    pub(crate) fn seen(&self) -> Seen {
        Seen { revision: self.authorship.revision, created_at: Some(self.created_at) }
    }

    /// What configs are pointed at. Absent while that is unknown, or is left to the configs themselves.
    pub(super) fn endpoint(&self) -> Option<&Endpoint> {
        self.spec().endpoint.as_ref().or(self.first_address.as_ref().filter(|_| self.spec().rewrite_endpoint))
    }

    pub(super) fn is_controller(&self, machine: &Machine) -> bool {
        self.spec().pools.get(&machine.pool).is_some_and(|pool| pool.role.is_controller())
    }

    pub(super) fn seated(&self, pool: &PoolName) -> u32 {
        self.machines.iter().filter(|machine| machine.is_seated() && machine.pool == *pool).count() as u32
    }

    pub(super) fn is_full(&self, pool: &PoolName) -> bool {
        self.spec().pools.get(pool).is_none_or(|entry| self.seated(pool) >= entry.seats())
    }

    /// One at a listed address has its seat already, and needs none.
    pub(super) fn needs_approval(&self, machine: &Machine, now: Timestamp) -> bool {
        !machine.is_seated() && self.filled.contains(&machine.pool) && !machine.has_leave(now)
    }

    pub(super) fn live_token(&self, pool: &PoolName) -> Option<&PoolToken> {
        self.tokens.iter().find(|token| token.pool == *pool && !token.revoked)
    }

    /// Whether the pool's machines get their config as user-data, and so will not call.
    pub(super) fn never_calls(&self, pool: &PoolName) -> bool {
        self.rendered.contains(pool) && self.live_token(pool).is_none()
    }

    pub(super) fn has_served(&self) -> bool {
        self.machines.iter().any(|machine| machine.served_at.is_some())
    }

    /// The tokens that would serve a config, for a person.
    pub fn live_tokens(&self) -> impl Iterator<Item = String> {
        let live = self.tokens.iter().filter(|token| !token.revoked);
        live.map(|token| format!("{} ({}/{})", token.id, self.name(), token.pool))
    }

    /// Why nothing is served and no bootstrap is named, while that is so.
    pub(super) fn hold(&self, epoch: u64) -> Option<String> {
        (self.epoch != epoch).then(|| {
            format!(
                "the coordinator was restored, and cannot know who has got a config since its backup; it serves none \
                 until `muster coordinator accept {}`",
                self.name()
            )
        })
    }

    /// Returns its index.
    pub(super) fn add_machine(
        &mut self,
        pool: &PoolName,
        address: Endpoint,
        seat: Seat,
        now: Timestamp,
    ) -> usize {
        let id = NodeId::random();
        let host =
            address.ip().map_or(address.host().to_owned(), |ip| format!("{pool}-{ip}").replace('.', "-"));
        let plain = NodeName::from_hostname(&host);
        let taken = self.machines.iter().any(|machine| machine.name == plain);
        self.machines.push(Machine {
            name: if taken { plain.with_suffix(&id) } else { plain },
            id,
            pool: pool.clone(),
            address,
            seat,
            known_since: now,
            hardware: None,
            served_at: None,
            asking: None,
            leave_until: None,
        });
        self.machines.len() - 1
    }

    /// Brings what follows from the spec and the machines up to date. Every change ends with it.
    pub(super) fn settle(&mut self, now: Timestamp) {
        self.seat_the_known(now);
        for (name, pool) in &self.blueprint.spec.pools {
            if pool.role.is_controller() && pool.seats() > 0 && self.is_full(name) {
                self.filled.insert(name.clone());
            }
        }
        let first = self.machines.iter().find(|machine| machine.is_seated() && self.is_controller(machine));
        let first = first.cloned();
        // Machines that have their config keep the endpoint in it.
        if self.first_address.is_none() || !(self.founded || self.has_served()) {
            self.first_address = first.as_ref().map(|machine| machine.address.clone());
        }
        let stays = |(id, _): &(NodeId, NodeName)| self.machines.iter().any(|machine| machine.id == *id);
        if !self.founder.as_ref().is_some_and(stays) {
            let gone = std::mem::replace(&mut self.founder, first.map(|machine| (machine.id, machine.name)));
            self.former_founder = gone.map(|(_, name)| name).or(self.former_founder.take());
        }
    }

    fn seat_the_known(&mut self, now: Timestamp) {
        let spec = self.spec().clone();
        let mut known: Vec<_> = (spec.pools.iter())
            .flat_map(|(name, pool)| {
                pool.addresses.iter().map(move |address| (name, address.clone(), Seat::Listed))
            })
            .collect();
        for (name, pool) in
            spec.pools.iter().filter(|(_, pool)| pool.role.is_controller() && pool.seats() > 0)
        {
            let alone = spec.controller_seats() == 1 && pool.addresses.is_empty() && !self.has_served();
            if let Some(mut address) = spec.endpoint.clone().filter(|_| alone && self.never_calls(name)) {
                address.port = None;
                known.push((name, address, Seat::AtEndpoint));
            }
        }
        self.machines.retain_mut(|machine| {
            let entry = known.iter().position(|(pool, address, _)| {
                machine.is_seated() && **pool == machine.pool && *address == machine.address
            });
            match entry {
                Some(entry) => machine.seat = known.remove(entry).2,
                None if machine.served_at.is_some() => machine.seat = Seat::Taken,
                None => return !machine.is_seated() && spec.pools.contains_key(&machine.pool),
            }
            true
        });
        for (pool, address, seat) in known {
            self.add_machine(pool, address, seat, now);
        }
    }
}
