//! The loop that tells the coordinator of every change.

use std::time::Duration;

use muster_common::wire::{HEARTBEAT, NodeState, RefusalCode, Report, route};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Link;
use super::pulse::paced;
use super::receive::usual_cap;
use super::session::Session;
use super::trouble::Trouble;
use crate::agent::{Agent, announce};
use crate::backoff::{Backoff, PATIENT};
use crate::net::Request;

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
    let mut backoff = Backoff::default();
    while !agent.record().removed {
        agent.post_facts();
        let request = Request::post(route::REPORT, &*reports.borrow_and_update());
        let (request, sent) = (link.pulse.with_usage(agent, request), Instant::now());
        let stored = match session.send(&request).await {
            Err(Trouble::Dates) => Session::ignoring_dates(link).send(&request).await,
            stored => stored,
        };
        match stored {
            Ok(answer) => {
                link.pulse.take_answer_to_report(sent, &request, &answer);
                backoff.reset();
                announce(&link.reported, true);
                until_due(agent, link, &mut reports, &mut session).await;
            }
            // The receiving loop meets all other trouble too, and acts on it.
            Err(trouble) => {
                if trouble.code() == Some(RefusalCode::BadRequest) {
                    agent.board.alert(&trouble.reason());
                }
                let unknown = trouble.code() == Some(RefusalCode::UnknownNode);
                let pause = trouble.pause(&mut backoff, if unknown { PATIENT } else { usual_cap(agent) });
                // That an overloaded coordinator answers a poll does not say that it has room for a write.
                if trouble.hint().is_some() { sleep(pause).await } else { link.pause(pause).await }
            }
        }
    }
}

/// Waits until the report has changed, or a heartbeat is neither excused nor held back.
async fn until_due(
    agent: &Agent,
    link: &Link,
    reports: &mut watch::Receiver<Option<Report>>,
    session: &mut Session<'_>,
) {
    let beat = paced(HEARTBEAT);
    let mut look_at = Instant::now() + beat;
    while timeout_at(look_at, reports.changed()).await.is_err() {
        let Some(until) = link.pulse.excused_until() else { break };
        session.close();
        agent.post_facts();
        look_at = until.min(Instant::now() + beat);
    }
    if timeout(beat, link.pulse.released()).await.is_err() {
        session.close();
        link.pulse.released().await;
    }
}
