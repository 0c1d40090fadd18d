//! `diff`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Diff {}

impl Diff {
    pub async fn run(self) -> Result<()> {
        bail!("this command does not work yet")
    }
}
