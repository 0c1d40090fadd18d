//! Choosing the server that the distro's config joins through.

use muster_common::endpoint::Endpoint;
use muster_common::wire::{Assignment, Peer, Reason, Settings, Step};

use super::Node;
use crate::distro::{Layout, gate, ties};
use crate::halt::Halt;

impl Node<'_> {
    /// A member is past admission, so servers are probed only for one that will depend on its choice.
    pub(super) async fn server_for_member(
        &self,
        assignment: &Assignment,
        settings: &Settings,
        servers: &[Peer],
    ) -> Result<Endpoint, Halt> {
        let candidates = gate::candidates(assignment, settings, servers);
        let present = self.agent.record().life.and_then(|life| life.server);
        let listed = candidates.iter().find(|(server, _)| Some(server) == present.as_ref());
        if listed.is_none()
            && ties::depends_on_server(&self.agent.root, assignment.distro, assignment.role)
            && let Ok(answering) = gate::find_server(assignment, &candidates).await
        {
            return Ok(answering);
        }
        listed.or(candidates.first()).map(|(server, _)| server.clone()).or(present).ok_or_else(no_controller)
    }

    /// The server that a joiner's config names already.
    pub(super) fn present_server(&self) -> Result<Endpoint, Halt> {
        self.agent.record().life.and_then(|life| life.server).ok_or_else(no_controller)
    }

    /// One that admits this node now. A started joiner keeps its own unless that fails and another will do.
    pub(super) async fn server_for_joiner(
        &self,
        assignment: &Assignment,
        settings: &Settings,
        servers: &[Peer],
    ) -> Result<Endpoint, Halt> {
        let candidates = gate::candidates(assignment, settings, servers);
        let present = self.agent.record().life.and_then(|life| life.launched.and(life.server));
        let search = async {
            let Some(present) = present else {
                if candidates.is_empty() {
                    return Err(no_controller());
                }
                self.steps.begin(&Step::CONNECT, "looking for a controller that admits this node");
                return gate::find_server(assignment, &candidates).await;
            };
            let (own, others): (Vec<_>, Vec<_>) =
                candidates.iter().cloned().partition(|(server, _)| *server == present);
            if others.is_empty() || gate::find_server(assignment, &own).await.is_ok() {
                return Ok(present);
            }
            let other = gate::find_server(assignment, &others).await.ok();
            // Looked at last, since etcd may have let it in during the probes.
            let entering = Layout::of(assignment.distro).has_etcd_data(&self.agent.root);
            Ok(other.filter(|_| !entering).unwrap_or(present))
        };
        tokio::select! {
            biased;
            () = self.steps.news() => Err(Halt::Superseded),
            found = search => found,
        }
    }
}

fn no_controller() -> Halt {
    Halt::until_told(Reason::new("the order names no controller"))
}
