//! The command line.

use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::span::Span;
use muster_common::spec::{absolute_path, is_var_name};
use muster_common::token::EnrollmentToken;
use tokio::signal::unix::{SignalKind, signal};

use crate::progress::Status;
use crate::system::Root;
use crate::{image, install, local, preflight, reset, update};

/// Turns this machine into a k3s or k0s node, as a muster coordinator assigns.
#[derive(Parser)]
#[command(name = "muster-agent", version)]
enum Cli {
    /// Install the agent as a service and start it.
    ///
    /// MUSTER_PROXY names an HTTP proxy to reach the coordinator through.
    Install {
        /// Where the coordinator is reached; repeat it for several addresses.
        #[arg(long = "url", value_name = "URL", required = true)]
        urls: Vec<CoordinatorUrl>,
        /// The fingerprint of the coordinator's CA.
        #[arg(long, value_name = "HEX")]
        ca_sha256: Sha256,
        /// The file that holds the enrollment token, or - for stdin.
        #[arg(long, value_name = "FILE")]
        token_file: PathBuf,
        /// The folder for the agent and the distro, from now on. By default, the first of /usr/local/bin,
        /// /opt/bin and /var/lib/muster/bin that is writable and allows execution.
        #[arg(long, value_name = "DIR", env = "MUSTER_BIN_DIR", value_parser = absolute_path)]
        bin_dir: Option<String>,
    },
    /// Run in the foreground, as the service does.
    Run {
        /// How long a new agent has to get through to the coordinator, before this one takes over again.
        #[arg(long, value_name = "DURATION", env = "MUSTER_PROBATION_LIMIT", default_value = "2m")]
        probation_limit: Span,
        /// How the installed agent starts a new one.
        #[arg(long, hide = true)]
        on_probation: bool,
    },
    /// Apply a `host:` section to this machine, with no coordinator, and print what changed.
    Apply {
        /// The section, in YAML or JSON; - for stdin.
        #[arg(short, long)]
        file: PathBuf,
        /// Print what would change, and change nothing.
        #[arg(long)]
        dry_run: bool,
        /// A value for `{{ vars.NAME }}` and `MUSTER_VAR_<NAME>`; repeat it for several.
        #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_var)]
        vars: Vec<(String, String)>,
        #[arg(short, long, default_value = "text")]
        output: Format,
    },
    /// Remove all that clones of this machine must not share, before an image is made of it.
    PrepareImage,
    /// Delete the distro and the agent from this machine, and leave its data volumes alone.
    Reset {
        /// Do not ask first.
        #[arg(short, long)]
        yes: bool,
    },
    /// Check that this machine can run its distro, and change nothing.
    Check {
        #[command(flatten)]
        question: preflight::command::Question,
        #[arg(short, long, default_value = "text")]
        output: Format,
    },
    /// Show what the node is doing, and why.
    Status {
        #[arg(short, long, default_value = "text")]
        output: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn main() -> Result<()> {
    let root = Root::new("/");
    match Cli::parse() {
        Cli::Install { bin_dir, urls, ca_sha256, token_file } => {
            let token = read_token(&token_file)?;
            // Not an option, since anyone can read a command line and the URL may hold a password.
            let proxy = std::env::var("MUSTER_PROXY").ok().filter(|url| !url.is_empty());
            let proxy = proxy.map(|url| url.parse()).transpose().context("MUSTER_PROXY")?;
            // Unlike the path that it was started by, this one cannot be swapped or deleted.
            let program = PathBuf::from("/proc/self/exe");
            as_root(async {
                let outcome = install::install(
                    &root,
                    install::Request { urls, ca_sha256, token, proxy, program, bin_dir },
                );
                eprintln!("muster-agent: {}", outcome.await?);
                Ok(())
            })
        }
        Cli::Run { on_probation: true, .. } => {
            as_root(async { until_signalled(update::run_on_probation(&root)).await.map(drop) })
        }
        Cli::Run { probation_limit, .. } => {
            as_root(async { until_signalled(update::run(&root, probation_limit)).await.map(drop) })
        }
        Cli::Apply { file, dry_run, vars, output } => {
            let (vars, json) = (vars.into_iter().collect(), matches!(output, Format::Json));
            let request = local::Request { file, vars, dry_run, json };
            let work = async { until_signalled(local::apply(&root, &request)).await?.context("interrupted") };
            if dry_run { block_on(work) } else { as_root(work) }
        }
        Cli::PrepareImage => as_root(async {
            eprintln!("muster-agent: {}", image::prepare(&root).await?);
            Ok(())
        }),
        Cli::Reset { yes } => as_root(async {
            if !yes {
                confirm(&reset::question(&root)?)?;
            }
            let outcome = reset::reset(&root).await.context("the reset is not complete; run it again")?;
            let _ = writeln!(std::io::stdout(), "{outcome}");
            Ok(())
        }),
        Cli::Check { question, output } => {
            ensure!(
                nix::unistd::geteuid().is_root(),
                "this command reads what only root may; run it as root"
            );
            block_on(preflight::command::check(&root, question, matches!(output, Format::Json)))
        }
        Cli::Status { output } => {
            let status = Status::read(&root)?;
            let text = match output {
                Format::Text => status.to_string(),
                Format::Json => serde_json::to_string_pretty(&status)? + "\n",
            };
            std::io::stdout().write_all(text.as_bytes()).context("cannot print the status")
        }
    }
}

fn as_root(work: impl Future<Output = Result<()>>) -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "this command changes the machine; run it as root");
    block_on(work)
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// `None` if a signal came first. Dropping the work ends the commands that it has under way.
async fn until_signalled(work: impl Future<Output = Result<()>>) -> Result<Option<()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        result = Box::pin(work) => result.map(Some),
        _ = terminate.recv() => Ok(None),
        _ = interrupt.recv() => Ok(None),
    }
}

fn confirm(question: &str) -> Result<()> {
    ensure!(std::io::stdin().is_terminal(), "{question} Add --yes to go ahead");
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_ascii_lowercase(), "y" | "yes"), "nothing was changed");
    Ok(())
}

fn parse_var(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| is_var_name(name));
    let (name, value) =
        pair.ok_or("write NAME=VALUE, with a letter and then letters, digits or `_` as the name")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn read_token(file: &Path) -> Result<EnrollmentToken> {
    let failed = || format!("cannot read the token from {}", file.display());
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).with_context(failed)?),
    };
    std::io::read_to_string(source.take(4096)).with_context(failed)?.parse().with_context(failed)
}
