//! `restore`.

use anyhow::Result;
use muster_common::ids::NodeName;
use muster_common::wire::DatastoreKind;
use reqwest::Method;

use super::client::Client;
use super::output;
use super::wait::{self, Timeout};
use crate::fleet::backups::{RestorePlan, RestoreRequest};
use crate::units::age;

#[derive(clap::Args)]
pub struct Restore {
    /// The cluster's name
    cluster: String,
    /// The backup's id [default: the cluster's latest]
    #[arg(long, value_name = "BACKUP")]
    from: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Wait until the cluster is ready
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    timeout: Timeout,
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (client, cluster) = (Client::connect()?, &self.cluster);
        // With no time limit, since the whole backup is read.
        let ask = async |backup, dry_run| -> Result<RestorePlan> {
            let request = client.request(Method::POST, &["clusters", cluster, "restore"])?;
            client.fetch(request.json(&RestoreRequest { backup, dry_run })).await
        };
        let mut plan = ask(self.from, !self.yes).await?;
        eprintln!("{}", consequences(&plan));
        if !self.yes {
            output::confirm(&format!("Restore {cluster} on {}?", client.url()), false)?;
            plan = ask(Some(plan.backup.id.to_string()), false).await?;
        }
        output::line(format!("cluster {cluster} is being restored from backup {}", plan.backup.id))?;
        if plan.creates_cluster {
            eprintln!("Boot machines with `muster user-data {cluster}/POOL`.");
        } else {
            for pool in &plan.controller_pools {
                eprintln!(
                    "For a new controller, boot a machine with `muster user-data {cluster}/{pool} --name NAME`; one \
                     with the pool's old user-data may need `muster node approve`."
                );
            }
        }
        if self.wait { wait::until_ready(&client, cluster, self.timeout).await } else { Ok(()) }
    }
}

fn consequences(plan: &RestorePlan) -> String {
    let backup = &plan.backup;
    let list = |names: &[NodeName]| names.iter().map(NodeName::as_str).collect::<Vec<_>>().join(", ");
    let mut lines = vec![format!(
        "Backup {} is whole. It was taken {} ago, at {}, and leaves out {}.",
        backup.id,
        age(backup.taken_at),
        backup.taken_at,
        backup.leaves_out()
    )];
    lines.push(match backup.datastore {
        DatastoreKind::External => {
            format!("The cluster will run {} on its datastore as that is now.", backup.version)
        }
        _ => format!("The cluster will run {}, and lose all that was written to it since.", backup.version),
    });
    if plan.creates_cluster {
        lines.push("It is created from the backup's spec.".to_owned());
    } else {
        lines.push("It keeps its present spec, but for `version`.".to_owned());
    }
    if !plan.dropped_addons.is_empty() {
        lines.push(format!(
            "These have left the spec since the backup, and are REMOVED AGAIN as soon as they are back: {}. To keep \
             them, first apply a spec that has them.",
            plan.dropped_addons.join(", ")
        ));
    }
    if !plan.live_controllers.is_empty() {
        let names = list(&plan.live_controllers);
        lines.push(format!(
            "These controllers stop and set their state aside: {names}. One that falls silent is waited for, \
             until you run `muster node remove NAME`."
        ));
    }
    if !plan.silent_controllers.is_empty() {
        lines.push(format!(
            "These controllers are silent, and are removed: {}.",
            list(&plan.silent_controllers)
        ));
    }
    lines.push(
        "Old controllers that are silent must be off: one that still runs keeps the old cluster alive beside the new."
            .to_owned(),
    );
    lines.join("\n")
}
