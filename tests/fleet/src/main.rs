//! Starts a coordinator on loopback, puts it under simulated agents, and ends with one line of JSON.

mod agent;
#[allow(dead_code, reason = "the real agent's, which needs more of it")]
#[path = "../../../agent/src/backoff.rs"]
mod backoff;
mod figures;
mod fleet;
mod machine;
mod mirror;
mod net;
mod operator;
mod phases;
mod process;
mod session;
mod site;
mod trust;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, ValueEnum, value_parser};
use muster_common::distro::Version;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::figures::Figures;
use crate::fleet::{Fleet, Shape};
use crate::mirror::Mirror;

/// What the simulator spends is taken from the coordinator's cores.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The fleet's nodes never fetch it.
const SMALL_BINARY: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Phase {
    /// A burst of enrollments, before any node does anything else
    Enroll,
    /// The coordinator's memory and CPU once all are ready
    Steady,
    /// A changed host file, until every node of the first cluster has it
    Fanout,
    /// SIGKILL during enrollments, and a restart
    Restart,
    /// Many nodes fetch one large binary, from a coordinator of their own
    Download,
    /// Print the data folder, and keep some nodes in trouble and changing until standard input ends
    Churn,
}

/// Measures a coordinator, which it starts itself, under simulated agents on loopback. Times are in seconds.
#[derive(Parser)]
struct Options {
    /// The coordinator's binary
    #[arg(long, env = "MUSTER_BIN")]
    muster: PathBuf,
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(2..=200_000))]
    nodes: u32,
    /// Each has one controller, and an equal share of the workers
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    clusters: u32,
    #[arg(long, value_delimiter = ',', default_value = "enroll,steady,fanout,restart,download")]
    phases: Vec<Phase>,
    /// For the coordinator, so that a small fleet too has to take turns
    #[arg(long)]
    max_connections: Option<u32>,
    /// The release that the specs name; no distro runs
    #[arg(long, default_value = "v1.34.3+k0s.0")]
    release: Version,
    /// The pause before `steady`, in which agents close the connections that they reported over
    #[arg(long, default_value = "20", value_parser = seconds)]
    settle: Duration,
    /// How long `steady` measures
    #[arg(long, default_value = "45", value_parser = seconds)]
    steady: Duration,
    /// How long a restarted coordinator is watched; it calls a node offline after 45 to 50
    #[arg(long, default_value = "55", value_parser = seconds)]
    watch: Duration,
    /// The longest wait for turns, and for reports that are held back
    #[arg(long, default_value = "45", value_parser = seconds)]
    patience: Duration,
    /// How many nodes fetch the binary
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(2..=2000))]
    fetchers: u32,
    #[arg(long, default_value_t = 250, value_parser = value_parser!(u64).range(1..=2000))]
    binary_mb: u64,
    /// The whole run fails after this long
    #[arg(long, default_value = "3600", value_parser = seconds)]
    limit: Duration,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<u16>().map_err(|_| "it takes a whole number of seconds, up to 65535")?;
    Ok(Duration::from_secs(seconds.into()))
}

/// The conductor's thread. The agents have another, so that reading a long list does not hold them up.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let Options { nodes, clusters, .. } = options;
    ensure!(clusters <= nodes / 2, "{clusters} clusters need at least two nodes each, and there are {nodes}");
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let figures = Figures::default();
    // However it ends, the coordinator and its folder go with the future that holds them.
    let ended = tokio::select! {
        ended = run(&options, &figures) => ended,
        () = tokio::time::sleep(options.limit) => Err(anyhow!("the run took longer than --limit")),
        _ = terminate.recv() => Err(anyhow!("the run was stopped")),
        _ = interrupt.recv() => Err(anyhow!("the run was stopped")),
    };
    if let Err(error) = ended {
        figures.wrong(format!("{error:#}"));
    }
    println!("{}", figures.line());
    Ok(if figures.is_right() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run(options: &Options, figures: &Figures) -> Result<()> {
    let chosen = |phase| options.phases.contains(&phase);
    if options.phases.iter().any(|phase| *phase != Phase::Download) {
        let mirror = Mirror::start(&options.release, SMALL_BINARY).await?;
        let shape =
            Shape { nodes: options.nodes, clusters: options.clusters, troubled: chosen(Phase::Churn) };
        let mut fleet = Fleet::prepare(options, shape, &mirror, figures).await?;
        if chosen(Phase::Enroll) {
            phases::enroll(&fleet, figures).await?;
        }
        phases::fill(&fleet, figures).await?;
        if chosen(Phase::Steady) {
            phases::steady(&fleet, options, figures).await?;
        }
        if chosen(Phase::Fanout) {
            phases::fanout(&fleet, options, figures).await?;
        }
        if chosen(Phase::Restart) {
            phases::restart(&mut fleet, options, figures).await?;
        }
        if chosen(Phase::Churn) {
            phases::churn(&fleet, figures).await?;
        } else {
            phases::audit(&fleet, figures).await?;
        }
    }
    if chosen(Phase::Download) {
        phases::download(options, figures).await?;
    }
    Ok(())
}
