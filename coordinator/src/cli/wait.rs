//! `wait`: follows a cluster until it is ready, and says why if it does not get there.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use muster_common::ids::NodeId;
use muster_common::spec::talos::AnyDistro;
use muster_common::wire::{NodeState, RefusalCode};

use super::client::{Client, Unreachable, is_refusal};
use super::output;
use crate::fleet::rollout::RolloutStatus;
use crate::fleet::{ClusterStatus, NodeStatus, describe_addon};
use crate::units::{age, short};

const POLL: Duration = Duration::from_millis(200);
/// Enough for the coordinator to give up on a Talos machine that does not answer.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(10);
/// Rows of the live view, and nodes explained at a timeout. Those not ready come first.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Copy, clap::Args)]
pub struct Timeout {
    /// How long to wait, such as 90s or 1h
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    pub timeout: Duration,
}

#[derive(clap::Args)]
pub struct Wait {
    /// The cluster's name
    cluster: String,
    /// For Talos: only until `talosctl bootstrap` is due, and print that command; nothing if none is needed
    #[arg(long)]
    until_bootstrap: bool,
    #[command(flatten)]
    timeout: Timeout,
}

impl Wait {
    pub async fn run(self) -> Result<()> {
        follow(&Client::connect()?, &self.cluster, self.timeout, self.until_bootstrap).await
    }
}

struct Sighting {
    cluster: ClusterStatus,
    nodes: Vec<NodeStatus>,
}

pub async fn until_ready(client: &Client, cluster: &str, timeout: Timeout) -> Result<()> {
    follow(client, cluster, timeout, false).await
}

/// Rides out a coordinator that is restarting.
async fn follow(
    client: &Client,
    cluster: &str,
    Timeout { timeout }: Timeout,
    until_bootstrap: bool,
) -> Result<()> {
    let (start, mut view, mut advised) = (Instant::now(), View::new()?, None);
    loop {
        let look = async {
            let status = client.get(&["clusters", cluster], None).await?;
            anyhow::Ok(Sighting { cluster: status, nodes: client.get(&["nodes"], Some(cluster)).await? })
        };
        let patience = timeout.saturating_sub(start.elapsed()).max(SHORTEST_PATIENCE);
        let Ok(seen) = tokio::time::timeout(patience, look).await else {
            bail!("the coordinator does not answer")
        };
        let out_of_time = start.elapsed() >= timeout;
        match seen {
            Ok(seen) => {
                let ClusterStatus { distro, rollout, bootstrap, founded, .. } = &seen.cluster;
                ensure!(
                    *distro == AnyDistro::Talos || !until_bootstrap,
                    "--until-bootstrap is for Talos; a {distro} cluster is founded by its agents"
                );
                view.show(&seen, start.elapsed());
                if let Some(bootstrap) = bootstrap.as_ref().filter(|new| advised.as_ref() != Some(*new)) {
                    view.note(&bootstrap.advice());
                    advised = Some(bootstrap.clone());
                }
                let due = bootstrap.as_ref().filter(|bootstrap| bootstrap.due);
                if let Some(rollout) = rollout.as_ref().filter(|rollout| rollout.failed) {
                    bail!("the rollout of {cluster} is paused: {}", explain_pause(rollout));
                } else if until_bootstrap && (*founded || due.is_some()) {
                    drop(view);
                    return due.map_or(Ok(()), |bootstrap| output::line(&bootstrap.command));
                } else if seen.cluster.ready {
                    drop(view);
                    return output::line(conclusion(&seen));
                } else if out_of_time {
                    bail!("cluster {cluster} is not ready after {}: {}", short(timeout), explain(&seen));
                }
            }
            Err(error) if is_passing(&error) && !out_of_time => {
                view.headline(format!("{error:#}"), start.elapsed())
            }
            Err(error) => return Err(error),
        }
        tokio::time::sleep(POLL).await;
    }
}

fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<Unreachable>() || is_refusal(error, RefusalCode::Internal)
}

fn conclusion(seen: &Sighting) -> String {
    let ClusterStatus { name, ready_nodes, pools, .. } = &seen.cluster;
    if seen.cluster.distro != AnyDistro::Talos {
        return format!("cluster {name} is ready: {ready_nodes} of {ready_nodes} nodes");
    }
    let mut text =
        format!("cluster {name} is ready as far as muster can see; `talosctl health` checks the rest");
    let nodes = seen.nodes.iter().filter(|node| node.admitted).take(MOST_SHOWN);
    text.extend(nodes.map(|node| format!("\n  {}: {}", node.name, node.reason)));
    for pool in pools.iter().filter(|pool| pool.count > Some(pool.expected)) {
        let unseen = pool.count.unwrap_or_default() - pool.expected;
        text += &format!("\n  {}: {unseen} not looked at, since `addresses` does not list them", pool.name);
    }
    text
}

fn explain_pause(rollout: &RolloutStatus) -> String {
    rollout.fix.iter().fold(rollout.reason.clone(), |text, fix| format!("{text}\n  fix: {fix}"))
}

fn explain(seen: &Sighting) -> String {
    let mut text = seen.cluster.reason.clone();
    let fixes = seen.cluster.rollout.iter().filter_map(|rollout| rollout.fix.clone());
    let fixes = fixes.chain(seen.cluster.bootstrap.iter().map(|bootstrap| bootstrap.advice()));
    text.extend(fixes.map(|fix| format!("\n  fix: {fix}")));
    text.extend(
        seen.cluster.unfinished_addons.iter().skip(1).map(|addon| format!("\n{}", describe_addon(addon))),
    );
    for node in seen.nodes.iter().filter(|node| node.state != NodeState::Ready).take(MOST_SHOWN) {
        text += &format!("\n{} is {} at step {}: {}", node.name, node.state, node.step, node.reason);
        text.extend(node.fix.iter().map(|fix| format!("\n  fix: {fix}")));
        text.extend(node.log.iter().rev().take(5).rev().map(|line| format!("\n  | {line}")));
    }
    for pool in seen.cluster.pools.iter().filter(|pool| pool.enrolled < pool.expected) {
        let (cluster, pool) = (&seen.cluster.name, &pool.name);
        let format = if seen.cluster.distro == AnyDistro::Talos { " --format talos" } else { "" };
        text += &format!(
            "\n{pool} has empty seats: boot machines with `muster user-data {cluster}/{pool}{format}`; `muster get events` shows any that were refused"
        );
    }
    text
}

enum View {
    /// Redrawn in place.
    Live(Vec<ProgressBar>, indicatif::MultiProgress, ProgressStyle),
    /// A line whenever something changes. Holds what was last said of the cluster and of each node.
    Plain(HashMap<Option<NodeId>, String>),
}

impl View {
    fn new() -> Result<Self> {
        let bars = indicatif::MultiProgress::new();
        if std::io::stderr().is_terminal() && !bars.is_hidden() {
            Ok(Self::Live(Vec::new(), bars, ProgressStyle::with_template("{wide_msg}")?))
        } else {
            Ok(Self::Plain(HashMap::new()))
        }
    }

    fn headline(&mut self, text: String, elapsed: Duration) {
        match self {
            Self::Live(..) => self.set_row(0, format!("[{}] {text}", short(elapsed))),
            Self::Plain(said) => say_if_new(said, None, text, elapsed),
        }
    }

    /// A whole line that stays, so that it can be copied.
    fn note(&self, text: &str) {
        match self {
            Self::Live(_, all, _) => all.suspend(|| eprintln!("{text}")),
            Self::Plain(_) => eprintln!("{text}"),
        }
    }

    fn show(&mut self, seen: &Sighting, elapsed: Duration) {
        let ClusterStatus { name, ready_nodes, expected_nodes, reason, .. } = &seen.cluster;
        let reason = if reason.is_empty() { String::new() } else { format!(" ({reason})") };
        self.headline(format!("{name}: {ready_nodes} of {expected_nodes} ready{reason}"), elapsed);
        match self {
            Self::Plain(said) => {
                for node in &seen.nodes {
                    let reason =
                        if node.reason.is_empty() { String::new() } else { format!(": {}", node.reason) };
                    say_if_new(
                        said,
                        Some(node.id.clone()),
                        format!("{} {}{reason}", node.name, node.state),
                        elapsed,
                    );
                }
            }
            Self::Live(bars, ..) => {
                let mut nodes: Vec<_> = seen.nodes.iter().collect();
                if nodes.len() > MOST_SHOWN {
                    nodes.sort_by_key(|node| node.state == NodeState::Ready);
                }
                let rows: Vec<_> =
                    nodes.into_iter().take(MOST_SHOWN).map(|node| live_row(node, elapsed)).collect();
                bars.drain(bars.len().min(rows.len() + 1)..).for_each(|bar| bar.finish_and_clear());
                for (index, row) in output::table(rows).lines().filter(|row| !row.is_empty()).enumerate() {
                    self.set_row(index + 1, row.to_owned());
                }
            }
        }
    }

    fn set_row(&mut self, index: usize, text: String) {
        if let Self::Live(bars, all, style) = self {
            let finish = indicatif::ProgressFinish::AndLeave;
            bars.resize_with(bars.len().max(index + 1), || {
                all.add(ProgressBar::new(1).with_style(style.clone()).with_finish(finish.clone()))
            });
            bars[index].set_message(text);
        }
    }
}

fn say_if_new(
    said: &mut HashMap<Option<NodeId>, String>,
    subject: Option<NodeId>,
    text: String,
    elapsed: Duration,
) {
    if said.insert(subject, text.clone()).as_ref() != Some(&text) {
        eprintln!("[{:5.1}s] {text}", elapsed.as_secs_f64());
    }
}

fn live_row(node: &NodeStatus, elapsed: Duration) -> [String; 5] {
    const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];
    let mark = match node.state {
        NodeState::Ready => "✓",
        NodeState::Failed | NodeState::Degraded | NodeState::Offline => "✗",
        NodeState::Pending | NodeState::Waiting => "·",
        _ => SPINNER[(elapsed.as_millis() / POLL.as_millis()) as usize % SPINNER.len()],
    };
    [
        format!("{mark} {}", node.name),
        node.pool.to_string(),
        format!("{:9}", node.state),
        format!("{:>4}", age(node.since)),
        node.reason.clone(),
    ]
}
