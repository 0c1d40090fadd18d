//! Configuring and starting the distro.

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::distro::Role;
use muster_common::endpoint::Endpoint;
use muster_common::random_bytes;
use muster_common::secret::Secret;
use muster_common::wire::{Assignment, NodeState, Peer, Reason, Step, StepState};

use super::Node;
use super::order::Way;
use super::prepare::Prepared;
use super::steps::{Stopped, at, fingerprint};
use crate::agent::{Agent, announce};
use crate::distro::{Entry, Layout, Spec, gate, preflight};
use crate::halt::Halt;
use crate::init::{Kind, Service, Unit};
use crate::kube::Subject;
use crate::progress::Condition;
use crate::state::Life;

impl Node<'_> {
    pub(super) async fn launch(
        &mut self,
        assignment: &Assignment,
        prepared: &Prepared<'_>,
        way: Way<'_>,
    ) -> Result<(), Stopped> {
        let agent = self.agent;
        let entry = match way {
            Way::Found { grant, founders } => {
                check_founder(assignment, prepared, founders).map_err(at(Step::WAITING))?;
                Entry::Found { grant, founders }
            }
            Way::Stay(_) if assignment.role == Role::Single => Entry::Resume,
            Way::Join(servers) | Way::Stay(servers) => {
                let gated = matches!(way, Way::Join(_)) && agent.watched.borrow().is_none();
                Entry::Join(
                    self.choose_server(assignment, prepared, servers, gated)
                        .await
                        .map_err(at(Step::WAITING))?,
                )
            }
        };
        agent.board.mark(&Step::WAITING, StepState::Done);

        let Prepared { setup, binary, address } = prepared;
        let member = matches!(way, Way::Stay(_));
        let settings = fingerprint(&(&setup.settings, binary, address.ip, &assignment.name));
        let service = Service::new(&agent.root, Layout::of(assignment.distro).service(assignment.role));
        let service = service.map_err(at(Step::CONFIGURE))?;
        let input = (settings, &setup.host.volumes, format!("{entry:?}"), member, &assignment.credentials);
        let configured = configure(agent, assignment, prepared, entry, member, &service);
        self.steps.run(Step::CONFIGURE, "writing the distro's configuration", &input, configured).await?;
        let started = async { Ok(start(agent, assignment, &service, settings).await?) };
        self.steps.run(Step::START, "starting the distro", &settings, started).await
    }

    /// With `gated`, only a server that admits this node now will do.
    async fn choose_server(
        &self,
        assignment: &Assignment,
        prepared: &Prepared<'_>,
        servers: &[Peer],
        gated: bool,
    ) -> Result<Endpoint, Halt> {
        let candidates = gate::candidates(assignment, &prepared.setup.settings, servers);
        let present = self.agent.record().life.and_then(|life| life.server);
        let Some((first, _)) = candidates.first() else {
            return present
                .filter(|_| !gated)
                .ok_or(Halt::until_told(Reason::new("the order names no controller")));
        };
        if !gated {
            return Ok(present
                .filter(|present| candidates.iter().any(|(server, _)| server == present))
                .unwrap_or(first.clone()));
        }
        self.steps.begin(&Step::WAITING, "looking for a controller that admits this node");
        tokio::select! {
            biased;
            () = self.steps.news() => Err(Halt::Superseded),
            found = gate::find_server(assignment, &candidates) => found,
        }
    }
}

/// A founder that is not in its own member list would be shut out, or found a cluster by itself.
fn check_founder(assignment: &Assignment, prepared: &Prepared, founders: &[Peer]) -> Result<(), Halt> {
    let (name, ip) = (&assignment.name, prepared.address.ip);
    if founders.iter().any(|founder| founder.name == *name && (founder.address == ip || founders.len() == 1))
    {
        return Ok(());
    }
    let cause = format!("the founding grant does not list {name} at {ip}");
    Err(Halt::failed(cause, "give the machine its earlier address back, or remove the node"))
}

async fn configure(
    agent: &Agent,
    assignment: &Assignment,
    prepared: &Prepared<'_>,
    entry: Entry<'_>,
    member: bool,
    service: &Service,
) -> Result<(), Halt> {
    if agent.record().life.is_none() {
        preflight::check(&agent.root, &agent.record())?;
    }
    let node_password = agent
        .record()
        .node_password
        .unwrap_or_else(|| Secret::new(Sha256::of(random_bytes::<32>()).to_string()));
    agent.remember(|record| {
        let (grant, server) = match &entry {
            Entry::Found { grant, .. } => (Some(*grant), None),
            Entry::Join(server) => (None, Some(server.clone())),
            Entry::Resume => (None, None),
        };
        let life = record.life.get_or_insert_with(|| Life::begin(assignment, grant));
        life.server = server;
        life.joined |= member;
        record.node_password = Some(node_password.clone());
    })?;

    let layout = Layout::of(assignment.distro);
    let required_file = (entry == Entry::Resume).then(|| layout.in_data(layout.sqlite));
    let settings = &prepared.setup.settings;
    let plan =
        Spec { assignment, settings, address: &prepared.address, entry, node_password: &node_password }
            .plan()?;
    plan.write(&agent.root)?;
    let unit = Unit {
        kind: Kind::Distro,
        program: prepared.binary.path.clone(),
        arguments: plan.arguments,
        mounts: prepared.setup.host.volumes.iter().map(|volume| volume.mount.clone()).collect(),
        required_file,
    };
    service.define(&unit).await?;
    // Last, so that no boot ever starts a controller whose config could found a cluster.
    service.set_enabled(member || assignment.role == Role::Worker)?;
    match unit.required_file {
        Some(file) if !agent.root.at(&file).exists() => Err(Halt::failed(
            format!("the cluster's datastore {file} is missing, and an empty one is not made in its place"),
            "mount its volume, or restore it from a backup",
        )),
        _ => Ok(()),
    }
}

async fn start(agent: &Agent, assignment: &Assignment, service: &Service, settings: Sha256) -> Result<()> {
    let life = agent.record().life.context("the distro has not been configured")?;
    if !life.joined && life.launched.is_some_and(|launched| launched != settings) {
        announce(&agent.watched, None);
        agent.board.post(|posts| posts.standing.serving = false);
        service.stop().await?;
    }
    // Before the start, so that no running distro is ever without a record of its settings.
    if !life.joined || life.launched.is_none() {
        agent.remember_of_life(|life| life.launched = Some(settings))?;
    }
    service.start().await?;
    agent.board.mark(&Step::START, StepState::Done);
    agent.board.mark(&Step::READY, StepState::Running);
    let starting = Reason::new(format!("{} is starting", assignment.distro));
    if !life.was_ready || agent.watched.borrow().is_none() {
        agent
            .board
            .post(|posts| posts.health = Some(Condition::new(NodeState::Starting, Step::READY, starting)));
    }
    // Even if it is the same, so that the distro's time to come up counts from now.
    agent.watched.send_replace(Some(Subject::of(assignment)));
    Ok(())
}
