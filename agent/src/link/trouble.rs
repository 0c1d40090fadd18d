//! What can go wrong between a node and its coordinator.

use std::time::Duration;

use muster_common::endpoint::CoordinatorUrl;
use muster_common::wire::{Reason, Refusal, RefusalCode};
use rustls::CertificateError;

use crate::backoff::{Backoff, part_of};
use crate::halt::reason_of;
use crate::net::Response;

/// A mistaken `Retry-After` must not silence a node for long.
const LONGEST_HINT: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub enum Trouble {
    Refused {
        refusal: Refusal,
        retry_after: Option<Duration>,
    },
    /// By this machine's clock, the coordinator's certificate is not valid now.
    Dates,
    WrongCa(CoordinatorUrl),
    Unreachable(String),
    /// The fault is on this machine, or in what the coordinator sent.
    Other(anyhow::Error),
}

impl Trouble {
    pub fn of_connecting(url: &CoordinatorUrl, error: &anyhow::Error) -> Self {
        use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
        let tls = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
        match tls {
            Some(rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => Self::Dates,
            Some(rustls::Error::InvalidCertificate(_)) => Self::WrongCa(url.clone()),
            _ => Self::Unreachable(format!("{url}: {error:#}")),
        }
    }

    pub fn of_answer(response: &Response) -> Self {
        let unexplained = |_| Refusal::new(RefusalCode::Other, format!("it answered {}", response.status));
        Self::Refused {
            refusal: response.json().unwrap_or_else(unexplained),
            retry_after: response.retry_after,
        }
    }

    pub fn code(&self) -> Option<RefusalCode> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal.code),
            _ => None,
        }
    }

    /// How long an overloaded coordinator asks to be left alone.
    pub fn hint(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => retry_after.map(|hint| hint.min(LONGEST_HINT)),
            _ => None,
        }
    }

    /// Nodes that were turned away together come back spread over as long again as the hint.
    pub fn pause(&self, backoff: &mut Backoff, cap: Duration) -> Duration {
        backoff.next(cap) + self.hint().map_or(Duration::ZERO, |hint| hint + part_of(hint))
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Refused { refusal, .. } => Reason::new(match refusal.code {
                RefusalCode::TokenRefused => {
                    format!("the coordinator refused to enroll this machine: {refusal}")
                }
                RefusalCode::NotAdmittedYet => format!("not admitted yet: {refusal}"),
                RefusalCode::NodeRemoved => format!("the coordinator has removed this node: {refusal}"),
                RefusalCode::IdentityInUse => format!("this machine is a clone: {refusal}"),
                RefusalCode::UnknownNode => {
                    format!("the coordinator does not know this node, which is left as it is: {refusal}")
                }
                _ => format!("the coordinator refused a request: {refusal}"),
            }),
            Self::Dates => Reason::new("by this machine's clock, the coordinator's certificate is not valid")
                .with_fix("check the clocks of both machines"),
            Self::WrongCa(url) => Reason::new(format!("{url} does not hold the CA that this node trusts"))
                .with_fix(
                    "take new user-data from this coordinator, or let the proxy before it pass TLS through",
                ),
            Self::Unreachable(why) => Reason::new(format!("cannot reach the coordinator at {why}"))
                .with_fix("check that it runs, and this machine's network; the agent keeps trying"),
            Self::Other(error) => reason_of(error),
        }
    }
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_kept_and_spreads_nodes_out_in_proportion() {
        let refusal = Refusal::new(RefusalCode::Unavailable, "busy");
        let trouble = Trouble::Refused { refusal, retry_after: Some(Duration::from_secs(100)) };
        let pauses = [(); 200].map(|()| trouble.pause(&mut Backoff::default(), Duration::ZERO).as_secs());
        let (least, most) = (pauses.iter().min().unwrap(), pauses.iter().max().unwrap());
        assert!((100..125).contains(least) && (175..200).contains(most), "{least} to {most}");
    }
}
