//! Handing a machine its config: once, and only with a seat.
//!
//! The URL is on the kernel's command line, which every pod can read along with the machine's UUID and MAC. So a
//! second request looks the same from a pod as from a machine that lost its reply, and an operator decides.

use std::net::IpAddr;

use muster_common::endpoint::Endpoint;
use muster_common::ids::PoolName;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::token::EnrollmentToken;

use super::asking::Asking;
use super::cluster::{Machine, PoolToken, Seat};
use super::edit::Edit;
use super::{Hardware, TalosCluster};
use crate::error::{Error, Result};
use crate::fleet::Coordinator;
use crate::store::{Event, EventKind};

const MOST_WAITING: usize = 20;

/// Why a request got no config. Talos tries again for three hours after any status but 200 and 204.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Withheld {
    UnknownToken,
    Revoked,
    Nameless,
    Held,
    AlreadyServed,
    NoSeat,
    Unapproved,
    NoEndpoint,
}

impl Withheld {
    /// Talos shows the first 32 bytes of the answer on its console.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnknownToken => "muster: unknown token",
            Self::Revoked => "muster: this URL is revoked",
            Self::Nameless => "muster: no usable uuid or mac",
            Self::Held => "muster: held after a restore",
            Self::AlreadyServed => "muster: served once already",
            Self::NoSeat => "muster: the pool is full",
            Self::Unapproved => "muster: it needs approval",
            Self::NoEndpoint => "muster: no controller yet",
        }
    }
}

impl TalosCluster {
    fn token_like(&self, presented: &EnrollmentToken) -> Option<&PoolToken> {
        self.tokens.iter().find(|token| {
            let own = token.text.expose().parse::<EnrollmentToken>();
            token.id == presented.id && own.is_ok_and(|own| own.digest() == presented.digest())
        })
    }

    /// What keeps a machine from its config, if it has had none.
    pub(super) fn obstacle(&self, machine: &Machine, now: Timestamp) -> Option<Withheld> {
        if !machine.is_seated() && self.is_full(&machine.pool) {
            Some(Withheld::NoSeat)
        } else if self.needs_approval(machine, now) {
            Some(Withheld::Unapproved)
        } else if self.spec().rewrite_endpoint && self.endpoint().is_none() && !self.is_controller(machine) {
            Some(Withheld::NoEndpoint)
        } else {
            None
        }
    }

    /// The pool's config as it is handed out. `None` while there is no endpoint to point it at.
    pub(super) fn render(&self, pool: &PoolName, own: Option<&Endpoint>) -> Result<Option<Secret>> {
        let config =
            self.blueprint.config(pool).ok_or_else(|| anyhow::anyhow!("pool {pool} has no config"))?;
        if !self.spec().rewrite_endpoint {
            return Ok(Some(config.text().clone()));
        }
        self.endpoint().map(|endpoint| config.rewritten(endpoint, own).map_err(Error::conflict)).transpose()
    }
}

impl Coordinator {
    pub async fn serve_talos_config(
        &self,
        cluster: &str,
        token: &EnrollmentToken,
        hardware: Option<Hardware>,
        from: IpAddr,
    ) -> Result<Result<Secret, Withheld>> {
        // Without the lock, so that a stranger cannot hold up writers.
        let found = self.talos_cluster(cluster).await?.filter(|cluster| cluster.token_like(token).is_some());
        let Some(cluster) = found else { return Ok(Err(Withheld::UnknownToken)) };
        let mut edit = self.edit_talos(&cluster.id).await?;
        let Some(stored) = edit.cluster.token_like(token).cloned() else {
            return Ok(Err(Withheld::UnknownToken));
        };
        let withheld = match hardware {
            _ if stored.revoked => Withheld::Revoked,
            _ if edit.cluster.hold(self.epoch()).is_some() => Withheld::Held,
            None => Withheld::Nameless,
            Some(hardware) => {
                let before = edit.cluster.machines.clone();
                let answer = edit.answer(&stored, hardware, from.into())?;
                if edit.cluster.machines != before {
                    edit.commit().await?;
                }
                return Ok(answer);
            }
        };
        drop(edit);
        if self.talos.is_news(&stored.id, withheld) {
            let cause = withheld.as_str().trim_start_matches("muster: ");
            let message = format!(
                "{from} asked for the config of pool {} with token {}: {cause}",
                stored.pool, stored.id
            );
            self.record(Event::new(EventKind::EnrollmentRefused, message).in_cluster(cluster.name())).await?;
        }
        Ok(Err(withheld))
    }
}

impl Edit<'_> {
    fn answer(
        &mut self,
        token: &PoolToken,
        hardware: Hardware,
        from: Endpoint,
    ) -> Result<Result<Secret, Withheld>> {
        let (now, pool, cluster) = (self.now, &token.pool, &mut self.cluster);
        let is_it =
            |machine: &Machine| machine.hardware.as_ref().is_some_and(|known| known.is_same(&hardware));
        let is_its_seat = |machine: &Machine| {
            machine.seat == Seat::Listed
                && machine.pool == *pool
                && machine.address == from
                && machine.hardware.is_none()
        };
        let has_own_seat = cluster.machines.iter().any(is_its_seat);
        cluster.machines.retain(|machine| {
            let moved = is_it(machine) && (has_own_seat || machine.pool != *pool || machine.address != from);
            machine.is_seated() || (machine.is_expected(now) && !moved)
        });
        let position = |chosen: &dyn Fn(&Machine) -> bool| cluster.machines.iter().position(chosen);
        let index = match position(&is_it).or_else(|| position(&is_its_seat)) {
            Some(index) => index,
            None => cluster.add_machine(pool, from.clone(), Seat::Wanted, now),
        };
        let machine = &cluster.machines[index];
        let may_retry = machine.pool == *pool && machine.has_leave(now);
        let withheld = if machine.served_at.is_some() && !may_retry {
            Some(Withheld::AlreadyServed)
        } else {
            cluster.obstacle(machine, now)
        };
        cluster.machines[index].hardware.get_or_insert(hardware.clone());
        let about = format!("{from} ({hardware})");
        match withheld {
            Some(withheld) => Ok(Err(self.note_refusal(index, withheld, &about))),
            None => self.serve(index, token, from, &about).map(Ok),
        }
    }

    fn serve(&mut self, index: usize, token: &PoolToken, from: Endpoint, about: &str) -> Result<Secret> {
        let machine = &mut self.cluster.machines[index];
        (machine.served_at, machine.asking, machine.leave_until) = (Some(self.now), None, None);
        // A listed machine stays where the spec says; another may have got a new lease.
        if machine.seat != Seat::Listed {
            (machine.seat, machine.address) = (Seat::Taken, from.clone());
        }
        let name = machine.name.clone();
        self.cluster.tokens.iter_mut().filter(|it| it.id == token.id).for_each(|token| token.uses += 1);
        self.cluster.settle(self.now);
        self.event(
            EventKind::ConfigServed,
            Some(&name),
            format!("{about} got the config of pool {}", token.pool),
        );
        self.cluster
            .render(&token.pool, Some(&from))?
            .ok_or_else(|| Error::unavailable("no endpoint is known yet"))
    }

    fn note_refusal(&mut self, index: usize, withheld: Withheld, about: &str) -> Withheld {
        let (now, machines) = (self.now, &mut self.cluster.machines);
        let waiting = machines.iter().filter(|machine| !machine.is_seated()).count();
        let machine = &mut machines[index];
        if waiting > MOST_WAITING && !machine.is_seated() && machine.asking.is_none() {
            machines.remove(index);
            return withheld;
        }
        let (name, is_news) = (machine.name.clone(), !machine.is_asking(now));
        machine.asking = Some(Asking::after_refusal(machine.asking, now));
        if is_news {
            let (kind, what) = match withheld {
                Withheld::AlreadyServed => {
                    (EventKind::EnrollmentRefused, "asked for its config again, and got none")
                }
                Withheld::NoSeat => (EventKind::EnrollmentWaiting, "waits for a seat"),
                Withheld::Unapproved => (EventKind::EnrollmentWaiting, "waits for approval"),
                _ => (EventKind::EnrollmentWaiting, "waits for the first controller's address"),
            };
            self.event(kind, Some(&name), format!("{about} {what}"));
        }
        withheld
    }
}
