//! What the two loops share so that a request for an assignment can stand in for a report.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use hyper::header::HeaderName;
use muster_common::digest::Sha256;
use muster_common::image::data_folder;
use muster_common::wire::{
    HEARD_FOR, HEARD_HEADER, HEARTBEAT, LONG_POLL, LONGEST_TURN, REPORT_AFTER_HEADER, REPORTED_HEADER,
    USAGE_HEADER,
};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::agent::Agent;
use crate::backoff::part_of;
use crate::net::{Request, Response};
use crate::system::usage::Meter;

/// Tests shorten the protocol's times.
pub fn paced(time: Duration) -> Duration {
    #[cfg(test)]
    let time = time / crate::testing::HASTE.get();
    time
}

#[derive(Default)]
pub struct Pulse {
    /// Of the last report that was answered with a success.
    reported: Cell<Option<Sha256>>,
    /// That answer came from a coordinator that holds no request for longer than a heartbeat.
    prompt: Cell<bool>,
    excused_until: Cell<Option<Instant>>,
    held_until: watch::Sender<Option<Instant>>,
    meter: RefCell<Meter>,
}

impl Pulse {
    pub fn with_usage(&self, agent: &Agent, request: Request) -> Request {
        let distro = agent.inbox.borrow().delivery.as_ref().map(|delivery| delivery.assignment.distro);
        let usage = self.meter.borrow_mut().read(&agent.root, distro.map_or("/var/lib", data_folder));
        request
            .header(HeaderName::from_static(USAGE_HEADER), serde_json::to_string(&usage).unwrap_or_default())
    }

    /// Its limit leaves time to reach another coordinator before the node counts as offline.
    pub fn as_heartbeat(&self, agent: &Agent, poll: Request) -> Request {
        let reported = self.reported.get().map_or("none".to_owned(), |digest| digest.to_string());
        let limit = match self.prompt.get() {
            true => paced(HEARTBEAT + Duration::from_secs(5)),
            false => LONG_POLL + Duration::from_secs(10),
        };
        self.with_usage(agent, poll).header(HeaderName::from_static(REPORTED_HEADER), reported).within(limit)
    }

    /// Returns the wait for the next turn, if the coordinator has no room to hold a request.
    pub fn take_answer_to_poll(&self, sent: Instant, answer: &Response) -> Option<Duration> {
        let turn =
            answer.retry_after.map(|wait| wait.min(LONGEST_TURN)).map(|wait| wait - part_of(wait / 20));
        self.excuse(sent + turn.unwrap_or_default(), answer);
        if !answer.body.is_empty() {
            let millis =
                answer.headers.get(REPORT_AFTER_HEADER).and_then(|it| it.to_str().ok()?.parse().ok());
            let hold = millis.map(|millis| Duration::from_millis(millis).min(LONGEST_TURN));
            self.held_until.send_replace(hold.map(|hold| Instant::now() + hold));
        }
        turn
    }

    pub fn take_answer_to_report(&self, sent: Instant, report: &Request, answer: &Response) {
        self.reported.set(Some(report.digest()));
        self.prompt.set(answer.headers.contains_key(HEARD_HEADER));
        self.excuse(sent, answer);
    }

    fn excuse(&self, from: Instant, answer: &Response) {
        if answer.headers.contains_key(HEARD_HEADER) {
            self.excused_until.set(self.excused_until.get().max(Some(from + paced(HEARD_FOR))));
        }
    }

    /// Until when an unchanged report is not due, if that is still to come.
    pub fn excused_until(&self) -> Option<Instant> {
        self.excused_until.get().filter(|until| *until > Instant::now())
    }

    /// A run's first report is never held: an update of the agent waits for it, and no poll stands in for it.
    pub async fn released(&self) {
        let mut holds = self.held_until.subscribe();
        loop {
            let until = holds.borrow_and_update().filter(|_| self.reported.get().is_some());
            let Some(until) = until else { return };
            if timeout_at(until, holds.changed()).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(heard: bool, turn: Option<u64>) -> Response {
        let headers = heard.then(|| (HeaderName::from_static(HEARD_HEADER), 1.into())).into_iter().collect();
        let retry_after = turn.map(Duration::from_secs);
        Response { status: hyper::StatusCode::NO_CONTENT, headers, retry_after, body: Default::default() }
    }

    #[test]
    fn an_excuse_lasts_over_the_turn_and_is_never_shortened() {
        let (pulse, sent) = (Pulse::default(), Instant::now());
        assert!(pulse.take_answer_to_poll(sent, &answer(false, Some(100))).is_some());
        assert_eq!(pulse.excused_until(), None);
        let turn = pulse.take_answer_to_poll(sent, &answer(true, Some(u64::MAX))).unwrap();
        assert!(LONGEST_TURN * 19 / 20 <= turn && turn <= LONGEST_TURN, "{turn:?}");
        assert_eq!(pulse.take_answer_to_poll(sent, &answer(true, None)), None);
        assert_eq!(pulse.excused_until(), Some(sent + turn + HEARD_FOR));
    }
}
