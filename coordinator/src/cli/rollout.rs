//! `rollout`.

use anyhow::{Result, bail};
use muster_common::ids::NodeName;

use super::client::Client;
use super::output::{self, Output};
use crate::fleet::ClusterStatus;
use crate::fleet::rollout::{Resumption, RolloutStatus};
use crate::units::age;

#[derive(clap::Args)]
pub struct Target {
    /// It may be left out where there is only one
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
pub enum RolloutCommand {
    /// Show which nodes are in their turn, and what the rest wait for
    Status(Target),
    /// Begin no further turn; those under way are finished
    Pause(Target),
    /// Go on, and try again what has failed
    Resume {
        #[command(flatten)]
        target: Target,
        /// Until the rollout ends, delete the pods that disruption budgets protect, and restart controllers that do
        /// not serve whatever the quorum
        #[arg(long)]
        force: bool,
        /// Go on without the backup that comes before the first restart
        #[arg(long)]
        skip_backup: bool,
    },
    /// Put back the spec from before the latest rollout, and take the nodes back to it
    Undo(Target),
}

impl RolloutCommand {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        let (target, verb, how) = match self {
            Self::Status(target) => (target, None, Resumption::default()),
            Self::Pause(target) => (target, Some("pause"), Resumption::default()),
            Self::Resume { target, force, skip_backup } => {
                (target, Some("resume"), Resumption { force, skip_backup })
            }
            Self::Undo(target) => (target, Some("undo"), Resumption::default()),
        };
        let cluster = match target.cluster {
            Some(cluster) => cluster,
            None => only_cluster(&client).await?,
        };
        let status: RolloutStatus = match verb {
            None => client.get(&["clusters", &cluster, "rollout"], None).await?,
            Some(verb) => client.post(&["clusters", &cluster, "rollout", verb], &how).await?,
        };
        if verb == Some("undo") {
            eprintln!(
                "The earlier spec is back. Change your file to match, or the next `muster apply` repeats the change."
            );
        }
        target.output.print(&status, describe)
    }
}

async fn only_cluster(client: &Client) -> Result<String> {
    let clusters: Vec<ClusterStatus> = client.get(&["clusters"], None).await?;
    match &clusters.iter().map(|cluster| cluster.name.as_str()).collect::<Vec<_>>()[..] {
        [] => bail!("there is no cluster yet; see `muster apply`"),
        [only] => Ok((*only).to_owned()),
        names => bail!("name the cluster: {}", names[..names.len().min(10)].join(", ")),
    }
}

fn describe(status: &RolloutStatus) -> String {
    let since = status.since.map(|since| format!(", begun {} ago", age(since))).unwrap_or_default();
    let behind = status.behind.iter().map(NodeName::as_str).collect::<Vec<_>>().join(", ");
    let fields = [
        ("Cluster", format!("{} ({})", status.cluster, status.version)),
        ("Rollout", format!("{}{since}", status.state.as_str())),
        ("Reason", status.reason.clone()),
        ("Fix", status.fix.clone().unwrap_or_default()),
        ("Nodes left", if status.left > 0 { status.left.to_string() } else { String::new() }),
        ("To catch up", behind),
    ];
    let turns =
        status.turns.iter().map(|turn| ("Turn", format!("{}, for {}", turn.describe(), age(turn.since))));
    let rows = fields.into_iter().chain(turns).filter(|(_, value)| !value.is_empty());
    output::table(rows.map(|(name, value)| [format!("{name}:"), value]))
}
