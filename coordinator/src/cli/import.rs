//! `import`.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Import {}

impl Import {
    pub fn run(self) -> Result<()> {
        bail!("this does not work in this release")
    }
}
