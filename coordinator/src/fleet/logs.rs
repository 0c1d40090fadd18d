//! Passes a node's log from its agent to an operator. Nothing of it is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_common::ids::{NodeId, NodeName, ReadingId};
use muster_common::text::printable;
use muster_common::wire::{LogBatch, LogEnd, LogRequest};
use reqwest::Method;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::Coordinator;
use crate::error::{Error, Result};
use crate::peers;
use crate::store::{Node, Notice};

const MOST_READINGS: usize = 64;
const MOST_PER_NODE: usize = 8;
/// What is held for an operator who reads slowly.
const QUEUED_BATCHES: usize = 16;
/// Less than an agent waits for its answer.
const READER_LIMIT: Duration = Duration::from_secs(5);
const AGENT_LIMIT: Duration = Duration::from_secs(25);
/// The agent's own bound, and the mark that it ends a cut line with.
const LONGEST_LINE: usize = 601;

/// Text, and whether it is the last.
type Piece = Result<(String, bool)>;

struct Entry {
    node: NodeId,
    name: NodeName,
    request: LogRequest,
    next_batch: u64,
    pieces: mpsc::Sender<Piece>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// What is read at other coordinators and has yet to begin, with when that became known.
    elsewhere: Vec<(NodeId, LogRequest, Instant)>,
}

/// Only a new reading wakes those who watch.
#[derive(Default)]
pub struct Readings(watch::Sender<State>);

impl State {
    fn requests_for(&self, node: &NodeId, understood: bool) -> Vec<LogRequest> {
        let here = self.entries.iter().filter(|it| it.node == *node && it.next_batch == 0);
        if understood {
            let elsewhere =
                self.elsewhere.iter().filter(|(of, _, since)| of == node && since.elapsed() < AGENT_LIMIT);
            return here
                .map(|it| &it.request)
                .chain(elsewhere.map(|(_, request, _)| request))
                .cloned()
                .collect();
        }
        for entry in here {
            let _ = entry.pieces.try_send(Err(Error::conflict(format!(
                "the agent of {} is of an earlier release, and sends no logs; `muster rollout status` shows \
                 whether it is being updated",
                entry.name
            ))));
        }
        Vec::new()
    }
}

fn unread() -> Error {
    Error::not_found("nobody reads this log any more")
}

impl Readings {
    /// Runs beside a node's wait for an assignment, and ends with what is asked of the node.
    pub async fn requests_for(&self, node: &NodeId, understood: bool) -> Vec<LogRequest> {
        let mut changes = self.0.subscribe();
        loop {
            let requests = changes.borrow_and_update().requests_for(node, understood);
            if !requests.is_empty() {
                return requests;
            }
            let _ = changes.changed().await;
        }
    }

    pub(super) fn note_wanted(&self, node: NodeId, request: LogRequest) {
        self.0.send_modify(|state| {
            state.elsewhere.retain(|(.., since)| since.elapsed() < AGENT_LIMIT);
            state.elsewhere.push((node, request, Instant::now()));
        });
    }

    async fn take(&self, node: &NodeId, batch: &LogBatch) -> Result<()> {
        let mut found = None;
        self.0.send_if_modified(|state| {
            if let Some(entry) =
                state.entries.iter_mut().find(|it| it.node == *node && it.request.id == batch.id)
            {
                let is_new = batch.number == entry.next_batch;
                entry.next_batch += u64::from(is_new);
                found = Some((entry.pieces.clone(), entry.name.clone(), is_new));
            }
            false
        });
        let (pieces, name, is_new) = found.ok_or_else(unread)?;
        if !is_new {
            return Ok(());
        }
        let piece = match &batch.end {
            Some(LogEnd::Failed(why)) => Err(Error::unavailable(format!(
                "{name} cannot send this log: {}",
                printable(why, LONGEST_LINE)
            ))),
            end => {
                Ok((batch.lines.iter().map(|it| printable(it, LONGEST_LINE) + "\n").collect(), end.is_some()))
            }
        };
        pieces.send_timeout(piece, READER_LIMIT).await.map_err(|_| {
            self.close(&batch.id);
            unread()
        })
    }

    pub(super) fn close(&self, id: &ReadingId) {
        self.0.send_if_modified(|state| {
            state.entries.retain(|entry| entry.request.id != *id);
            state.elsewhere.retain(|(_, request, _)| request.id != *id);
            false
        });
    }
}

/// One operator's reading of one log. Dropping it tells the agent to stop.
pub struct Reading {
    coordinator: Arc<Coordinator>,
    id: ReadingId,
    name: NodeName,
    pieces: mpsc::Receiver<Piece>,
    ended: bool,
}

impl Reading {
    /// Whole lines, or none while the log is quiet. `None` after the last.
    pub async fn next(&mut self) -> Result<Option<String>> {
        if self.ended {
            return Ok(None);
        }
        let silent = || {
            let seconds = AGENT_LIMIT.as_secs();
            Error::unavailable(format!("the agent of {} has not answered for {seconds} s", self.name))
        };
        let piece = timeout(AGENT_LIMIT, self.pieces.recv()).await.map_err(|_| silent())?;
        let (text, last) = piece.ok_or_else(|| Error::unavailable("the log was read too slowly"))??;
        self.ended = last;
        Ok(Some(text))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.coordinator.readings.close(&self.id);
        self.coordinator.tell_peers(Notice::LogSettled(self.id.clone()));
    }
}

impl Coordinator {
    pub fn read_log(self: &Arc<Self>, node: &Node, request: LogRequest) -> Result<Reading> {
        let name = node.name.clone();
        if !node.is_admitted() {
            return Err(Error::conflict(format!("{name} has not been admitted, so it sends no logs")));
        }
        if node.offline {
            return Err(Error::unavailable(format!(
                "{name} is offline, and its logs are on the machine; `muster describe {name}` shows what it said last"
            )));
        }
        let (id, (sender, pieces)) = (request.id.clone(), mpsc::channel(QUEUED_BATCHES));
        let wanted = Notice::LogWanted(node.id.clone(), request.clone());
        let opened = self.readings.0.send_if_modified(|State { entries, .. }| {
            let of_node = entries.iter().filter(|entry| entry.node == node.id).count();
            let has_room = entries.len() < MOST_READINGS && of_node < MOST_PER_NODE;
            if has_room {
                let (node, name) = (node.id.clone(), name.clone());
                entries.push(Entry { node, name, request, next_batch: 0, pieces: sender });
            }
            has_room
        });
        if !opened {
            return Err(Error::unavailable(format!(
                "at most {MOST_PER_NODE} logs of a node, and {MOST_READINGS} in all, can be read at once; close one"
            )));
        }
        self.tell_peers(wanted);
        Ok(Reading { coordinator: self.clone(), id, name, pieces, ended: false })
    }

    /// From an agent, whose reader may be at any coordinator.
    pub async fn take_log(self: &Arc<Self>, node: &NodeId, batch: &LogBatch) -> Result<()> {
        let mut outcome = self.pass_to_reader(node, batch).await;
        for peer in self.peers.others() {
            if outcome.is_ok() {
                break;
            }
            let request = self.peers.request(&peer, Method::POST, &format!("logs/{node}"));
            match request.json(batch).timeout(peers::PATIENCE).send().await {
                Ok(response) if response.status().is_success() => outcome = Ok(()),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot pass a log on to {}: {:#}", peer.url, anyhow::anyhow!(error))
                }
            }
        }
        outcome
    }

    pub async fn pass_to_reader(self: &Arc<Self>, node: &NodeId, batch: &LogBatch) -> Result<()> {
        self.readings.take(node, batch).await?;
        if batch.number == 0 {
            self.tell_peers(Notice::LogSettled(batch.id.clone()));
        }
        Ok(())
    }
}
