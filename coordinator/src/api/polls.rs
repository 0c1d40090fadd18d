//! An agent's request for its assignment, which is held until there is news, and stands in for its heartbeat.

use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use axum::extract::{Query, Request};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_common::digest::Sha256;
use muster_common::wire::{
    HEARD_HEADER, HEARTBEAT, Instance, LOGS_HEADER, LONG_POLL, LONGEST_TURN, REPORT_AFTER_HEADER,
    REPORTED_HEADER, TUNNEL_HEADER, USAGE_HEADER, Usage, route,
};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::callers::{instance, needs_certificate};
use super::{Peer, Shared};
use crate::capacity::Share;
use crate::error::{Error, Result};
use crate::fleet::Vigil;
use crate::pki::NodeClaim;
use crate::tunnel::Release;

/// Held requests end together on these, since waking for each alone costs more than its answer.
const BEAT: Duration = Duration::from_millis(250);

/// The last beat that is no later than `time`.
fn on_a_beat(time: Instant) -> Instant {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    time - Duration::from_nanos((time.saturating_duration_since(*FIRST).as_nanos() % BEAT.as_nanos()) as u64)
}

#[derive(Deserialize)]
struct Have {
    have: Option<Sha256>,
}

/// What a request asks and says.
pub struct Poll {
    claim: NodeClaim,
    source: IpAddr,
    instance: Option<Instance>,
    have: Option<Sha256>,
    /// Whether its agent knows of heartbeats by this route, and of turns.
    is_heartbeat: bool,
    reported: Option<Sha256>,
    usage: Option<Usage>,
    sends_logs: bool,
    release: Release,
}

pub(super) fn usage(headers: &HeaderMap) -> Option<Usage> {
    serde_json::from_slice(headers.get(USAGE_HEADER)?.as_bytes()).ok()
}

impl Poll {
    /// `None` for any other request, which is the router's.
    pub fn read<B>(peer: &Peer, request: &Request<B>) -> Result<Option<Self>> {
        if request.method() != Method::GET || request.uri().path() != route::ASSIGNMENT {
            return Ok(None);
        }
        let (claim, headers) = (peer.claim.clone().ok_or_else(needs_certificate)?, request.headers());
        let Query(Have { have }) = Query::try_from_uri(request.uri()).map_err(Error::bad_request)?;
        Ok(Some(Self {
            claim,
            source: peer.address,
            instance: instance(headers),
            have,
            is_heartbeat: headers.contains_key(REPORTED_HEADER),
            reported: headers.get(REPORTED_HEADER).and_then(|value| value.to_str().ok()?.parse().ok()),
            usage: usage(headers),
            sends_logs: headers.contains_key(LOGS_HEADER),
            release: if headers.contains_key(TUNNEL_HEADER) { Release::Current } else { Release::Earlier },
        }))
    }

    /// `slot` is the connection's, and is left empty by a failure.
    pub async fn answer(self, coordinator: &Shared, slot: &mut Option<Vigil>) -> Result<Response> {
        let (vigil, news) = match slot.take() {
            Some(vigil) if vigil.confirms(self.have, self.reported) => (vigil, None),
            earlier => self.look(coordinator, earlier).await?,
        };
        if let Some(instance) = self.instance {
            coordinator
                .refuse_twin((&vigil.cluster, &vigil.node, &vigil.name), instance, self.source)
                .await?;
        }
        let is_heard = vigil.has_report(self.reported);
        // Until a request of its own has counted, it would report all through a long turn.
        let share = if is_heard { vigil.share } else { Share::BusyNode };
        let absence = self.is_heartbeat.then(|| coordinator.absence_for(share)).flatten();
        if is_heard {
            coordinator.note_usage(&vigil.node, self.usage);
        }
        if is_heard || absence.is_some() {
            coordinator.note_absence(&vigil.node, absence.unwrap_or_default());
        }
        let patience = match absence {
            Some(_) => Duration::ZERO,
            None if self.is_heartbeat => HEARTBEAT,
            None => LONG_POLL,
        };
        let (vigil, mut response) = match news {
            Some(news) => (vigil, news),
            None => self.hold(coordinator, vigil, on_a_beat(Instant::now() + patience)).await?,
        };
        let headers = response.headers_mut();
        if is_heard {
            headers.insert(HEARD_HEADER, HeaderValue::from_static("1"));
        }
        if let Some(absence) = absence {
            headers.insert(header::RETRY_AFTER, absence.as_secs().into());
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        *slot = Some(vigil);
        Ok(response)
    }

    /// With the answer, if the assignment is not the one that the node has.
    async fn look(&self, coordinator: &Shared, earlier: Option<Vigil>) -> Result<(Vigil, Option<Response>)> {
        // Boxed, since it is large, and most requests are held without it.
        let (vigil, delivery) = Box::pin(coordinator.look(&self.claim, earlier)).await?;
        let news = delivery.filter(|delivery| Some(delivery.tag) != self.have);
        let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        Ok((vigil, news.map(|delivery| (kind, delivery.json).into_response())))
    }

    async fn hold(&self, coordinator: &Shared, mut vigil: Vigil, end: Instant) -> Result<(Vigil, Response)> {
        let (node, is_controller) = (vigil.node.clone(), vigil.is_controller);
        // Outside the loop, so that the tunnel knows of the node throughout.
        let mut summons = std::pin::pin!(async {
            if !is_controller {
                std::future::pending::<()>().await;
            }
            coordinator.tunnels.summons(&node, self.release).await;
        });
        loop {
            tokio::select! {
                biased;
                () = vigil.woken() => {}
                requests = coordinator.readings.requests_for(&node, self.sends_logs) => {
                    let requests = serde_json::to_string(&requests).map_err(anyhow::Error::from)?;
                    return Ok((vigil, (StatusCode::NO_CONTENT, [(LOGS_HEADER, requests)]).into_response()));
                }
                () = &mut summons => return Ok((vigil, (StatusCode::NO_CONTENT, [(TUNNEL_HEADER, "1")]).into_response())),
                () = sleep_until(end) => return Ok((vigil, StatusCode::NO_CONTENT.into_response())),
            }
            let quiet_time = vigil.quiet_time();
            let (latest, news) = self.look(coordinator, Some(vigil)).await?;
            vigil = latest;
            if let Some(mut response) = news {
                if let Some(time) = quiet_time {
                    let millis = time.min(LONGEST_TURN).as_millis() as u64;
                    response.headers_mut().insert(REPORT_AFTER_HEADER, millis.into());
                }
                return Ok((vigil, response));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beat_gathers_what_ends_up_to_its_length_after_it() {
        let beat = on_a_beat(Instant::now() + HEARTBEAT);
        let ends =
            [Duration::ZERO, BEAT - Duration::from_nanos(1), BEAT].map(|later| on_a_beat(beat + later));
        assert_eq!(ends, [beat, beat, beat + BEAT]);
    }
}
