//! Configuring and starting the distro.

use anyhow::{Context, Result};
use muster_common::digest::Sha256;
use muster_common::distro::{Distro, Role};
use muster_common::random_bytes;
use muster_common::secret::Secret;
use muster_common::wire::{Assignment, NodeState, Peer, Reason, Step, StepState};

use super::order::Way;
use super::steps::{Stopped, at, fingerprint};
use super::{Node, address};
use crate::agent::{Agent, announce};
use crate::cloud::{self, Placement};
use crate::distro::unpack::Unpacking;
use crate::distro::{Entry, Layout, Spec, binary, foreign, proxy, ties};
use crate::drift;
use crate::halt::Halt;
use crate::host::write_environment;
use crate::init::{AGENT_SERVICE, ENVIRONMENT_FILE, Guard, Kind, Service, Unit};
use crate::kube::Subject;
use crate::progress::Condition;
use crate::state::{Basis, Launch, Life};

impl Node<'_> {
    pub(super) async fn launch(
        &mut self,
        assignment: &Assignment,
        basis: &Basis,
        way: Way<'_>,
    ) -> Result<(), Stopped> {
        let agent = self.agent;
        let settings = &basis.settings;
        address::post(agent, Some(&basis.address), settings);
        agent.board.mark(&Step::WAITING, StepState::Done);
        let placement = cloud::placement(agent, assignment.role, settings).map_err(at(cloud::STEP))?;
        if placement.is_some() {
            agent.board.mark(&cloud::STEP, StepState::Done);
        }
        let entry = match way {
            Way::Found { grant, founders } => {
                check_founder(assignment, basis, founders).map(|()| Entry::Found { grant, founders })
            }
            Way::Join([]) if settings.has_external_datastore() => Ok(Entry::Resume),
            Way::Join(servers) => {
                self.server_for_joiner(assignment, settings, servers).await.map(Entry::Join)
            }
            Way::Rejoin => self.present_server().map(Entry::Join),
            Way::Stay(_) if assignment.role == Role::Single => Ok(Entry::Resume),
            Way::Stay(servers) => {
                self.server_for_member(assignment, settings, servers).await.map(Entry::Join)
            }
        };
        let entry = entry.map_err(at(Step::CONNECT))?;
        agent.board.mark(&Step::CONNECT, StepState::Done);

        let member = matches!(way, Way::Stay(_));
        let service = Service::new(&agent.root, Layout::of(assignment.distro).service(assignment.role));
        let service = service.map_err(at(Step::CONFIGURE))?;
        if agent.record().life.is_some_and(|life| life.restart_due) {
            self.stop_for_restart(assignment, basis, &service).await?;
        }
        let input =
            (basis, &assignment.name, format!("{entry:?}"), member, &assignment.credentials, &placement);
        let configured = configure(agent, assignment, basis, placement.as_ref(), entry, member, &service);
        self.steps.run(Step::CONFIGURE, "writing the distro's configuration", &input, configured).await?;

        if let (Way::Found { .. }, Some(restore)) = (way, &assignment.upkeep.restore)
            && agent.record().life.is_some_and(|life| life.launched.is_none())
        {
            let restored = Box::pin(crate::backup::restore(agent, self.link, assignment, basis, restore));
            self.steps
                .run(Step::named("restore"), "restoring the backup", &(restore, &input), restored)
                .await?;
        }

        let follows_server = ties::depends_on_server(&agent.root, assignment.distro, assignment.role);
        let launch = Launch {
            settings: inputs(agent, assignment, basis),
            address: basis.address.ip,
            // To most members, another server is no reason to start again.
            server: agent.record().life.and_then(|life| {
                if life.joined && !follows_server { life.launched?.server } else { life.server }
            }),
        };
        let started = async { Ok(start(agent, assignment, basis, &service, &launch).await?) };
        self.steps.run(Step::START, "starting the distro", &launch, started).await
    }

    async fn stop_for_restart(
        &mut self,
        assignment: &Assignment,
        basis: &Basis,
        service: &Service,
    ) -> Result<(), Stopped> {
        let (agent, root) = (self.agent, &self.agent.root);
        self.steps.forget();
        stop_watching(agent, assignment);
        service.stop().await.map_err(at(Step::START))?;
        let written = Layout::of(assignment.distro).datastore_written(root);
        self.amend_trial(|trial| _ = trial.datastore_written.get_or_insert(written))?;
        if agent.record().life.is_some_and(|life| life.untie_due) {
            ties::untie(root, assignment.distro).map_err(at(Step::START))?;
        }
        binary::activate(root, &basis.binary).await.map_err(at(Step::INSTALL))?;
        agent.remember(|record| record.installed = Some(basis.binary.clone())).map_err(at(Step::INSTALL))
    }
}

/// Names all that the distro would be started with.
pub(super) fn inputs(agent: &Agent, assignment: &Assignment, basis: &Basis) -> Sha256 {
    fingerprint(&(&basis.settings, &basis.binary, &assignment.name, agent.root.text(ENVIRONMENT_FILE)))
}

fn stop_watching(agent: &Agent, assignment: &Assignment) {
    announce(&agent.watched, None);
    let restarting = Reason::new(format!("{} is restarting", assignment.distro));
    agent.board.post(|posts| {
        (posts.standing.serving, posts.hopeless) = (false, false);
        posts.health = Some(Condition::new(NodeState::Starting, Step::START, restarting));
        // It was due to the process that is being stopped.
        posts.standing.certificates.iter_mut().for_each(|certificates| certificates.renewal_due = false);
    });
}

/// A founder that is not in its own member list would be shut out, or found a cluster by itself.
fn check_founder(assignment: &Assignment, basis: &Basis, founders: &[Peer]) -> Result<(), Halt> {
    let (name, ip) = (&assignment.name, basis.address.ip);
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
    basis: &Basis,
    placement: Option<&Placement>,
    entry: Entry<'_>,
    member: bool,
    service: &Service,
) -> Result<(), Halt> {
    if agent.record().life.is_none() {
        foreign::check(&agent.root, &agent.record())?;
    }
    let (before, mut record) = (agent.record().life, agent.record());
    let new_password = || Secret::new(Sha256::of(random_bytes::<32>()).to_string());
    let node_password = record.node_password.get_or_insert_with(new_password).clone();
    let (grant, server) = match &entry {
        Entry::Found { grant, .. } => (Some(*grant), None),
        Entry::Join(server) => (None, Some(server.clone())),
        Entry::Resume => (None, None),
    };
    let life = record.life.get_or_insert_with(|| Life::begin(assignment, grant));
    life.server = server;
    life.basis = Some(basis.clone());
    life.placement = placement.cloned();
    life.joined |= member;
    if !life.joined || life.restart_due || before.as_ref() != Some(life) {
        drift::expect_new_config(agent);
    }
    agent.remember(|stored| *stored = record)?;

    let layout = Layout::of(assignment.distro);
    let on_sqlite = entry == Entry::Resume && !basis.settings.has_external_datastore();
    let guard = match layout.tombstone.filter(|_| assignment.role.is_controller()) {
        _ if on_sqlite => Some(Guard::Present(layout.in_data(layout.sqlite))),
        tombstone => tombstone.map(|name| Guard::Absent(layout.in_data(name))),
    };
    if let (Distro::K0s, Role::Worker, Entry::Join(server)) = (assignment.distro, assignment.role, &entry) {
        ties::point_k0s_worker_at(&agent.root, server)?;
    }
    let settings = &basis.settings;
    let version = basis.running.as_ref().map_or(&assignment.version, |running| &running.version);
    let plan = Spec {
        assignment,
        version,
        settings,
        address: &basis.address,
        placement,
        entry,
        node_password: &node_password,
    }
    .plan()?;
    let mut rewritten = plan.write(&agent.root)?;
    if let Some(variables) = &basis.environment {
        rewritten.extend(write_environment(&agent.root, variables)?.then(|| ENVIRONMENT_FILE.to_owned()));
    }
    drift::configured(agent, rewritten);
    proxy::write(&agent.root, assignment, settings, basis.address.ip)?;
    let unit = Unit {
        kind: Kind::Distro,
        program: basis.binary.path.clone(),
        arguments: plan.arguments,
        mounts: basis.mounts.clone(),
        guard,
    };
    service.define(&unit).await?;
    // A script may have installed logrotate since the agent was.
    Service::new(&agent.root, AGENT_SERVICE)?.rotate_log()?;
    // Last, so that no boot ever starts a controller whose config could found a cluster.
    service.set_enabled(member || assignment.role == Role::Worker)?;
    match unit.guard {
        Some(Guard::Present(file)) if !agent.root.at(&file).exists() => Err(Halt::failed(
            format!("the cluster's datastore {file} is missing, and an empty one is not made in its place"),
            "mount its volume, or restore it from a backup",
        )),
        _ => Ok(()),
    }
}

async fn start(
    agent: &Agent,
    assignment: &Assignment,
    basis: &Basis,
    service: &Service,
    launch: &Launch,
) -> Result<()> {
    let life = agent.record().life.context("the distro has not been configured")?;
    // Out of turn, a member is restarted only if an address that it runs with is of no more use.
    let outdated = life.launched.as_ref().is_some_and(|launched| {
        if life.joined {
            (launched.address, &launched.server) != (launch.address, &launch.server)
        } else {
            launched != launch
        }
    });
    if outdated {
        stop_watching(agent, assignment);
        service.stop().await?;
    }
    // Before the start, so that no running distro is ever without a record of its settings.
    if outdated || life.restart_due || life.launched.is_none() {
        agent.remember_of_life(|life| {
            (life.launched, life.restart_due, life.untie_due) = (Some(launch.clone()), false, false);
        })?;
        // No sooner: until now the spec could add a volume, which is not mounted over files.
        let Basis { settings, binary, .. } = basis;
        agent.unpacking.send_replace(Unpacking::of(
            &agent.root,
            life.distro,
            life.role,
            settings,
            &binary.path,
        ));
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
    agent.watched.send_replace(Some(Subject::of(agent, assignment)));
    Ok(())
}
