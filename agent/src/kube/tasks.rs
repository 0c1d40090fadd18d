//! The loop that does the coordinator's tasks in the cluster.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::Method;
use muster_common::distro::Distro;
use muster_common::ids::{NodeName, TaskId};
use muster_common::wire::{Assignment, TaskOutcome, Work};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::Api;
use super::{Subject, node_path};
use crate::agent::Agent;
use crate::backoff::{Backoff, PATIENT};
use crate::link::Link;
use crate::net::Request;
use crate::system::{Command, CommandFailed};

/// How often to look for a Node that has yet to register.
const UNTIL_REGISTERED: Duration = Duration::from_millis(500);

pub async fn perform_tasks(agent: &Agent, link: &Link) {
    let mut inbox = agent.inbox.subscribe();
    let mut outcomes: BTreeMap<TaskId, TaskOutcome> = BTreeMap::new();
    let mut backoff = Backoff::default();
    loop {
        let latest = inbox.borrow_and_update().clone();
        let mut pause = Duration::MAX;
        // Never from disk: the name or address in an old task may be another node's by now.
        if let Some(delivery) =
            latest.delivery.filter(|_| latest.fresh && !latest.disowned && !agent.record().removed)
        {
            let (tasks, subject) = (&delivery.assignment.tasks, Subject::of(agent, &delivery.assignment));
            let mut api = Api::new(&agent.root, &subject);
            outcomes.retain(|id, _| tasks.iter().any(|task| task.id == *id));
            for task in tasks {
                if inbox.has_changed().unwrap_or(false) {
                    break;
                }
                if outcomes.get(&task.id) == Some(&TaskOutcome::Done) {
                    continue;
                }
                let outcome = perform(agent, link, &delivery.assignment, &subject, &mut api, &task.work)
                    .await
                    .unwrap_or_else(|error| Some(failure(&error)));
                pause = pause.min(match outcome {
                    Some(TaskOutcome::Done) => Duration::MAX,
                    Some(TaskOutcome::Failed(_)) => backoff.next(PATIENT),
                    None => UNTIL_REGISTERED,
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

fn failure(error: &anyhow::Error) -> TaskOutcome {
    let said = error.downcast_ref::<CommandFailed>().and_then(|failed| failed.log.last());
    TaskOutcome::Failed(said.map_or_else(|| format!("{error:#}"), |said| format!("{error:#}: {said}")))
}

/// Returns `None` while the task waits for its Node.
async fn perform(
    agent: &Agent,
    link: &Link,
    assignment: &Assignment,
    subject: &Subject,
    api: &mut Api<'_>,
    work: &Work,
) -> Result<Option<TaskOutcome>> {
    match work {
        Work::Label(labeling) => super::labels::apply(api, labeling).await,
        Work::Backup(task) => {
            crate::backup::take(agent, link, assignment, task).await.map(|()| Some(TaskOutcome::Done))
        }
        Work::Forget { node, etcd_address } => {
            ensure!(*node != subject.name, "a controller does not clear itself away");
            if let (Distro::K0s, Some(address)) = (subject.distro, etcd_address) {
                leave_etcd(agent, &subject.name, *address).await?;
            }
            // On k3s, deleting the Node also removes its etcd member.
            let companion = match subject.distro {
                Distro::K0s => format!("/apis/autopilot.k0sproject.io/v1beta2/controlnodes/{node}"),
                Distro::K3s => format!("/api/v1/namespaces/kube-system/secrets/{node}.node-password.k3s"),
            };
            for path in [node_path(node), companion] {
                api.call::<IgnoredAny>(Request::new(Method::DELETE, path)).await?;
            }
            Ok(Some(TaskOutcome::Done))
        }
        _ => bail!("this agent is too old for the task"),
    }
}

async fn leave_etcd(agent: &Agent, own_name: &NodeName, address: IpAddr) -> Result<()> {
    let k0s = agent.root.at(agent.record().installed.context("k0s is not installed")?.path);
    let listed = Command::new(&k0s).args(["etcd", "member-list"]).run().await?;
    let Some(member) = member_at(&listed, address)? else { return Ok(()) };
    ensure!(member != own_name.as_str(), "the etcd member at {address} is this controller itself");
    Command::new(&k0s).args(["etcd", "leave", "--peer-address", &address.to_string()]).run().await.map(drop)
}

fn member_at(listed: &str, address: IpAddr) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct List {
        members: BTreeMap<String, String>,
    }
    let list: List = serde_json::from_str(listed).context("cannot understand `k0s etcd member-list`")?;
    let is_there = |url: &str| {
        url.trim_start_matches("https://").parse().is_ok_and(|peer: SocketAddr| peer.ip() == address)
    };
    Ok(list.members.into_iter().find(|(_, url)| is_there(url)).map(|(name, _)| name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_member_by_its_whole_address() {
        let listed = r#"{"members":{"a":"https://10.0.0.12:2380","":"https://[fd00::1]:2380"}}"#;
        for (address, member) in [("10.0.0.12", Some("a")), ("10.0.0.1", None), ("fd00::1", Some(""))] {
            assert_eq!(member_at(listed, address.parse().unwrap()).unwrap().as_deref(), member);
        }
    }
}
