//! The loop that enrolls, and then waits for each new assignment.

use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use muster_common::digest::Sha256;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Delivery, NodeState, Pending, Reason, RefusalCode, Step, StepState, route};
use tokio::time::Instant;

use super::Link;
use super::enroll::{enroll, renew, show_voucher};
use super::pulse::paced;
use super::session::{Session, explain_dates};
use super::trouble::Trouble;
use crate::agent::{Agent, Inbox};
use crate::backoff::{Backoff, EAGER, PATIENT};
use crate::halt::reason_of;
use crate::net::Request;
use crate::progress::Condition;
use crate::state;

/// Keeps a coordinator that answers at once with no news from being asked in a tight loop.
const SHORTEST_IDLE_POLL: Duration = Duration::from_millis(250);

/// Until then, a machine with a moved disk gives way to the one that the disk came from.
const SETTLES_AFTER: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 3600 });

/// A login prompt clears the screen, and a person may plug one in only later to read the approval code.
const REMIND_EVERY: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 60 });

/// An overload is no fault until it has lasted this long.
const OVERLOAD_IS_TOLD_AFTER: Duration = Duration::from_secs(60);

/// Ends once the node has been removed.
pub async fn receive(agent: &Agent, link: &Link) {
    let session = Session::new(link);
    let mut receiver =
        Receiver { agent, link, session, have: None, expired: false, reminded: None, overloaded: None };
    let (mut backoff, began) = (Backoff::default(), Instant::now());
    while !agent.record().removed {
        receiver.follow_proxy();
        match receiver.turn().await {
            Ok(()) => {
                backoff.reset();
                receiver.overloaded = None;
                // The next turn tries again.
                let _ = (began.elapsed() >= SETTLES_AFTER).then(|| link.settle_here(&agent.store));
            }
            Err(trouble) => {
                let cap = receiver.take_in(&trouble).await;
                tokio::time::sleep(trouble.pause(&mut backoff, cap)).await;
            }
        }
    }
}

struct Receiver<'a> {
    agent: &'a Agent,
    link: &'a Link,
    session: Session<'a>,
    /// Absent at first and after any trouble that was told of, so that the coordinator answers at once.
    have: Option<Sha256>,
    expired: bool,
    /// When the console was last told that this machine waits to be admitted.
    reminded: Option<Instant>,
    /// Since when the coordinator has been turning requests away for its load.
    overloaded: Option<Instant>,
}

impl Receiver<'_> {
    fn follow_proxy(&self) {
        let inbox = self.agent.inbox.borrow();
        if let Some(Pending::Ready(setup)) =
            inbox.delivery.as_ref().map(|delivery| &delivery.assignment.setup)
            && self.link.proxy.replace(setup.settings.proxy.clone()) != setup.settings.proxy
        {
            self.link.preferred.set(0);
        }
    }

    async fn turn(&mut self) -> Result<(), Trouble> {
        let Self { agent, link, .. } = *self;
        let Some(identity) = link.identity.borrow().clone() else {
            agent.board.mark(&Step::ENROLL, StepState::Running);
            return enroll(agent, link, &mut self.session).await;
        };
        agent.store.remove(state::TOKEN)?;
        agent.board.post(|posts| posts.name = posts.name.take().or(Some(identity.name)));
        agent.board.mark(&Step::ENROLL, StepState::Done);
        if self.expired || identity.renew_after <= Timestamp::now() {
            match renew(agent, link, &mut self.session).await {
                Ok(()) => self.expired = false,
                Err(trouble) if self.expired => return Err(trouble),
                // The certificate still serves, and the next turn tries again.
                Err(_) => {}
            }
        }
        if agent.inbox.borrow().disowned {
            // A coordinator that has taken the node back waits for its report.
            link.restored.notify_waiters();
        }
        let query = self.have.map(|tag| format!("?have={tag}")).unwrap_or_default();
        let request = link.pulse.as_heartbeat(agent, Request::get(format!("{}{query}", route::ASSIGNMENT)));
        let (had, asked) = (self.have, Instant::now());
        let response = self.session.send(&request).await?;
        let wait = link.pulse.take_answer_to_poll(asked, &response);
        if response.status != StatusCode::NO_CONTENT {
            self.accept(response.json()?)?;
        } else if had.is_none() {
            let reason = Reason::new("the coordinator was restored, and leaves this node as it is for now")
                .with_fix("see `muster get clusters`");
            agent.board.post(|posts| (posts.link, posts.wrong_clock) = (Some(reason), false));
        }
        if had.is_none() {
            link.restored.notify_waiters();
        }
        if let Some(wait) = wait {
            self.session.close();
            tokio::time::sleep(wait).await;
        }
        if self.have == had {
            tokio::time::sleep_until(asked + SHORTEST_IDLE_POLL).await;
        }
        Ok(())
    }

    fn accept(&mut self, delivery: Delivery) -> anyhow::Result<()> {
        let agent = self.agent;
        let (offered, tag) = (delivery.generation, delivery.tag);
        let Inbox { delivery: held, fresh, disowned } = agent.inbox.borrow().clone();
        let complaint =
            held.as_ref().map(|held| held.generation).filter(|held| *held > offered).map(|held| {
                Reason::new(format!(
                    "the coordinator offers generation {}.{}, but this node has {}.{} and keeps it",
                    offered.epoch, offered.number, held.epoch, held.number
                ))
                .with_fix("check whether the coordinator runs on an old copy of its database")
            });
        if let Some(complaint) = &complaint {
            agent.board.alert(complaint);
        } else if !fresh || disowned || held.as_deref() != Some(&delivery) {
            agent.store.save(state::ASSIGNMENT, &delivery).inspect_err(|error| {
                let failure = Condition::new(NodeState::Failed, state::STEP, reason_of(error));
                agent.board.post(|posts| posts.unstored = Some(failure));
            })?;
            agent.board.take_assignment(&delivery.assignment);
            agent.inbox.send_replace(Inbox {
                delivery: Some(Rc::new(delivery)),
                fresh: true,
                disowned: false,
            });
        }
        self.have = Some(tag);
        agent.board.post(|posts| (posts.link, posts.wrong_clock, posts.unstored) = (complaint, false, None));
        Ok(())
    }

    /// Acts on trouble and tells of it. Returns the longest pause that suits it.
    async fn take_in(&mut self, trouble: &Trouble) -> Duration {
        let agent = self.agent;
        if trouble.hint().is_some()
            && matches!(trouble.code(), Some(RefusalCode::Unavailable | RefusalCode::Other))
            && self.overloaded.get_or_insert_with(Instant::now).elapsed() < paced(OVERLOAD_IS_TOLD_AFTER)
        {
            return usual_cap(agent);
        }
        self.have = None;
        let wrong_clock = matches!(trouble, Trouble::Dates);
        let mut reason = if wrong_clock { explain_dates(self.link).await } else { trouble.reason() };
        let mut needs_operator =
            matches!(trouble.code(), Some(RefusalCode::TokenRefused | RefusalCode::UnknownNode));
        match trouble.code() {
            Some(RefusalCode::CertificateExpired) if !self.expired => {
                self.expired = true;
                return EAGER;
            }
            Some(code @ (RefusalCode::NodeRemoved | RefusalCode::IdentityInUse)) => {
                match agent.remember(|record| {
                    (record.removed, record.cloned) = (true, code == RefusalCode::IdentityInUse)
                }) {
                    Ok(()) => agent.inbox.send_modify(|_| {}),
                    Err(error) => reason = Trouble::Other(error).reason(),
                }
            }
            Some(RefusalCode::NotAdmittedYet) if self.link.identity.borrow().is_none() => match self.reminded
            {
                Some(at) if at.elapsed() < REMIND_EVERY => {}
                Some(_) => {
                    self.reminded = Some(Instant::now());
                    agent.board.remind(&reason);
                }
                None => self.reminded = Some(Instant::now()),
            },
            Some(RefusalCode::UnknownNode) => {
                agent.inbox.send_if_modified(|inbox| !std::mem::replace(&mut inbox.disowned, true));
                match show_voucher(agent, self.link, &mut self.session).await {
                    Ok(true) => return EAGER,
                    Err(awaited) if awaited.code() == Some(RefusalCode::NotAdmittedYet) => {
                        (reason, needs_operator) = (awaited.reason(), false);
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        agent.board.alert(&reason);
        agent.board.post(|posts| (posts.link, posts.wrong_clock) = (Some(reason), wrong_clock));
        if needs_operator { PATIENT } else { usual_cap(agent) }
    }
}

/// A node that is up can afford to spare a coordinator that is coming back.
pub fn usual_cap(agent: &Agent) -> Duration {
    const SETTLED: Duration = Duration::from_secs(10);
    let settled = agent.record().life.is_some_and(|life| life.joined && life.was_ready);
    if settled { SETTLED } else { EAGER }
}
