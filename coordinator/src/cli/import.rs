//! `import`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use muster_common::spec::SpecText;
use muster_common::text::printable;

use super::output;
use crate::import::{Imported, import};

#[derive(clap::Args)]
pub struct Import {
    /// A k0sctl.yaml, a k3s config.yaml or a #cloud-config; - for standard input
    file: PathBuf,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let input = SpecText::read(&self.file)?;
        let imported = import(&input.bytes, &input.folder, &|name| std::env::var(name).ok())
            .with_context(|| format!("cannot import {}", input.name))?;
        output::text(&imported.spec)?;
        imported.notes.iter().for_each(|note| eprintln!("{}", note.describe(&input.name)));
        eprint!("{}", next_steps(&imported));
        Ok(())
    }
}

fn next_steps(imported: &Imported) -> String {
    let mut text = String::from(
        "\nThis spec makes a new cluster, with new CAs and no workloads. It does not take over one that runs:\n\
         use new machines, or move your data off the old ones and reset them first.\n",
    );
    if imported.has_relative_sources {
        text += "Its `source` paths start at the current folder, so save it here.\n";
    }
    text += "After `muster apply -f SPEC`, give each machine what its command prints, as user-data or to run as root:\n\n";
    for seat in &imported.seats {
        let address = seat.address.as_ref().map(|address| format!("  # {}", printable(address, 253)));
        let (cluster, address) = (&imported.cluster, address.unwrap_or_default());
        text += &format!("  muster user-data {cluster}/{} --name {}{address}\n", seat.pool, seat.name);
    }
    text
}
