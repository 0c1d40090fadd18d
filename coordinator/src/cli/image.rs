//! `bake`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Bake {}

impl Bake {
    pub async fn run(self) -> Result<()> {
        bail!("this does not work in this release")
    }
}
