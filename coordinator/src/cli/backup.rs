//! `backup`.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::HumanBytes;
use reqwest::Method;

use super::client::{Client, Unreachable};
use super::output::{self, Output, or_dash};
use crate::backups::Description;
use crate::fleet::backups::{BackupList, BackupProgress};
use crate::units::age;

const POLL: Duration = Duration::from_millis(200);
/// How long the coordinator may be away, as for a restart.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Backup {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Take a backup, and wait until it is stored
    Create {
        /// The cluster's name
        cluster: String,
        #[command(flatten)]
        output: Output,
    },
    /// List the backups in the store, those of deleted clusters too
    List {
        /// Only those of this cluster
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Check that a backup is whole and can be decrypted
    Verify {
        /// Its id
        backup: String,
    },
    /// Delete a backup
    Delete {
        /// Its id
        backup: String,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        match self.command {
            Command::Create { cluster, output } => {
                let backup = create(&client, &cluster).await?;
                eprintln!("It leaves out {}.", backup.leaves_out());
                output.print(&backup, |backup| format!("backup {} of {cluster} is stored\n", backup.id))
            }
            Command::List { cluster, output } => {
                let list: BackupList = client.get(&["backups"], cluster.as_deref()).await?;
                list.unreadable.iter().for_each(|cause| eprintln!("warning: {cause}"));
                if list.backups.is_empty() {
                    eprintln!("There are none in {}.", list.store);
                }
                output.print(&list.backups, |backups| table(backups))
            }
            Command::Verify { backup } => {
                let request = client.request(Method::POST, &["backups", &backup, "verify"])?;
                let backup: Description = client.fetch(request).await?;
                eprintln!("It leaves out {}.", backup.leaves_out());
                output::line(format!("backup {} of {} is whole", backup.id, backup.cluster))
            }
            Command::Delete { backup, yes } => {
                output::confirm(&format!("Delete backup {backup} for good?"), yes)?;
                client.tell(Method::DELETE, &["backups", &backup], None).await?;
                output::line(format!("backup {backup} deleted"))
            }
        }
    }
}

/// The coordinator ends a backup that takes too long.
async fn create(client: &Client, cluster: &str) -> Result<Description> {
    let mut progress = client.fetch(client.request(Method::POST, &["clusters", cluster, "backups"])?).await?;
    let mut heard = Instant::now();
    loop {
        let id = match &progress {
            BackupProgress::Underway { id } => id,
            BackupProgress::Stored { backup } => return Ok(*backup.clone()),
            BackupProgress::Failed { cause } => bail!("the backup of {cluster} failed: {cause}"),
        };
        tokio::time::sleep(POLL).await;
        let answer = client.get(&["clusters", cluster, "backups", id.as_str()], None).await;
        match answer {
            Err(error) if error.is::<Unreachable>() && heard.elapsed() < LONGEST_SILENCE => {}
            answer => (progress, heard) = (answer?, Instant::now()),
        }
    }
}

fn table(backups: &[Description]) -> String {
    let head =
        ["ID", "CLUSTER", "TAKEN", "AGE", "OCCASION", "VERSION", "DATASTORE", "SIZE"].map(str::to_owned);
    output::table([head].into_iter().chain(backups.iter().map(|backup| {
        [
            backup.id.to_string(),
            backup.cluster.to_string(),
            backup.taken_at.to_string(),
            age(backup.taken_at),
            backup.occasion.to_string(),
            backup.version.to_string(),
            backup.datastore.to_string(),
            or_dash(backup.snapshot.map(|snapshot| HumanBytes(snapshot.size).to_string().replace(' ', ""))),
        ]
    })))
}
