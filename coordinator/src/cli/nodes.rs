//! `node approve`, `node remove` and `node replace`.

use anyhow::Result;
use reqwest::Method;

use super::client::Client;
use super::output;
use crate::fleet::NodeStatus;

#[derive(clap::Args)]
pub struct NodeArgument {
    /// The node's name, or CLUSTER/NAME where several clusters have it
    pub node: String,
}

impl NodeArgument {
    pub async fn find(&self, client: &Client) -> Result<NodeStatus> {
        let (cluster, name) =
            self.node.split_once('/').map_or((None, &*self.node), |(cluster, name)| (Some(cluster), name));
        client.get(&["nodes", name], cluster).await
    }
}

#[derive(clap::Args)]
pub struct Removal {
    #[command(flatten)]
    node: NodeArgument,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

#[derive(clap::Subcommand)]
pub enum NodeCommand {
    /// Let in a newcomer that waits for approval
    Approve(NodeArgument),
    /// Remove a node that never joined, or a controller on an external datastore, and free its seat
    Remove(Removal),
    /// Remove such a node, and say how to boot its successor
    Replace(Removal),
}

impl NodeCommand {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        match self {
            Self::Approve(node) => {
                let node = node.find(&client).await?;
                client
                    .tell(
                        Method::POST,
                        &["nodes", node.name.as_str(), "approval"],
                        Some(node.cluster.as_str()),
                    )
                    .await?;
                output::line(format!("node {} approved", node.name))
            }
            Self::Remove(removal) => removal.run(&client).await.map(drop),
            Self::Replace(removal) => {
                let NodeStatus { cluster, pool, name, .. } = removal.run(&client).await?;
                eprintln!(
                    "A newcomer that waits can take the seat. Or boot one: muster user-data {cluster}/{pool} --name {name}"
                );
                Ok(())
            }
        }
    }
}

impl Removal {
    async fn run(self, client: &Client) -> Result<NodeStatus> {
        let node = self.node.find(client).await?;
        let founder = if node.role.is_controller() {
            " Make sure that it is off: another may found the cluster in its place."
        } else {
            ""
        };
        output::confirm(&format!("Remove {} from {} for good?{founder}", node.name, node.cluster), self.yes)?;
        client.tell(Method::DELETE, &["nodes", node.name.as_str()], Some(node.cluster.as_str())).await?;
        output::line(format!("node {} removed", node.name)).map(|()| node)
    }
}
