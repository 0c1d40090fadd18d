//! What the host's resources get from a node's agent.

use std::collections::BTreeMap;
use std::path::Path;

use muster_common::secret::Secret;
use muster_common::wire::{Assignment, Order, Pending, Remote, Setup};

use crate::agent::Agent;
use crate::distro::proxy;
use crate::halt::Halt;
use crate::host::{Change, Later, Surroundings};
use crate::link::Link;
use crate::system::network::Network;

pub struct Enrolled<'a> {
    pub agent: &'a Agent,
    pub link: &'a Link,
    /// What the present pass began with.
    pub assignment: &'a Assignment,
}

impl Enrolled<'_> {
    /// Ends when there is word that must not wait for the work at hand, or that no longer wants it.
    async fn urgent_word(&self, still_wanted: &dyn Fn(&Setup) -> bool) {
        let overtakes = |new: &Assignment| {
            let record = self.agent.record();
            let urgent = match new.order {
                Order::StandDown { .. } => true,
                // Its config is yet to be made one that can only join.
                Order::Serve { .. } => record.life.is_some(),
                _ => false,
            };
            record.removed
                || is_withdrawn(&new.setup, still_wanted)
                || (urgent && new.order != self.assignment.order && !record.joined())
        };
        let mut inbox = self.agent.inbox.subscribe();
        let _ = inbox
            .wait_for(|inbox| inbox.delivery.as_ref().is_some_and(|new| overtakes(&new.assignment)))
            .await;
    }
}

/// A setup that is awaited, as while the coordinator fetches a file, says nothing yet.
fn is_withdrawn(setup: &Pending<Setup>, still_wanted: &dyn Fn(&Setup) -> bool) -> bool {
    matches!(setup, Pending::Ready(setup) if !still_wanted(setup))
}

impl Surroundings for Enrolled<'_> {
    fn download<'a>(&'a self, remote: &'a Remote, to: &'a Path) -> Later<'a, Result<(), Halt>> {
        let still_wanted = |setup: &Setup| setup.remotes().any(|wanted| wanted.sha256 == remote.sha256);
        Box::pin(async move {
            tokio::select! {
                biased;
                () = self.urgent_word(&still_wanted) => Err(Halt::Superseded),
                fetched = self.link.fetch(remote.sha256, to) => {
                    fetched.map_err(|reason| Halt::Failed { reason, log: Vec::new() })
                }
            }
        })
    }

    fn reaches_coordinator(&self) -> Later<'_, Option<bool>> {
        Box::pin(async { Some(self.link.answers().await) })
    }

    fn overtaken<'a>(&'a self, script: &'a Secret) -> Later<'a, ()> {
        Box::pin(async { self.urgent_word(&|setup| setup.host.has_script(script)).await })
    }

    /// Once the distro has state here, the machine may be carrying a quorum or pods.
    fn may_reboot(&self) -> bool {
        self.agent.record().life.is_none()
    }

    fn proxy_environment(&self) -> BTreeMap<String, String> {
        let Pending::Ready(Setup { settings, .. }) = &self.assignment.setup else { return BTreeMap::new() };
        let own = Network::read(&self.agent.root)
            .ok()
            .and_then(|network| Some(network.choose(&settings.node_ip).ok()?.ip));
        let proxy = settings.proxy.as_ref().filter(|proxy| !proxy.images_only);
        proxy.map(|proxy| proxy::environment(proxy, self.assignment, own)).unwrap_or_default()
    }

    fn changed(&self, change: Change) {
        self.agent.board.log(&change.to_string());
        crate::drift::changed(self.agent, &change);
    }
}

#[cfg(test)]
mod tests {
    use muster_common::wire::Reason;

    use super::*;

    #[test]
    fn a_script_is_not_killed_because_the_coordinator_is_fetching_a_file() {
        assert!(!is_withdrawn(&Pending::Awaited(Reason::new("downloading")), &|_| false));
        assert!(is_withdrawn(&Pending::Ready(Setup::default()), &|_| false));
    }
}
