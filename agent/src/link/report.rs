//! The loop that tells the coordinator of every change.

use std::time::Duration;

use hyper::header::HeaderName;
use muster_common::image::data_folder;
use muster_common::wire::{HEARTBEAT, NodeState, RefusalCode, Report, USAGE_HEADER, route};
use tokio::time::timeout;

use super::Link;
use super::receive::usual_cap;
use super::session::Session;
use super::trouble::Trouble;
use crate::agent::{Agent, announce};
use crate::backoff::{Backoff, PATIENT};
use crate::net::Request;
use crate::system::usage::Meter;

/// How long a restarted agent looks around before it reports, so that a ready node does not flicker.
const FIRST_LOOK: Duration = Duration::from_secs(2);

/// Ends once the node has been removed.
pub async fn report(agent: &Agent, link: &Link) {
    // A known node that named no agent would look like one that cannot update itself.
    if link.identity.borrow().is_some() {
        let _ = link.introduced.subscribe().wait_for(|introduced| *introduced).await;
    }
    link.enrolled().await;
    let mut reports = agent.board.report.subscribe();
    if agent.record().life.is_some_and(|life| life.was_ready) {
        let ready =
            |report: &Option<Report>| report.as_ref().is_some_and(|report| report.state == NodeState::Ready);
        let _ = timeout(FIRST_LOOK, reports.wait_for(ready)).await;
    }
    let mut session = Session::new(link);
    let (mut backoff, mut meter) = (Backoff::default(), Meter::default());
    while !agent.record().removed {
        agent.post_facts();
        let distro = agent.inbox.borrow().delivery.as_ref().map(|delivery| delivery.assignment.distro);
        let usage = meter.read(&agent.root, distro.map_or("/var/lib", data_folder));
        let request = Request::post(route::REPORT, &*reports.borrow_and_update())
            .header(HeaderName::from_static(USAGE_HEADER), serde_json::to_string(&usage).unwrap_or_default());
        let stored = match session.send(&request).await {
            Err(Trouble::Dates) => Session::ignoring_dates(link).send(&request).await,
            stored => stored,
        };
        match stored {
            Ok(_) => {
                backoff.reset();
                announce(&link.reported, true);
                let _ = timeout(HEARTBEAT, reports.changed()).await;
            }
            // The receiving loop meets all other trouble too, and acts on it.
            Err(trouble) => {
                if trouble.code() == Some(RefusalCode::BadRequest) {
                    agent.board.alert(&trouble.reason());
                }
                let unknown = trouble.code() == Some(RefusalCode::UnknownNode);
                link.pause(trouble.pause(&mut backoff, if unknown { PATIENT } else { usual_cap(agent) }))
                    .await;
            }
        }
    }
}
