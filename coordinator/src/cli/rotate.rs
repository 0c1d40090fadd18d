//! `coordinator rotate`.

use std::path::PathBuf;

use anyhow::Result;

use super::output;
use crate::server::locate;
use crate::server::rotation::Rotation;
use crate::store::Database;

#[derive(clap::Args)]
pub struct Rotate {
    /// What to replace
    key: Key,
    /// The coordinator's folder, as for `muster serve`
    #[arg(long, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Its database, as for `muster serve` [default: SQLite in the data folder]
    #[arg(long, env = "MUSTER_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Key {
    /// What the database and the clusters' backups are encrypted under
    MasterKey,
    /// The CA that signs the coordinator's and the nodes' certificates, below the root that they pin
    Issuer,
}

impl Rotate {
    pub async fn run(self) -> Result<()> {
        let (data_dir, database) = locate(self.data_dir, self.database)?;
        let rotation = Rotation::begin(&data_dir, &database).await?;
        match self.key {
            Key::MasterKey => {
                let count = rotation.master_key().await?;
                eprintln!(
                    "The new key is the first line of master.key. The lines below it open earlier backups."
                );
                if matches!(database, Database::Postgres(_)) {
                    eprintln!("Copy that file to every other coordinator on this database.");
                }
                eprintln!(
                    "Next, run `muster serve`, and then `muster coordinator backup`: earlier ones lack this key."
                );
                output::line(format!("encrypted {count} records under a new master key"))
            }
            Key::Issuer => {
                rotation.issuer().await?;
                eprintln!(
                    "Next, run `muster serve`. Each node gets a certificate from it at its next renewal."
                );
                output::line("made a new issuing CA below the same root")
            }
        }
    }
}
