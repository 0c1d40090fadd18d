//! A coordinator, its clusters, and the agents that belong to them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use muster_common::distro::Version;
use muster_common::secret::Secret;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::Options;
use crate::agent::{Node, Trace};
use crate::figures::Figures;
use crate::machine;
use crate::mirror::Mirror;
use crate::operator::Operator;
use crate::session::Door;
use crate::site::Site;

/// What the host file holds after the change.
pub const CHANGED: &str = "changed";
/// How many nodes are between power-on and their first report at one time.
pub const BOOTING_AT_ONCE: usize = 256;
const OPERATORS: u32 = 16;
/// Longer than a turn at the largest size.
const LONGEST_STALL: Duration = Duration::from_secs(400);

#[derive(Clone, Copy)]
pub struct Shape {
    pub nodes: u32,
    pub clusters: u32,
    /// Some nodes never become ready.
    pub troubled: bool,
}

impl Shape {
    /// The first is the controller's.
    fn pools(self) -> &'static [&'static str] {
        if self.clusters == 1 { &["control", "batch", "general", "storage"] } else { &["control", "general"] }
    }

    pub fn spec(self, release: &Version, cluster: u32, content: &str) -> String {
        let mut pools = json!({"control": {"role": "controller", "count": 1}});
        self.pools()[1..].iter().for_each(|pool| pools[pool] = json!({"role": "worker"}));
        json!({
            "apiVersion": "muster/v1", "kind": "Cluster", "name": cluster_name(cluster),
            "distro": release.distro(), "version": release, "pools": pools,
            "host": {"files": [{"path": "/etc/motd", "content": content}]},
        })
        .to_string()
    }
}

pub fn cluster_name(cluster: u32) -> String {
    if cluster == 0 { "crowd".into() } else { format!("crowd-{cluster}") }
}

pub struct Fleet {
    pub shape: Shape,
    /// By number. The controllers come first.
    pub nodes: Vec<Arc<Node>>,
    pub door: Arc<Door>,
    pub site: Site,
    /// Of the coordinator, before it had any cluster.
    pub idle_rss_mb: f64,
    pub setup: Duration,
    /// By cluster, then pool.
    tokens: Vec<Vec<Secret>>,
    /// The agents' one thread, which leaves the coordinator a core.
    agents: Option<Runtime>,
}

impl Fleet {
    /// No node has begun yet.
    pub async fn prepare(
        options: &Options,
        shape: Shape,
        mirror: &Mirror,
        figures: &Figures,
    ) -> Result<Self> {
        let site = Site::start(options, mirror.port).await?;
        Operator::connect(&site).await?.records().await?;
        let (idle_rss_mb, began) = (site.process()?.rss_mb()?, Instant::now());
        let share = shape.clusters.div_ceil(OPERATORS);
        let create = async |first: u32| {
            let (mut operator, mut tokens) = (Operator::connect(&site).await?, Vec::new());
            for cluster in first..shape.clusters.min(first + share) {
                operator.apply(shape.spec(&options.release, cluster, "first")).await?;
                let mut of_pools = Vec::new();
                for pool in shape.pools() {
                    of_pools.push(operator.token(&cluster_name(cluster), pool).await?);
                }
                tokens.push(of_pools);
            }
            anyhow::Ok(tokens)
        };
        let tokens = try_join_all((0..shape.clusters).step_by(share as usize).map(create)).await?.concat();
        let door = Arc::new(Door::new(site.port, site.tls()?, figures.clone())?);
        let agents = Some(Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        let setup = began.elapsed();
        let mut fleet = Self { shape, nodes: Vec::new(), door, site, idle_rss_mb, setup, tokens, agents };
        fleet.add(shape.nodes);
        Ok(fleet)
    }

    /// Returns the newcomers, which have not begun.
    pub fn add(&mut self, count: u32) -> Vec<Arc<Node>> {
        let (Shape { clusters, troubled, .. }, first) = (self.shape, self.nodes.len());
        for number in first as u32..first as u32 + count {
            let (cluster, is_worker) = (number % clusters, number >= clusters);
            let tokens = &self.tokens[cluster as usize];
            let token = tokens[if is_worker { 1 + number as usize % (tokens.len() - 1) } else { 0 }].clone();
            let stuck = machine::trouble(number).filter(|_| troubled && is_worker);
            self.nodes.push(Node::new(self.door.clone(), number, cluster, token, stuck).into());
        }
        self.nodes[first..].to_vec()
    }

    pub fn agents(&self) -> &Runtime {
        self.agents.as_ref().expect("it is taken only when the fleet is dropped")
    }

    /// Powers them on in order, in the background.
    pub fn boot(&self, nodes: Vec<Arc<Node>>) {
        self.agents().spawn(async move {
            let booting = Arc::new(Semaphore::new(BOOTING_AT_ONCE));
            for node in nodes {
                let Ok(permit) = booting.clone().acquire_owned().await else { return };
                tokio::spawn(node.live(permit));
            }
        });
    }

    /// Returns whether all have come to `fits` by `deadline`.
    pub async fn wait_until(
        &self,
        deadline: Option<Instant>,
        what: &str,
        nodes: &[Arc<Node>],
        fits: impl Fn(&Trace) -> bool,
    ) -> Result<bool> {
        let (mut left, mut moved, mut told) = (nodes.to_vec(), Instant::now(), Instant::now());
        loop {
            let before = left.len();
            left.retain(|node| !fits(&node.trace()));
            if left.is_empty() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(left.is_empty());
            }
            self.site.check()?;
            ensure!(self.door.figures.is_right(), "the run ended early, for a wrong outcome");
            if left.len() < before {
                moved = Instant::now();
            }
            ensure!(moved.elapsed() < LONGEST_STALL, "{} nodes are still not {what}", left.len());
            if told.elapsed() > Duration::from_secs(15) {
                told = Instant::now();
                self.door.figures.say(&format!("{} of {} {what}", nodes.len() - left.len(), nodes.len()));
            }
            // Traces hold their own times, so looking seldom costs no precision.
            sleep(Duration::from_millis(10 + left.len() as u64 / 100)).await;
        }
    }

    pub async fn wait(&self, what: &str, nodes: &[Arc<Node>], fits: impl Fn(&Trace) -> bool) -> Result<()> {
        self.wait_until(None, what, nodes, fits).await.map(drop)
    }
}

/// Those that hold a connection, and those that come by turns.
pub fn by_connection<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> (Vec<Arc<Node>>, Vec<Arc<Node>>) {
    nodes.into_iter().cloned().partition(|node| !node.trace().on_turn)
}

/// The time from `start` until the last of them, unless there are none or one is missing.
pub fn last(
    nodes: &[Arc<Node>],
    start: Instant,
    when: impl Fn(&Trace) -> Option<Instant>,
) -> Option<Duration> {
    let times: Option<Vec<_>> = nodes.iter().map(|node| when(&node.trace())).collect();
    Some(times?.into_iter().max()? - start)
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // Before the coordinator goes, which the agents would take for a setback. A runtime cannot wait for
        // its tasks on a thread of another.
        let agents = self.agents.take();
        let _ = std::thread::spawn(move || drop(agents)).join();
    }
}
