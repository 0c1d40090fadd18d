//! The loop that does the coordinator's tasks in the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use muster_common::ids::TaskId;
use muster_common::wire::{Assignment, Task, TaskOutcome, Work};

use super::api::Api;
use super::drain::{self, Drain};
use super::{Subject, forget, labels};
use crate::agent::Agent;
use crate::backoff::{Backoff, EAGER, PATIENT};
use crate::halt::with_last_line;
use crate::link::Link;

/// How often to look for a Node that has yet to register, or for pods that have yet to end.
const SHORTLY: Duration = Duration::from_millis(500);

pub async fn perform_tasks(agent: &Agent, link: &Link) {
    let mut inbox = agent.inbox.subscribe();
    let mut outcomes: BTreeMap<TaskId, TaskOutcome> = BTreeMap::new();
    let mut drains: BTreeMap<TaskId, Drain> = BTreeMap::new();
    let mut backoff = Backoff::default();
    loop {
        let latest = inbox.borrow_and_update().clone();
        let mut pause = Duration::MAX;
        // Never from disk: the name or address in an old task may be another node's by now.
        if let Some(delivery) = agent.orders(&latest) {
            let assignment = &delivery.assignment;
            let subject = &Subject::of(agent, assignment);
            let is_wanted = |id: &TaskId| assignment.tasks.iter().any(|task| task.id == *id);
            outcomes.retain(|id, _| is_wanted(id));
            drains.retain(|id, _| is_wanted(id));
            let api = Api::new(&agent.root, subject);
            let mut performer = Performer { agent, link, assignment, subject, api, drains: &mut drains };
            for task in &assignment.tasks {
                if inbox.has_changed().unwrap_or(false) {
                    break;
                }
                if outcomes.get(&task.id) == Some(&TaskOutcome::Done) {
                    continue;
                }
                let outcome = Box::pin(performer.perform(task)).await;
                let outcome =
                    outcome.unwrap_or_else(|error| Some(TaskOutcome::Failed(with_last_line(&error))));
                pause = pause.min(match (&outcome, &task.work) {
                    (Some(TaskOutcome::Done), _) => Duration::MAX,
                    (None, _) => SHORTLY,
                    (_, Work::Drain { .. }) => backoff.next(EAGER).max(SHORTLY),
                    (_, Work::Forget { .. } | Work::Uncordon { .. } | Work::Sweep { .. }) => {
                        backoff.next(EAGER)
                    }
                    _ => backoff.next(PATIENT),
                });
                outcomes.remove(&task.id);
                outcomes.extend(outcome.map(|outcome| (task.id.clone(), outcome)));
            }
            agent.board.post(|posts| posts.tasks.clone_from(&outcomes));
        }
        if tokio::time::timeout(pause, inbox.changed()).await.is_ok() {
            backoff.reset();
        }
    }
}

struct Performer<'a> {
    agent: &'a Agent,
    link: &'a Link,
    assignment: &'a Assignment,
    subject: &'a Subject,
    api: Api<'a>,
    drains: &'a mut BTreeMap<TaskId, Drain>,
}

impl Performer<'_> {
    /// Returns `None` while the task waits for its Node.
    async fn perform(&mut self, task: &Task) -> Result<Option<TaskOutcome>> {
        let Self { agent, link, assignment, subject, api, drains } = self;
        match &task.work {
            Work::Label(labeling) => return labels::apply(api, labeling).await,
            Work::Forget { node, etcd_address } => {
                forget::forget(agent, subject, api, node, *etcd_address).await?
            }
            Work::Drain { node, force } => {
                drains.entry(task.id.clone()).or_default().advance(api, node, *force).await?
            }
            Work::Uncordon { node } => drain::uncordon(api, node).await?,
            Work::ConfirmDead { node } => ensure!(!drain::is_ready(api, node).await?, "its Node is Ready"),
            Work::Sweep { keep } => forget::sweep(subject, api, keep).await?,
            Work::Backup(backup) => crate::backup::take(agent, link, assignment, backup).await?,
            Work::Unknown => bail!("this agent is too old for the task"),
        }
        Ok(Some(TaskOutcome::Done))
    }
}
