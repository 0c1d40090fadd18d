//! `restore`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Restore {}

impl Restore {
    pub async fn run(self) -> Result<()> {
        bail!("this command does not work yet")
    }
}
