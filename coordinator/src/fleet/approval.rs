//! An operator's word on a newcomer. It is kept with the newcomer's key, so no other machine can inherit it.

use std::sync::Arc;
use std::time::Duration;

use muster_common::ids::NodeName;
use muster_common::wire::{ApprovalCode, AwsInstanceId, Reason};
use tokio::time::Instant;

use super::Coordinator;
use super::edit::Edit;
use super::policy::{MOST_LISTED, SUMMONS_LASTS};
use crate::error::{Error, Result};
use crate::store::{Admission, Event, EventKind, Node, Notice};

const POLL: Duration = Duration::from_millis(200);

/// Which newcomer an operator means.
struct Meant<'a> {
    name: &'a str,
    cluster: Option<&'a str>,
    code: Option<&'a ApprovalCode>,
}

impl Coordinator {
    /// With its code, also one that was rejected. Returns it as it is now.
    pub async fn approve(
        self: &Arc<Self>,
        name: &str,
        cluster: Option<&str>,
        code: Option<&ApprovalCode>,
        operator: &str,
    ) -> Result<Node> {
        let found = self.newcomer(&Meant { name, cluster, code }).await?;
        let mut edit = self.edit(&found.cluster).await?;
        let mut node = edit.reread(&found).await?;
        // A name can unlock an entry of `nodes`, and until now the machine chooses it anew with each request.
        if !goes_by(&node, found.name.as_str()) {
            return Err(Error::conflict(format!(
                "{name} has just taken the name {}; nothing was changed",
                node.name
            )));
        }
        match node.admission {
            Admission::Waiting { .. } if code.is_none() => edit.refuse_if_confusable(&node).await?,
            Admission::Waiting { .. } => {}
            Admission::Rejected if code.is_some() => {
                if edit.session.node_named(&node.cluster, &node.name).await?.is_some() {
                    node.name = node.name.with_suffix(&node.id);
                }
                self.presence.heard_from(&node.id);
            }
            _ => return Err(not_waiting(&node)),
        }
        let reason = Reason::new("it is approved, and has yet to ask again");
        node.admission = Admission::Waiting { reason, approved: true };
        edit.session.save_node(&node).await?;
        edit.event(
            EventKind::NodeApproved,
            Some(&node.name),
            format!("approved by {operator}: {}", marks(&node)),
        );
        edit.commit().await.map(|()| node)
    }

    pub async fn reject(
        self: &Arc<Self>,
        name: &str,
        cluster: Option<&str>,
        code: Option<&ApprovalCode>,
        operator: &str,
    ) -> Result<()> {
        let node = self.newcomer(&Meant { name, cluster, code }).await?;
        let mut edit = self.edit(&node.cluster).await?;
        let mut node = edit.reread(&node).await?;
        match node.admission {
            Admission::Waiting { .. } => node.admission = Admission::Rejected,
            Admission::Rejected => return Ok(()),
            _ => {
                return Err(Error::conflict(format!(
                    "{} is no newcomer; see `muster node remove`",
                    node.name
                )));
            }
        }
        edit.session.save_node(&node).await?;
        edit.event(
            EventKind::NodeRejected,
            Some(&node.name),
            format!("rejected by {operator}: {}", marks(&node)),
        );
        edit.commit().await
    }

    /// Lets an EC2 instance enroll once more.
    pub async fn release(&self, instance: &AwsInstanceId, operator: &str) -> Result<()> {
        let mut session = self.store().write().await?;
        let Some(node) = session.instance_enrolled_as(instance).await? else {
            return Err(Error::not_found(format!(
                "instance {instance} has not enrolled, or was released before"
            )));
        };
        if !session.release_instance(instance).await? {
            return Err(Error::conflict(format!(
                "instance {instance} is the node {node}; run `muster node remove {node}` first"
            )));
        }
        let message = format!("{operator} lets instance {instance}, which was {node}, enroll again");
        self.commit_with(session, &[Event::new(EventKind::NodeApproved, message)]).await
    }

    async fn newcomer(&self, meant: &Meant<'_>) -> Result<Node> {
        let Meant { name, cluster, code } = *meant;
        let Some(code) = code else { return self.node_named(name, cluster).await };
        let candidates = self.candidates(meant).await?;
        let may_be_unlisted = candidates.len() >= MOST_LISTED as usize;
        let found = match candidates.into_iter().find(|node| node.code() == *code) {
            None if may_be_unlisted => match self.summon(meant, code).await? {
                // Off the list it had no name but its host name.
                Some(node) if NodeName::from_hostname(&node.facts.hostname).as_str() == name => {
                    return Ok(node);
                }
                found => found,
            },
            found => found,
        };
        let cause = match found {
            Some(node) if goes_by(&node, name) => return Ok(node),
            Some(node) => format!("{code} is the code of {}, not of {name}", node.name),
            None => match self.node_named(name, cluster).await? {
                node if node.is_admitted() => return Err(not_waiting(&node)),
                _ => format!(
                    "{code} is not the code of {name}, so it is mistyped or {name} is another machine"
                ),
            },
        };
        Err(Error::conflict(format!("{cause}; nothing was changed")))
    }

    async fn candidates(&self, meant: &Meant<'_>) -> Result<Vec<Node>> {
        let within = self.id_of_cluster(meant.cluster).await?;
        let mut session = self.store().read().await?;
        let mut nodes = session.newcomers().await?;
        nodes.extend(session.rejected_as(meant.name).await?);
        nodes.retain(|node| within.as_ref().is_none_or(|id| node.cluster == *id));
        Ok(nodes)
    }

    /// Waits for the machine with this code to ask again, and so to be listed.
    async fn summon(&self, meant: &Meant<'_>, code: &ApprovalCode) -> Result<Option<Node>> {
        self.summonses.issue(code.clone());
        self.store().notify(vec![Notice::Summons(code.clone())]).await?;
        let end = Instant::now() + SUMMONS_LASTS;
        loop {
            tokio::time::sleep(POLL).await;
            let found = self.candidates(meant).await?.into_iter().find(|node| node.code() == *code);
            if found.is_some() || Instant::now() >= end {
                return Ok(found);
            }
        }
    }
}

impl Edit<'_> {
    /// Whoever asks first is listed under a name, and that may be a stranger with the token of any pool.
    async fn refuse_if_confusable(&mut self, node: &Node) -> Result<()> {
        let (name, others) = (&node.name, self.session.newcomers().await?);
        let is_namesake =
            |other: &&Node| other.cluster == node.cluster && other.name == name.with_suffix(&other.id);
        match others.iter().find(is_namesake) {
            Some(other) => Err(Error::conflict(format!(
                "{} also wants the name {name}; read the code off the machine's console, and add --code CODE; \
                 nothing was changed",
                other.name
            ))),
            None => Ok(()),
        }
    }
}

/// It drops its suffix when its namesake goes.
fn goes_by(node: &Node, name: &str) -> bool {
    [&node.name, &node.name.with_suffix(&node.id)].map(NodeName::as_str).contains(&name)
}

fn not_waiting(node: &Node) -> Error {
    Error::conflict(format!("{} is not waiting to be admitted", node.name))
}

/// What tells it from others of its name.
fn marks(node: &Node) -> String {
    let source = node.source.map(|source| format!(" at {source}")).unwrap_or_default();
    format!("the machine{source} with the code {}", node.code())
}
