//! The loop that keeps asking the metadata service, so that nothing else has to wait for it.

use std::time::Duration;

use muster_common::wire::{AwsIdentity, Cloud, CloudFacts, Mark, Pending};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::memory::Memory;
use super::{ask, aws, detect};
use crate::agent::{Agent, Inbox};
use crate::backoff::{Backoff, PATIENT};
use crate::state::{self, Store};
use crate::system::Root;

const SECOND: Duration = Duration::from_millis(if cfg!(test) { 5 } else { 1000 });
/// The shortest and the longest pause while the node waits, perhaps for a floating IP.
const WHILE_AWAITED: (Duration, Duration) = (SECOND, SECOND.saturating_mul(5));
const ROUTINE: Duration = SECOND.saturating_mul(60);
/// Longer than Nova's servers cache an answer, each for itself.
const BEFORE_CONFIRMING: Duration = SECOND.saturating_mul(20);
/// How long enrolling waits for the first reading. A coordinator that needs more has the agent ask again.
const FIRST_READING: Duration = Duration::from_secs(3);

/// On disk, so that a restart while the service is down loses nothing.
#[derive(Serialize, Deserialize)]
struct Stored {
    instance: Mark,
    facts: CloudFacts,
}

#[derive(Default)]
struct Findings {
    facts: Option<CloudFacts>,
    has_tried: bool,
    has_answer: bool,
    aws: Option<AwsIdentity>,
}

pub struct Lookout {
    findings: watch::Sender<Findings>,
    pub(super) began: Instant,
}

impl Lookout {
    pub fn new(root: &Root, store: &Store) -> Self {
        let facts = detect(root).map(|cloud| {
            let stored = store.load::<Stored>(state::CLOUD).ok().flatten();
            let own = stored
                .filter(|stored| stored.instance == detect::instance(root) && stored.facts.name == cloud);
            own.map_or(CloudFacts::of(cloud), |stored| stored.facts)
        });
        let has_answer = facts.as_ref().is_some_and(|facts| facts.instance_id.is_some());
        Self {
            findings: watch::Sender::new(Findings { facts, has_answer, ..Findings::default() }),
            began: Instant::now(),
        }
    }

    /// `None` off any cloud.
    pub fn facts(&self) -> Option<CloudFacts> {
        self.findings.borrow().facts.clone()
    }

    pub(super) fn has_answer(&self) -> bool {
        self.findings.borrow().has_answer
    }
}

/// On any cloud, this first gives the facts a moment to arrive.
pub async fn aws_identity(agent: &Agent) -> Option<AwsIdentity> {
    let Lookout { findings, began } = &agent.cloud;
    let has_tried = |findings: &Findings| findings.has_tried || findings.facts.is_none();
    let _ = timeout_at(*began + FIRST_READING, findings.subscribe().wait_for(has_tried)).await;
    findings.borrow().aws.clone()
}

/// Ends at once off any cloud, and once the node has been removed.
pub async fn watch(agent: &Agent) {
    let Some(mut memory) = agent.cloud.facts().map(Memory::new) else { return };
    let (mut backoff, mut inbox) = (Backoff::default(), agent.inbox.subscribe());
    while !agent.record().removed {
        Box::pin(look(agent, &mut memory)).await;
        let is_awaited_now = is_awaited(&inbox.borrow());
        if memory.has_doubts() {
            sleep(BEFORE_CONFIRMING).await;
        } else if is_awaited_now {
            sleep(backoff.next(WHILE_AWAITED.1).max(WHILE_AWAITED.0)).await;
        } else if memory.known.trouble.is_some() {
            sleep(backoff.next(PATIENT).max(WHILE_AWAITED.0)).await;
        } else {
            backoff.reset();
            let _ = timeout(ROUTINE, inbox.wait_for(is_awaited)).await;
        }
    }
}

/// The node's name or a part of its setup may lack a fact.
fn is_awaited(inbox: &Inbox) -> bool {
    inbox.delivery.as_ref().is_none_or(|delivery| matches!(delivery.assignment.setup, Pending::Awaited(_)))
}

async fn look(agent: &Agent, memory: &mut Memory) {
    let (root, findings, before) = (&agent.root, &agent.cloud.findings, memory.known.clone());
    let mut read = ask(root, before.name, before.instance_id.is_none()).await;
    // An id that came with trouble may be the config drive's, and then no more is to be had.
    let is_answer = read.trouble.is_none() || (read.name == Cloud::OpenStack && read.instance_id.is_some());
    if read.name == Cloud::Aws && read.instance_id.is_some() && findings.borrow().aws.is_none() {
        match aws::identity(root).await {
            Ok(identity) => findings.send_modify(|findings| findings.aws = identity),
            Err(error) => _ = read.trouble.get_or_insert(format!("{error:#}")),
        }
    }
    memory.take(read);
    let known = &memory.known;
    if let Some(trouble) = known.trouble.as_ref().filter(|_| known.trouble != before.trouble) {
        agent.board.log(&format!("cannot read the metadata service of {}: {trouble}", known.name));
    }
    let stored =
        Stored { instance: detect::instance(root), facts: CloudFacts { trouble: None, ..known.clone() } };
    if let Err(error) = agent.store.save(state::CLOUD, &stored) {
        agent.board.log(&format!("cannot keep the cloud's facts: {error:#}"));
    }
    findings.send_modify(|findings| {
        (findings.facts, findings.has_tried) = (Some(known.clone()), true);
        findings.has_answer |= is_answer;
    });
    agent.post_facts();
}
