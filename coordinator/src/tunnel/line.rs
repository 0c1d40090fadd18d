//! Where connections that wait for one node meet that node's held requests.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use muster_common::ids::NodeId;
use muster_common::text::printable;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::Stream;

/// An agent holds three. The rest is room for those that it has lost without our knowing.
const MOST_STANDING_BY: usize = 16;
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_ANSWER: usize = 1024;

/// Whether a node's agent knows of tunnels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    Earlier,
    Current,
}

/// A stream to a controller's API server, or the controller's reason for giving none.
pub(super) type Answer = (NodeId, Result<Stream, String>);

/// A waiting connection, as put to one controller.
pub struct Offer {
    node: NodeId,
    answers: mpsc::Sender<Answer>,
}

impl Offer {
    /// Passes the agent's answer on. If none comes, the caller has asked again by then.
    pub async fn complete(self, upgrade: OnUpgrade) {
        if let Ok(Ok(answer)) = timeout(ANSWER_LIMIT, hear(upgrade)).await {
            let _ = self.answers.try_send((self.node, answer));
        }
    }

    fn is_open(&self) -> bool {
        !self.answers.is_closed()
    }
}

async fn hear(upgrade: OnUpgrade) -> Result<Result<Stream, String>> {
    let (mut stream, mut said) = (TokioIo::new(upgrade.await?), Vec::new());
    // Byte by byte, so as to take nothing that belongs to the stream.
    while let byte = stream.read_u8().await?
        && byte != b'\n'
    {
        ensure!(said.len() < LONGEST_ANSWER);
        said.push(byte);
    }
    Ok(if said.is_empty() { Ok(stream) } else { Err(printable(&String::from_utf8_lossy(&said), 200)) })
}

#[derive(Default)]
struct State {
    offers: VecDeque<Offer>,
    standing_by: usize,
    release: Option<Release>,
    carried: Option<Instant>,
}

/// A line exists only while a request or a connection holds it.
#[derive(Default, Clone)]
pub(super) struct Lines(Arc<Mutex<HashMap<NodeId, Weak<Line>>>>);

impl Lines {
    pub fn to(&self, node: &NodeId) -> Arc<Line> {
        let mut lines = self.0.lock().expect("no holder panics");
        lines.get(node).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::new(Line { node: node.clone(), state: Default::default(), among: self.clone() });
            lines.insert(node.clone(), Arc::downgrade(&line));
            line
        })
    }
}

pub(super) struct Line {
    node: NodeId,
    state: watch::Sender<State>,
    among: Lines,
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut lines = self.among.0.lock().expect("no holder panics");
        // Another may have taken its place already.
        if lines.get(&self.node).is_some_and(|line| line.strong_count() == 0) {
            lines.remove(&self.node);
        }
    }
}

impl Line {
    /// `None` if the agent has not been heard.
    pub fn release(&self) -> Option<Release> {
        self.state.borrow().release
    }

    pub fn note_release(&self, release: Release) {
        self.state.send_modify(|state| state.release = Some(release));
    }

    pub fn last_carried(&self) -> Option<Instant> {
        self.state.borrow().carried
    }

    pub fn note_carried(&self) {
        self.state.send_modify(|state| state.carried = Some(Instant::now()));
    }

    /// Does nothing while the same caller's last offer is untaken.
    pub fn offer(&self, answers: &mpsc::Sender<Answer>) {
        self.state.send_modify(|state| {
            state.offers.retain(Offer::is_open);
            if !state.offers.iter().any(|offer| offer.answers.same_channel(answers)) {
                state.offers.push_back(Offer { node: self.node.clone(), answers: answers.clone() });
            }
        });
    }

    /// Ends when there is an offer, and no request to take it.
    pub async fn unattended(&self) {
        let is_so = |state: &State| state.standing_by == 0 && state.offers.iter().any(Offer::is_open);
        let _ = self.state.subscribe().wait_for(is_so).await;
    }

    pub async fn next_offer(&self) -> Result<Offer> {
        let _place = Place::take(self).context("this node has too many requests waiting for the tunnel")?;
        let (mut changes, mut taken) = (self.state.subscribe(), None);
        loop {
            self.state.send_if_modified(|state| {
                taken = std::iter::from_fn(|| state.offers.pop_front()).find(Offer::is_open);
                false
            });
            match taken.take() {
                Some(offer) => return Ok(offer),
                None => changes.changed().await?,
            }
        }
    }
}

/// Counts a request as standing by until it ends, or its agent hangs up.
struct Place<'a>(&'a Line);

impl<'a> Place<'a> {
    fn take(line: &'a Line) -> Option<Self> {
        let taken = line.state.send_if_modified(|state| {
            let has_room = state.standing_by < MOST_STANDING_BY;
            state.standing_by += usize::from(has_room);
            has_room
        });
        taken.then(|| Self(line))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.state.send_modify(|state| state.standing_by -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_line_keeps_few_requests_one_offer_per_caller_and_nothing_afterwards() {
        let lines = Lines::default();
        let line = lines.to(&NodeId::random());
        let places: Vec<_> = std::iter::from_fn(|| Place::take(&line)).collect();
        assert_eq!(places.len(), MOST_STANDING_BY);
        let (answers, _caller) = mpsc::channel(1);
        line.offer(&answers);
        line.offer(&answers);
        line.offer(&mpsc::channel(1).0);
        assert!(line.unattended().now_or_never().is_none());

        drop(places);
        assert!(line.unattended().now_or_never().is_some());
        assert!(line.next_offer().now_or_never().unwrap().is_ok());
        assert!(line.next_offer().now_or_never().is_none());
        drop(line);
        assert!(lines.0.lock().unwrap().is_empty());
    }
}
