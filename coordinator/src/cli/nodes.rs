//! `node approve`, `reject`, `release`, `retry`, `remove` and `replace`.

use std::time::Duration;

use anyhow::{Result, bail};
use muster_common::wire::{ApprovalCode, AwsInstanceId, NodeState, RefusalCode};
use reqwest::Method;

use super::client::{Client, is_refusal};
use super::output;
use super::wait::Timeout;
use crate::fleet::{ClusterStatus, NodeStatus};
use crate::store::{Event, EventKind};

const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct NodeArgument {
    /// The node's name, or CLUSTER/NAME where several clusters have it
    pub node: String,
}

impl NodeArgument {
    /// The cluster, if it was given, and the name.
    pub fn parts(&self) -> (Option<&str>, &str) {
        self.node.split_once('/').map_or((None, &*self.node), |(cluster, name)| (Some(cluster), name))
    }

    pub async fn find(&self, client: &Client) -> Result<NodeStatus> {
        let (cluster, name) = self.parts();
        client.get(&["nodes", name], cluster).await
    }

    async fn tell(&self, client: &Client, what: &str) -> Result<NodeStatus> {
        let node = self.find(client).await?;
        client.tell(Method::POST, &["nodes", node.name.as_str(), what], Some(node.cluster.as_str())).await?;
        Ok(node)
    }
}

#[derive(clap::Args)]
pub struct Newcomer {
    #[command(flatten)]
    node: NodeArgument,
    /// The code on the machine's console. Nothing is done if the newcomer has another
    #[arg(long)]
    code: Option<ApprovalCode>,
}

impl Newcomer {
    async fn approve(&self, client: &Client) -> Result<NodeStatus> {
        let Some(code) = &self.code else { return self.node.tell(client, "approval").await };
        let (cluster, name) = self.node.parts();
        let request = client.request(Method::POST, &["nodes", name, "approval", code.as_str()])?;
        client.fetch(request.query(&[("cluster", cluster)])).await
    }

    async fn reject(&self, client: &Client) -> Result<()> {
        let (cluster, name) = self.node.parts();
        let query = [("cluster", cluster), ("code", self.code.as_ref().map(ApprovalCode::as_str))];
        client.send(client.request(Method::POST, &["nodes", name, "rejection"])?.query(&query)).await?;
        output::line(format!("node {name} rejected"))
    }
}

#[derive(clap::Args)]
pub struct Removal {
    #[command(flatten)]
    node: NodeArgument,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Delete the pods that disruption budgets protect, and go on when the drain's time is up
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    timeout: Timeout,
}

#[derive(clap::Subcommand)]
pub enum NodeCommand {
    /// Let in a newcomer that waits for approval, or with --code one that was rejected
    Approve(Newcomer),
    /// Turn a newcomer away. It stays out until it is reset, or approved with its code
    Reject(Newcomer),
    /// Let an EC2 instance whose node was removed enroll once more
    Release {
        /// Its id, such as i-0123456789abcdef0
        instance: AwsInstanceId,
    },
    /// Let a controller that did not finish joining try again, or a Talos machine fetch its config once more
    Retry(NodeArgument),
    /// Drain a node, alive or dead, take it out of the cluster, revoke its key and free its seat
    Remove(Removal),
    /// Remove a node, and say how to boot its successor
    Replace(Removal),
}

impl NodeCommand {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Approve(newcomer) => {
                output::line(format!("node {} approved", newcomer.approve(&client).await?.name))
            }
            Self::Reject(newcomer) => newcomer.reject(&client).await,
            Self::Release { instance } => {
                client.tell(Method::DELETE, &["aws-instances", instance.as_str()], None).await?;
                output::line(format!("instance {instance} may enroll again"))
            }
            Self::Retry(node) => {
                output::line(format!("node {} may try again", node.tell(&client, "retry").await?.name))
            }
            Self::Remove(removal) => removal.run(&client).await.map(drop),
            Self::Replace(removal) => {
                let NodeStatus { cluster, pool, name, talos, .. } = removal.run(&client).await?;
                let option =
                    if talos.is_some() { "--format talos".to_owned() } else { format!("--name {name}") };
                eprintln!(
                    "A newcomer that waits can take the seat. Or boot one: muster user-data {cluster}/{pool} {option}"
                );
                Ok(())
            }
        }
    }
}

impl Removal {
    async fn run(self, client: &Client) -> Result<NodeStatus> {
        let node = self.node.find(client).await?;
        let founder = if node.role.is_controller() && !node.joined {
            " Make sure that it is off: another may found the cluster in its place."
        } else {
            ""
        };
        output::confirm(&format!("Remove {} from {} for good?{founder}", node.name, node.cluster), self.yes)?;
        let request = client.request(Method::DELETE, &["nodes", node.name.as_str()])?;
        let query = [("cluster", node.cluster.to_string()), ("force", self.force.to_string())];
        client.send(request.query(&query)).await?;
        if node.joined {
            let mut said = String::new();
            if tokio::time::timeout(self.timeout.timeout, follow(client, &node, &mut said))
                .await
                .ok()
                .transpose()?
                .is_none()
            {
                bail!("{} is not gone yet, and its removal goes on: {said}", node.name);
            }
        }
        output::line(format!("node {} removed", node.name)).map(|()| node)
    }
}

/// Ends when the node's Node and etcd member are gone, or no controller is there to delete them.
async fn follow(client: &Client, node: &NodeStatus, said: &mut String) -> Result<()> {
    let (name, cluster) = (node.name.as_str(), node.cluster.as_str());
    let is_gone = |error: &anyhow::Error| is_refusal(error, RefusalCode::NotFound);
    loop {
        let news = match client.get::<NodeStatus>(&["nodes", name], Some(cluster)).await {
            Ok(now) if now.id == node.id && now.state == NodeState::Removing => now.reason,
            Ok(now) if now.id == node.id => {
                let events: Vec<Event> = client.get(&["events"], Some(cluster)).await?;
                let last = events.iter().rfind(|event| {
                    event.node.as_ref() == Some(&node.name)
                        && matches!(
                            event.kind,
                            EventKind::RemovalBegun | EventKind::RemovalFailed | EventKind::NodeRemoved
                        )
                });
                match last {
                    Some(event) if event.kind == EventKind::NodeRemoved => continue,
                    Some(event) if event.kind == EventKind::RemovalFailed => {
                        bail!("{name} stays: {}", event.message)
                    }
                    _ => bail!("{name} stays; `muster get events` says why"),
                }
            }
            Err(error) if !is_gone(&error) => return Err(error),
            _ => match client.get::<ClusterStatus>(&["clusters", cluster], None).await? {
                status if status.clearing.contains(&node.name) => "it is being cleared away".to_owned(),
                _ => return Ok(()),
            },
        };
        if news != *said {
            eprintln!("{name}: {news}");
            *said = news;
        }
        tokio::time::sleep(POLL).await;
    }
}
