//! `coordinator`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct CoordinatorCommand {}

impl CoordinatorCommand {
    pub async fn run(self) -> Result<()> {
        bail!("this command does not work yet")
    }
}
