//! Ending a distro's life on this machine, or a worker's time in its cluster.

use std::borrow::Cow;

use anyhow::Result;
use muster_common::distro::Role;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Assignment, NodeState, Reason, Step, StepState};

use super::Node;
use super::steps::{Stopped, at};
use crate::agent::{Agent, announce};
use crate::distro::{Layout, aside, containers, ties};
use crate::host::scripts::{self, Moment};
use crate::init::Service;
use crate::progress::Condition;
use crate::state::Life;

pub const STEP: Step = Step(Cow::Borrowed("set-aside"));

impl Node<'_> {
    /// Touches nothing unless the state is one that this agent began.
    pub(super) async fn set_aside(&mut self) -> Result<(), Stopped> {
        let agent = self.agent;
        let Some(life) = agent.record().life else { return Ok(()) };
        announce(&agent.watched, None);
        // The spec's files may be among what is moved.
        self.steps.forget();
        let doing = Reason::new(format!("stopping {} and setting its state aside", life.distro));
        agent.board.post(|posts| {
            (posts.health, posts.standing.serving) = (None, false);
            if !life.ending {
                posts.work = Some(Condition::new(NodeState::Preparing, STEP, doing));
            }
        });
        agent.board.mark(&STEP, StepState::Running);
        self.end(&life).await.map_err(at(STEP))?;
        agent.board.mark(&STEP, StepState::Done);
        Ok(())
    }

    /// A controller's state is set aside. A worker keeps its data and, through a restore, its pods.
    pub(super) async fn begin_term(&mut self, assignment: &Assignment) -> Result<(), Stopped> {
        let agent = self.agent;
        agent.board.post(|posts| (posts.standing.prepared, posts.standing.staged) = (false, None));
        crate::drift::expect_changes(agent);
        match agent.record().life {
            Some(life) if life.role == Role::Worker => self.untie(&life).await.map_err(at(STEP))?,
            _ => self.set_aside().await?,
        }
        agent.remember(|record| record.term = assignment.upkeep.term).map_err(at(STEP))
    }

    async fn untie(&mut self, life: &Life) -> Result<()> {
        let agent = self.agent;
        announce(&agent.watched, None);
        self.steps.forget();
        agent.board.post(|posts| posts.health = None);
        let service = Service::new(&agent.root, Layout::of(life.distro).service(life.role))?;
        service.set_enabled(false)?;
        service.stop().await?;
        ties::untie(&agent.root, life.distro)?;
        agent.remember_of_life(|life| {
            (life.joined, life.was_ready, life.returning, life.restart_due) = (false, false, true, false);
            (life.launched, life.server, life.trial) = (None, None, None);
        })
    }

    /// For a worker that the spec disables.
    pub(super) async fn stay_out(&mut self) -> Result<(), Stopped> {
        let Some(life) = self.agent.record().life.filter(|life| life.returning) else {
            return self.set_aside().await;
        };
        if life.launched.is_some() {
            self.untie(&life).await.map_err(at(STEP))?;
        }
        let agent = self.agent;
        self.steps.run_unseen(STEP, &(), async { Ok(end_pods(agent, Layout::of(life.distro)).await?) }).await
    }

    async fn end(&self, life: &Life) -> Result<()> {
        let agent = self.agent;
        if !life.ending
            && let Err(error) = scripts::begin_reset(&agent.store)
        {
            agent.board.log(&format!("{error:#}"));
        }
        let (root, layout) = (&agent.root, Layout::of(life.distro));
        agent.remember_of_life(|life| life.ending = true)?;
        let service = Service::new(root, layout.service(life.role))?;
        service.set_enabled(false)?;
        self.around_reset(Moment::Before).await;
        service.stop().await?;
        end_pods(agent, layout).await?;
        aside::set_aside(root, layout, &Timestamp::now().to_date_time().date().to_string())?;
        // Started by hand, it would found a cluster on the empty folder.
        service.undefine()?;
        self.around_reset(Moment::After).await;
        agent.remember(|record| record.life = None)
    }
}

async fn end_pods(agent: &Agent, layout: &Layout) -> Result<()> {
    containers::kill_all(&agent.root, layout).await?;
    containers::unmount_all(&agent.root, layout).await?;
    // Not worth keeping a distro from being stopped for.
    if let Err(error) = containers::clear_network(&agent.root).await {
        agent.board.log(&format!("cannot delete the pod network's devices: {error:#}"));
    }
    Ok(())
}
