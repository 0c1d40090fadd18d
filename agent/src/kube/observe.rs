//! The loop that watches a started distro.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use muster_common::distro::{Distro, Role};
use muster_common::wire::{NodeState, Reason, Step, StepState};
use serde::de::IgnoredAny;
use serde_json::json;

use super::api::Api;
use super::readiness::{AwaitsAddon, Lease, Node, failing_checks};
use super::{Subject, node_path};
use crate::agent::{Agent, follow};
use crate::diagnosis::LogWatch;
use crate::distro::{Layout, gate, integrity, k0s, registries};
use crate::init::Service;
use crate::net::Request;
use crate::progress::Condition;
use crate::system::processes::Process;

const WHILE_STARTING: Duration = Duration::from_millis(150);
const WHILE_STUCK: Duration = Duration::from_secs(1);
const WHILE_READY: Duration = Duration::from_secs(5);
/// How long a distro may be unready before its log is shown.
const SLOW: Duration = Duration::from_secs(45);
/// From when on an unready distro's log is read along, so that the cause is known once it is shown.
const SUSPECT: Duration = Duration::from_secs(25);
/// How long the init system may take to start a process.
const ABSENT: Duration = Duration::from_secs(8);
/// A process that lasts this long is not one that keeps exiting.
const STEADY: Duration = Duration::from_secs(30);
/// With this many exits in a row, or no process for this long, waiting is of no more use.
const HOPELESS: (u32, Duration) = (5, Duration::from_secs(20));
const LOG_REFRESH: Duration = Duration::from_secs(10);

pub async fn observe(agent: &Agent) {
    follow(&agent.watched, async |subject| {
        let Some(subject) = &subject else { return };
        // Without an init system the distro was never started, and that step says why.
        let Ok(service) = Service::new(&agent.root, Layout::of(subject.distro).service(subject.role)) else {
            return;
        };
        let mut observer = Observer {
            agent,
            subject,
            service,
            api: Api::new(&agent.root, subject),
            process: None,
            seen_running: Instant::now(),
            exits: 0,
            admits: false,
            binary_checked: false,
            unready_since: Instant::now(),
            log: None,
            watch: None,
        };
        loop {
            tokio::time::sleep(observer.look().await).await;
        }
    })
    .await
}

struct Observer<'a> {
    agent: &'a Agent,
    subject: &'a Subject,
    service: Service,
    api: Api<'a>,
    process: Option<Process>,
    seen_running: Instant,
    exits: u32,
    /// This process has been seen to admit joiners.
    admits: bool,
    /// Since the distro was last ready.
    binary_checked: bool,
    unready_since: Instant,
    log: Option<(Instant, Vec<String>)>,
    watch: Option<LogWatch>,
}

impl Observer<'_> {
    /// Posts how the distro is, and returns how long until the next look.
    async fn look(&mut self) -> Duration {
        let board = &self.agent.board;
        self.hide_registry_logins();
        let mut serving = false;
        let outcome = self.examine(&mut serving).await;
        let (health, pause) =
            match outcome.and_then(|()| self.agent.remember_of_life(|life| life.was_ready = true)) {
                Ok(()) => {
                    (self.exits, self.log, self.watch, self.unready_since) = (0, None, None, Instant::now());
                    self.binary_checked = false;
                    board.mark(&Step::READY, StepState::Done);
                    let (state, step) = (NodeState::Ready, Step::READY);
                    (Condition { state, step, reason: None, log: Vec::new(), known: None }, WHILE_READY)
                }
                Err(error) => {
                    let slow = self.unready_since.elapsed() > SLOW;
                    let pause =
                        if self.unready_since.elapsed() > SLOW * 3 { WHILE_STUCK } else { WHILE_STARTING };
                    let mut health = self.explain(format!("{error:#}"), slow, serving).await;
                    if let Some(AwaitsAddon(reason)) = error.downcast_ref().filter(|_| self.exits < 2) {
                        (health.reason, health.log, health.known) = (Some(reason.clone()), Vec::new(), None);
                    }
                    (health, pause)
                }
            };
        let hopeless =
            self.exits >= HOPELESS.0 || (self.process.is_none() && self.seen_running.elapsed() > HOPELESS.1);
        board.post(|posts| {
            (posts.health, posts.standing.serving, posts.hopeless) = (Some(health), serving, hopeless)
        });
        pause
    }

    /// At every look, since k0s writes the file anew whenever it starts or a drop-in changes.
    fn hide_registry_logins(&self) {
        if self.subject.has_registry_login && self.subject.distro == Distro::K0s {
            let merged = self.agent.root.at(registries::K0S_MERGED_CONFIG);
            let _ = std::fs::set_permissions(merged, Permissions::from_mode(0o600));
        }
    }

    async fn explain(&mut self, cause: String, slow: bool, serving: bool) -> Condition {
        let missed = self.process.is_none() && self.seen_running.elapsed() > ABSENT / 4;
        if self.watch.is_some() || self.exits > 0 || missed || self.unready_since.elapsed() > SUSPECT {
            let watch = self.watch.get_or_insert_with(|| LogWatch::new(&self.service));
            Box::pin(watch.catch_up(self.exits)).await;
        }
        let absent = self.process.is_none() && self.seen_running.elapsed() > ABSENT;
        let crashing = self.exits >= 2;
        if (crashing || absent) && !self.binary_checked {
            self.binary_checked = integrity::check(self.agent).await.is_ok();
        }
        let was_ready = self.agent.record().life.is_some_and(|life| life.was_ready && life.trial.is_none());
        let state = match (was_ready, crashing || absent) {
            (true, _) => NodeState::Degraded,
            (false, true) => NodeState::Failed,
            (false, false) => NodeState::Starting,
        };
        let cause = if crashing { format!("{} keeps exiting", self.subject.distro) } else { cause };
        if !(slow || crashing || absent) {
            return Condition::new(state, Step::READY, Reason::new(cause));
        }
        let log = match self.log.take().filter(|(read, _)| read.elapsed() < LOG_REFRESH) {
            Some(recent) => recent,
            None => (Instant::now(), self.service.last_errors().await),
        };
        let mut log = self.log.insert(log).1.clone();
        let verdict = self.watch.as_ref().and_then(|watch| watch.evidence.verdict(serving));
        // Last, where even the shortest view of the log has it.
        if let Some((_, sign)) = verdict {
            log.retain(|line| line != sign);
            log.push(sign.to_owned());
        }
        let (name, on_node) = (&self.subject.name, self.service.log_hint());
        let fix = format!("read its log: `muster logs {name} --source distro`, or on the node `{on_node}`");
        let known = verdict.map(|(known, _)| known);
        Condition { log, known, ..Condition::new(state, Step::READY, Reason::new(cause).with_fix(fix)) }
    }

    /// Fails with why the node is not ready.
    async fn examine(&mut self, serving: &mut bool) -> Result<()> {
        let Subject { distro, role, name, .. } = self.subject;
        let layout = Layout::of(*distro);
        let buried = layout.tombstone.is_some_and(|name| self.agent.root.at(layout.in_data(name)).exists());
        ensure!(
            !buried,
            "etcd has removed this member, which must not join again by itself; replace the node"
        );
        let process = self.main_process().await.with_context(|| format!("{distro} is not running"))?;
        if role.is_controller() {
            self.check_api().await?;
            self.check_admission().await?;
            // An etcd learner serves no reads, so k3s's API is not ready on one.
            *serving = true;
        }
        if !role.runs_pods() {
            return Ok(());
        }
        let node: Node = self
            .api
            .call(Request::get(node_path(name)))
            .await?
            .context("the kubelet has not registered its Node yet")?;
        if node.lacks_vote() {
            *serving = false;
            bail!("this server is not a voting member of etcd");
        }
        if *role == Role::Worker {
            self.agent.remember_of_life(|life| life.joined = true)?;
        }
        self.annotate(&node).await?;
        if let Some(awaited) = node.awaited_addon() {
            return Err(awaited.into());
        }
        if let Some(why) = node.why_not_ready() {
            bail!(why);
        }
        if node.was_reported_since(process.started_at()) {
            return Ok(());
        }
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}");
        let lease: Lease = self.api.call(Request::get(path)).await?.unwrap_or_default();
        lease.why_stale(process.started_at()).map_or(Ok(()), |why| bail!(why))
    }

    /// The init system is asked only when the known process has ended.
    async fn main_process(&mut self) -> Option<Process> {
        if self.process.take_if(|process| !process.is_alive(&self.agent.root)).is_some() {
            self.exits += 1;
            self.admits = false;
        }
        if self.process.is_none() {
            self.process = self.service.main_process().await;
        }
        let process = self.process?;
        self.seen_running = Instant::now();
        if process.age() > STEADY {
            self.exits = 0;
        }
        Some(process)
    }

    async fn check_api(&mut self) -> Result<()> {
        let response = self.api.send(Request::get("/readyz")).await?;
        let body = String::from_utf8_lossy(&response.body);
        let why = match failing_checks(&body)[..] {
            [] => format!("it answers {}", response.status),
            [first, ..] => format!("its check `{first}` fails"),
        };
        ensure!(response.status.is_success(), "the API server is not ready: {why}");
        Ok(())
    }

    async fn check_admission(&mut self) -> Result<()> {
        let Subject { distro, role, credentials, k3s_supervisor, .. } = self.subject;
        if self.admits || *role == Role::Single {
            return Ok(());
        }
        match distro {
            // k0s applies these from the manifests too, but seconds later.
            Distro::K0s => {
                for secret in k0s::token_secrets(credentials)? {
                    let created = self.api.create("/api/v1/namespaces/kube-system/secrets", &secret).await;
                    created.context("cannot create the join tokens")?;
                }
            }
            Distro::K3s => {
                let request = gate::admission_probe(*distro, *role, credentials)?;
                let probed = gate::probe(k3s_supervisor, &credentials.server_ca, &request).await;
                probed.context("k3s admits no joiners yet")?;
            }
        }
        self.admits = true;
        Ok(())
    }

    /// k0s has no flag for an external address, only an annotation.
    async fn annotate(&mut self, node: &Node) -> Result<()> {
        let wanted =
            self.subject.external_ip.filter(|_| self.subject.distro == Distro::K0s).map(|ip| ip.to_string());
        if wanted.is_some() && node.metadata.annotations.get(k0s::EXTERNAL_IP_ANNOTATION) != wanted.as_ref() {
            let patch = json!({"metadata": {"annotations": {k0s::EXTERNAL_IP_ANNOTATION: wanted}}});
            let patched = self
                .api
                .call::<IgnoredAny>(Request::merge_patch(node_path(&self.subject.name), &patch))
                .await;
            patched.context("cannot give the Node its external address")?;
        }
        Ok(())
    }
}
