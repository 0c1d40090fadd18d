//! `completions` and `man`: the command line's description of itself, for shells and for `man`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, output};

#[derive(clap::Args)]
#[command(after_help = "For this shell alone: source <(muster completions bash)")]
pub struct Completions {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // Not straight to stdout, where the generator panics if the reader has left.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "muster", &mut script);
        output::text(&String::from_utf8(script)?)
    }
}

#[derive(clap::Args)]
pub struct ManPages {
    /// Where to write them, such as /usr/local/share/man/man1
    dir: PathBuf,
}

impl ManPages {
    pub fn run(self) -> Result<()> {
        let mut muster = Cli::command().disable_help_subcommand(true);
        muster.build();
        let written = std::fs::create_dir_all(&self.dir).and_then(|()| write_pages(&muster, &self.dir));
        written.with_context(|| format!("cannot write to {}", self.dir.display()))
    }
}

fn write_pages(command: &Command, dir: &Path) -> std::io::Result<()> {
    Man::new(command.clone()).source(concat!("muster ", env!("CARGO_PKG_VERSION"))).generate_to(dir)?;
    command.get_subcommands().filter(|sub| !sub.is_hide_set()).try_for_each(|sub| write_pages(sub, dir))
}
