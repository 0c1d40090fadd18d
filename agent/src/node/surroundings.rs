//! What the host's resources get from a node's agent.

use std::collections::BTreeMap;
use std::path::Path;

use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Order, Pending, Remote};

use crate::agent::Agent;
use crate::halt::Halt;
use crate::host::{Change, Later, Surroundings};
use crate::link::Link;

pub struct Enrolled<'a> {
    pub agent: &'a Agent,
    pub link: &'a Link,
    /// What the present pass began with.
    pub assignment: &'a Assignment,
}

impl Surroundings for Enrolled<'_> {
    fn download<'a>(&'a self, _: &'a Remote, _: &'a Path) -> Later<'a, Result<(), Halt>> {
        Box::pin(async { Err(Halt::failed("this agent cannot fetch a URL", "use a file as `source`")) })
    }

    fn reaches_coordinator(&self) -> Later<'_, Option<bool>> {
        Box::pin(async { Some(self.link.answers().await) })
    }

    fn overtaken<'a>(&'a self, script: &'a Secret) -> Later<'a, ()> {
        let overtakes = |new: &Assignment| {
            let record = self.agent.record();
            let urgent = match new.order {
                Order::StandDown { .. } => true,
                // Its config is yet to be made one that can only join.
                Order::Serve { .. } => record.life.is_some(),
                _ => false,
            };
            let assigned = matches!(&new.setup, Pending::Ready(setup) if setup.host.has_script(script));
            record.removed || !assigned || (urgent && new.order != self.assignment.order && !record.joined())
        };
        Box::pin(async move {
            let mut inbox = self.agent.inbox.subscribe();
            let _ = inbox
                .wait_for(|inbox| inbox.delivery.as_ref().is_some_and(|new| overtakes(&new.assignment)))
                .await;
        })
    }

    /// Once the distro has state here, the machine may be carrying a quorum or pods.
    fn may_reboot(&self) -> bool {
        self.agent.record().life.is_none()
    }

    fn proxy_environment(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn changed(&self, change: Change) {
        self.agent.board.log(&change.to_string());
    }
}
