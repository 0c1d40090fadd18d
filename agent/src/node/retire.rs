//! Ending a distro's life on this machine.

use std::borrow::Cow;

use anyhow::Result;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Reason, Step, StepState};

use super::Node;
use super::steps::{Stopped, at};
use crate::agent::announce;
use crate::distro::{Layout, aside, containers};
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
        containers::kill_all(root, layout).await?;
        containers::unmount_all(root, layout).await?;
        aside::set_aside(root, layout, &Timestamp::now().to_date_time().date().to_string())?;
        // Started by hand, it would found a cluster on the empty folder.
        service.undefine()?;
        self.around_reset(Moment::After).await;
        agent.remember(|record| record.life = None)
    }
}
