//! Whether a newcomer gets a seat, and under what name. No I/O.

use muster_common::ids::NodeName;
use muster_common::spec::{NodeEntry, Spec};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{ApprovalCode, Hooks, Reason};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::diff::redact;
use crate::store::{Cluster, Token};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TokenState {
    Active,
    Revoked,
    Expired,
    UsedUp,
}

impl TokenState {
    pub fn of(token: &Token, now: Timestamp) -> Self {
        if token.revoked {
            Self::Revoked
        } else if token.terms.expires_at.is_some_and(|end| end <= now) {
            Self::Expired
        } else if token.terms.most_uses.is_some_and(|most| token.uses >= most) {
            Self::UsedUp
        } else {
            Self::Active
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Revoked => "revoked",
            Self::Expired => "expired",
            Self::UsedUp => "used up",
        }
    }
}

pub(super) struct Application<'a> {
    pub cluster: &'a Cluster,
    pub token: &'a Token,
    pub seats_taken: u32,
    pub approved: bool,
    /// AWS has signed for it, and the pool trusts its account.
    pub identified: bool,
    /// The name that it would like, and whether another node has that.
    pub wanted: &'a NodeName,
    pub wanted_is_taken: bool,
    /// The name that it is listed under.
    pub listed_as: &'a NodeName,
}

pub(super) enum Obstacle {
    /// With the cause.
    Approval(String),
    Other(Reason),
}

impl Obstacle {
    /// The machine and the operator read the same words, and so the same code.
    pub fn reason(self, name: &NodeName, code: &ApprovalCode) -> Reason {
        match self {
            Self::Approval(cause) => Reason::new(format!("{cause}; its code is {code}")).with_fix(format!(
                "if your machine's console shows this code, run `muster node approve {name} --code {code}`"
            )),
            Self::Other(reason) => reason,
        }
    }
}

/// Why the newcomer must wait, if it must.
pub(super) fn obstacle(application: &Application<'_>) -> Option<Obstacle> {
    let Application { cluster, token, wanted, listed_as, .. } = *application;
    let (pool, spec) = (&token.terms.pool, cluster.spec());
    let seats = spec.pools.get(pool).map_or(Some(0), |pool| pool.seats());
    // An entry may be meant for a controller, whose secrets a free seat for a worker must not unlock.
    let is_worker = spec.pools.get(pool).is_none_or(|pool| !pool.role.is_controller());
    let is_guarded = |entry: &NodeEntry| seats.is_none() || (is_worker && may_hold_secrets(entry, spec));
    let own_token = token.terms.name.is_some();
    let vouched_for = own_token || application.approved;
    let is_manual = spec.pools.get(pool).is_some_and(|pool| pool.enrollment.is_manual());
    let or_own_token = "(user-data made with --name needs none)";
    if is_manual && !application.approved {
        Some(Obstacle::Approval(format!("a newcomer to pool {pool} needs approval")))
    } else if let Some(seats) = seats.filter(|seats| application.seats_taken >= *seats) {
        let cause = format!(
            "pool {pool} is full ({seats} of {seats}); it waits for a seat, which `muster node replace` frees"
        );
        let fix = "run `muster node replace NODE` on the node that it succeeds, or raise `count`";
        Some(Obstacle::Other(Reason::new(cause).with_fix(fix)))
    } else if own_token && application.wanted_is_taken {
        let cause = format!("its token names it {wanted}, and that name is still in use");
        let fix = format!("if it succeeds that node, run `muster node replace {wanted}`");
        Some(Obstacle::Other(Reason::new(cause).with_fix(fix)))
    } else if !vouched_for && !application.identified && cluster.state.filled_pools.contains(pool) {
        let cause = format!("pool {pool} has been full, so a new controller needs approval {or_own_token}");
        Some(Obstacle::Approval(cause))
    } else if !vouched_for && spec.nodes.get(listed_as).is_some_and(is_guarded) {
        // An instance proves its account, and nothing about the name that it asks for.
        let cause =
            format!("a newcomer to pool {pool} needs approval to claim `nodes.{listed_as}` {or_own_token}");
        Some(Obstacle::Approval(cause))
    } else {
        None
    }
}

/// Errs towards yes, which costs an approval.
fn may_hold_secrets(entry: &NodeEntry, spec: &Spec) -> bool {
    let NodeEntry { host, vars, config, flags, proxy, .. } = entry;
    let has_scripts = !host.run.is_empty() || host.hooks != Hooks::default();
    let shared = spec.pools.values().map(|pool| &pool.host).chain([&spec.host]);
    let has_secret_template = shared.flat_map(|host| &host.files).any(|file| file.secret && file.template);
    host.has_secrets()
        || has_scripts
        || !host.environment.is_empty()
        || (has_secret_template && !vars.is_empty())
        || redact::hides_something_in(&json!([vars, config, flags, proxy]))
}
