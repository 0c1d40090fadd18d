//! What needs a person, and the buttons for it.

use std::time::Duration;

use maud::{Markup, html};
use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;

use super::frame::Viewer;
use crate::fleet::NodeStatus;

/// A wait that names a fix is usual while machines boot.
const USUAL_WAIT: Duration = Duration::from_secs(120);

/// The most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Approval,
    Failed,
    Degraded,
    Offline,
    Stuck,
    UnderWay,
    Settled,
}

impl Urgency {
    pub fn of(node: &NodeStatus, now: Timestamp) -> Self {
        match node.state {
            _ if awaits_approval(node) => Self::Approval,
            _ if node.disabled => Self::Settled,
            NodeState::Ready => Self::Settled,
            NodeState::Failed => Self::Failed,
            NodeState::Degraded => Self::Degraded,
            NodeState::Offline => Self::Offline,
            _ if node.fix.is_some() && now.since(node.since) > USUAL_WAIT => Self::Stuck,
            _ => Self::UnderWay,
        }
    }

    pub fn needs_a_person(self) -> bool {
        self < Self::UnderWay
    }
}

fn awaits_approval(node: &NodeStatus) -> bool {
    node.approval_code.is_some() || (node.talos.is_some() && !node.admitted)
}

/// Below /api/v1/. `parameters` begins with `&` or is empty.
pub fn api_path(node: &NodeStatus, rest: &str, parameters: &str) -> String {
    format!("nodes/{}{rest}?cluster={}{parameters}", node.name, node.cluster)
}

/// Both name the code that was shown, since another machine may take the name before the click.
pub fn admission_buttons(viewer: &Viewer, node: &NodeStatus) -> Markup {
    let name = &node.name;
    html! {
        @if !viewer.is_admin() {
        } @else if let Some(code) = &node.approval_code {
            button class="primary" data-method="POST" data-path=(api_path(node, &format!("/approval/{code}"), ""))
                data-question={ "Approve " (name) " only if the machine's own console shows the code " (code) "." }
                data-done={ (name) " is approved." } { "Approve" }
            button data-method="POST" data-path=(api_path(node, "/rejection", &format!("&code={code}")))
                data-question={ "Reject " (name) "? It stays out, whatever token it shows." }
                data-done={ (name) " is rejected." } { "Reject" }
        } @else if awaits_approval(node) {
            button class="primary" data-method="POST" data-path=(api_path(node, "/approval", ""))
                data-question={ "Approve " (name) "? It gets its pool's machine config, secrets included." }
                data-done={ (name) " is approved." } { "Approve" }
        }
    }
}
