//! How a settled node costs its coordinator one connection, or none between its turns.
//!
//! Either side may be of a release that knows nothing of this; the agent then reports at every heartbeat.

use std::time::Duration;

use super::HEARTBEAT;

/// On a request for an assignment: the SHA-256 of the body of the last report that was answered with a
/// success, or `none`. [`super::USAGE_HEADER`] comes with it. The coordinator then holds the request for at
/// most [`HEARTBEAT`]. If it has no room to, it answers at once, with `Retry-After` and `Connection: close`,
/// and the agent asks again only after that many seconds: its next turn.
pub const REPORTED_HEADER: &str = "muster-reported";

/// On the answer to a report, or to a request with [`REPORTED_HEADER`]: the coordinator has the node's
/// report and has counted the request as a heartbeat. An unchanged report is then not due until
/// [`HEARD_FOR`] after the request was sent, and later by the wait for a turn.
pub const HEARD_HEADER: &str = "muster-heard";

/// Long enough for the request that is held now and the next one to be answered.
pub const HEARD_FOR: Duration = HEARTBEAT.saturating_mul(2).saturating_add(Duration::from_secs(5));

/// On an assignment that many nodes get at once: for how many milliseconds this one holds its reports back,
/// so that they do not all arrive together. It acts on the assignment at once.
pub const REPORT_AFTER_HEADER: &str = "muster-report-after";

/// No coordinator asks for a longer wait, for a turn or before a report, and no agent grants one.
pub const LONGEST_TURN: Duration = Duration::from_secs(900);
