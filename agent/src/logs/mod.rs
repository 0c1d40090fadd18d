//! The loop that sends the logs that operators ask for.

mod feed;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use feed::Feed;
use feed::Files;
use muster_common::digest::Sha256;
use muster_common::wire::{LOG_PULSE, LOGS_ROUTE, LogBatch, LogEnd, LogRequest, LogSource, Pending};

use crate::agent::Agent;
use crate::distro::Layout;
use crate::init::{AGENT_SERVICE, Service};
use crate::link::{Link, Session};
use crate::net::Request;
use crate::system::fs;

const PACE: Duration = Duration::from_secs(1);
/// Even with every character escaped, a batch stays within what the coordinator takes.
const BATCH_BYTES: usize = 96 << 10;
const WITH_TIMES: &str = "short-iso";

pub async fn serve(agent: &Agent, link: &Link) {
    let mut asked = link.log_requests.subscribe();
    while asked.changed().await.is_ok() {
        asked.mark_changed();
        let (mut session, mut readings) = (Session::new(link), Vec::<Reading>::new());
        loop {
            if asked.has_changed().unwrap_or(false) {
                for request in asked.borrow_and_update().iter() {
                    if readings.iter().all(|reading| reading.request.id != request.id) {
                        readings.push(Reading {
                            request: request.clone(),
                            feed: None,
                            batches: 0,
                            sent: None,
                        });
                    }
                }
            }
            for mut reading in std::mem::take(&mut readings) {
                if Box::pin(reading.advance(agent, &mut session)).await {
                    readings.push(reading);
                }
            }
            if readings.is_empty() {
                break;
            }
            if tokio::time::timeout(PACE, asked.changed()).await.is_ok() {
                asked.mark_changed();
            }
        }
    }
}

struct Reading {
    request: LogRequest,
    feed: Option<Feed>,
    batches: u64,
    sent: Option<Instant>,
}

impl Reading {
    /// Sends what is new, and says whether to go on.
    async fn advance(&mut self, agent: &Agent, session: &mut Session<'_>) -> bool {
        let (lines, end) = match self.read(agent).await {
            Ok(lines) => (lines, (!self.request.follow).then_some(LogEnd::Complete)),
            Err(error) => (Vec::new(), Some(LogEnd::Failed(agent.board.masked(&format!("{error:#}"))))),
        };
        if lines.is_empty() && end.is_none() && self.sent.is_some_and(|at| at.elapsed() < LOG_PULSE) {
            return true;
        }
        let mut rest = lines.iter();
        loop {
            let (mut lines, mut bytes) = (Vec::new(), 0);
            while bytes < BATCH_BYTES
                && let Some(line) = rest.next()
            {
                let line = agent.board.masked(line);
                bytes += line.len() + 1;
                lines.push(line);
            }
            let last = rest.len() == 0;
            let (id, number) = (self.request.id.clone(), self.batches);
            let batch = LogBatch { id, number, lines, end: end.clone().filter(|_| last) };
            // Either nobody reads any more, or the reader is about to be told that the log broke off.
            if session.send(&Request::post(LOGS_ROUTE, &batch)).await.is_err() {
                return false;
            }
            (self.batches, self.sent) = (number + 1, Some(Instant::now()));
            if last {
                return end.is_none();
            }
        }
    }

    async fn read(&mut self, agent: &Agent) -> Result<Vec<String>> {
        let feed = match &mut self.feed {
            Some(feed) => feed,
            unopened => unopened.insert(open(agent, &self.request)?),
        };
        if let (Feed::Files(files), LogSource::Commands) = (&mut *feed, self.request.source) {
            files.listed = outputs_of_commands(agent)?;
        }
        if self.batches == 0 { feed.latest(self.request.lines).await } else { feed.news().await }
    }
}

fn open(agent: &Agent, request: &LogRequest) -> Result<Feed> {
    match request.source {
        LogSource::Commands => Ok(Feed::Files(Files::default())),
        LogSource::Agent => Ok(Service::new(&agent.root, AGENT_SERVICE)?.feed(WITH_TIMES)),
        LogSource::Distro => {
            let delivery = agent.inbox.borrow().delivery.clone().context("it has no assignment yet")?;
            let (distro, role) = (delivery.assignment.distro, delivery.assignment.role);
            let service = Service::new(&agent.root, Layout::of(distro).service(role))?;
            ensure!(request.follow || service.is_defined(), "{distro} has not been started there yet");
            Ok(service.feed(WITH_TIMES))
        }
    }
}

/// Oldest first. A `run` script that has left the spec is not among them: the mask may not know its secrets.
fn outputs_of_commands(agent: &Agent) -> Result<Vec<(PathBuf, Option<String>)>> {
    let delivery = agent.inbox.borrow().delivery.clone();
    let Some(Pending::Ready(setup)) = delivery.as_ref().map(|delivery| &delivery.assignment.setup) else {
        return Ok(Vec::new());
    };
    let scripts: Vec<Sha256> = setup.host.run.iter().map(|script| Sha256::of(script.expose())).collect();
    let titled = |path: PathBuf| {
        let stem = path.file_name()?.to_str()?.strip_suffix(".log")?;
        let title = match stem.parse::<Sha256>() {
            Ok(digest) => format!("script {} of `run`", scripts.iter().position(|it| *it == digest)? + 1),
            Err(_) => {
                let (hook, number) = stem.rsplit_once('-')?;
                format!("script {number} of `hooks.{}`", hook.replace('-', "."))
            }
        };
        Some((path.metadata().ok()?.modified().ok()?, path, title))
    };
    let mut found: Vec<_> = fs::list(&agent.store.path("run"))?.into_iter().filter_map(titled).collect();
    found.sort_unstable();
    Ok(found.into_iter().map(|(_, path, title)| (path, Some(title))).collect())
}
