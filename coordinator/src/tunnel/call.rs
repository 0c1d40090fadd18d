//! Finding a controller that carries a connection.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use muster_common::ids::NodeId;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::line::{Line, Release};
use super::{Exchange, Stream};
use crate::planner::Carrier;
use crate::store::Cluster;

/// A controller's head start on the next, so that a silent one costs little.
pub(super) const STAGGER: Duration = Duration::from_secs(1);
pub(super) const PATIENCE: Duration = Duration::from_secs(8);

struct Candidate {
    carrier: Carrier,
    line: Arc<Line>,
    refusal: Option<String>,
}

impl Candidate {
    /// Why it is of no use to ask.
    fn obstacle(&self) -> Option<&str> {
        match self.line.release() {
            _ if !self.carrier.online => Some("it is offline"),
            Some(Release::Earlier) => Some("its agent is of an earlier release, which has no tunnel"),
            _ => self.refusal.as_deref(),
        }
    }

    fn excuse(&self) -> String {
        let silence = match self.line.release() {
            Some(_) => "its agent does not answer",
            None => "its agent is not connected",
        };
        format!("{}: {}", self.carrier.name, self.obstacle().unwrap_or(silence))
    }
}

impl Exchange {
    /// Why no connection could be carried now, as far as that is known without trying.
    pub fn obstacle(&self, cluster: &Cluster) -> Option<String> {
        let candidates = self.candidates(cluster);
        is_hopeless(&candidates).then(|| explain(cluster, &candidates))
    }

    pub(super) fn hears_a_carrier(&self, cluster: &Cluster) -> bool {
        self.candidates(cluster).iter().any(|candidate| candidate.line.release().is_some())
    }

    /// Asks the controllers in turn, and takes the first stream that any of them gives. One may be asked
    /// again, since a request that its agent has lost can swallow an offer.
    pub(super) async fn call(&self, cluster: &Cluster) -> Result<(NodeId, Stream), String> {
        let mut candidates = self.candidates(cluster);
        let (answers, mut answered) = mpsc::channel(candidates.len() + 1);
        let end = Instant::now() + PATIENCE;
        for turn in (0..candidates.len()).cycle() {
            if is_hopeless(&candidates) || Instant::now() >= end {
                break;
            }
            if candidates[turn].obstacle().is_some() {
                continue;
            }
            candidates[turn].line.offer(&answers);
            let Ok(Some((node, answer))) = timeout(STAGGER, answered.recv()).await else { continue };
            let Some(candidate) = candidates.iter_mut().find(|it| it.carrier.id == node) else { continue };
            match answer {
                Ok(stream) => {
                    candidate.line.note_carried();
                    return Ok((node, stream));
                }
                Err(refusal) => candidate.refusal = Some(refusal),
            }
        }
        Err(explain(cluster, &candidates))
    }

    /// The best first. One whose API is not ready is a last resort, and may be just what is to be examined.
    fn candidates(&self, cluster: &Cluster) -> Vec<Candidate> {
        let candidate =
            |carrier: Carrier| Candidate { line: self.lines.to(&carrier.id), carrier, refusal: None };
        let mut candidates: Vec<_> = cluster.state.control.carriers().map(candidate).collect();
        candidates.sort_by_cached_key(|it| {
            (!it.carrier.serving, Reverse(it.line.last_carried()), it.carrier.name.clone())
        });
        candidates
    }
}

fn is_hopeless(candidates: &[Candidate]) -> bool {
    candidates.iter().all(|candidate| candidate.obstacle().is_some())
}

fn explain(cluster: &Cluster, candidates: &[Candidate]) -> String {
    let name = cluster.name();
    if candidates.is_empty() {
        return format!("no controller of {name} is up yet to carry the tunnel; see `muster wait {name}`");
    }
    let mut excuses: Vec<_> = candidates.iter().map(Candidate::excuse).collect();
    excuses.sort();
    format!(
        "no controller of {name} can carry the tunnel ({}); see `muster describe {name}`",
        excuses.join("; ")
    )
}
