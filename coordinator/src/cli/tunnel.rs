//! `tunnel`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Tunnel {}

impl Tunnel {
    pub async fn run(self) -> Result<()> {
        bail!("this does not work in this release")
    }
}
