//! Pieces that several pages show.

use maud::{Markup, html};
use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;

use crate::fleet::rollout::RolloutState;
use crate::fleet::{ClusterStatus, NodeStatus};
use crate::units::short;

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Busy,
    Warn,
    Bad,
    Idle,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warn => "warn",
            Self::Bad => "bad",
            Self::Idle => "idle",
        }
    }

    pub fn of_node(node: &NodeStatus) -> Self {
        match node.state {
            _ if node.disabled => Self::Idle,
            NodeState::Ready => Self::Good,
            NodeState::Preparing | NodeState::Starting | NodeState::Waiting | NodeState::Removing => {
                Self::Busy
            }
            NodeState::Pending | NodeState::Degraded => Self::Warn,
            NodeState::Failed | NodeState::Offline => Self::Bad,
        }
    }

    pub fn of_rollout(state: RolloutState) -> Self {
        match state {
            RolloutState::Complete => Self::Idle,
            RolloutState::Running | RolloutState::Waiting => Self::Busy,
            RolloutState::Paused => Self::Warn,
        }
    }
}

pub fn badge(tone: Tone, text: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (text) } }
}

pub fn node_badge(node: &NodeStatus) -> Markup {
    badge(Tone::of_node(node), if node.disabled { "disabled" } else { node.state.as_str() })
}

pub fn cluster_badge(cluster: &ClusterStatus) -> Markup {
    if cluster.ready { badge(Tone::Good, "ready") } else { badge(Tone::Warn, "not ready") }
}

pub fn release(cluster: &ClusterStatus) -> String {
    cluster.version.as_ref().map_or(cluster.distro.to_string(), |it| format!("{} {it}", cluster.distro))
}

pub fn node_link(node: &NodeStatus) -> Markup {
    html! { a class="name" href={ "/clusters/" (node.cluster) "/nodes/" (node.name) } { (node.name) } }
}

/// As "3m ago" or "in 89d".
pub fn when(at: Timestamp) -> Markup {
    let now = Timestamp::now();
    let text = if at > now {
        format!("in {}", short(at.since(now)))
    } else {
        format!("{} ago", short(now.since(at)))
    };
    html! { time datetime=(at) title=(at) { (text) } }
}

pub fn meter(label: &str, value: u64, most: u64) -> Markup {
    html! { progress value=(value) max=(most.max(1)) aria-label=(label) {} }
}

/// A message of the CLI, whose commands stand between backticks.
pub fn sentence(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn cause_and_fix(cause: &str, fix: Option<&str>) -> Markup {
    html! {
        p class="cause" { (sentence(cause)) }
        @if let Some(fix) = fix { p class="fix" { strong { "Fix: " } (sentence(fix)) } }
    }
}

pub fn heading(trail: &[(&str, &str)], title: Markup, actions: Markup) -> Markup {
    html! {
        nav class="trail" aria-label="Trail" {
            @for (href, text) in trail { a href=(href) { (text) } }
        }
        div class="heading" { h1 { (title) } div class="actions" { (actions) } }
    }
}

/// Leaves out what has no value.
pub fn fields<const N: usize>(rows: [(&str, Option<Markup>); N]) -> Markup {
    html! {
        dl { @for (name, value) in rows { @if let Some(value) = value { dt { (name) } dd { (value) } } } }
    }
}

pub fn text(value: impl ToString) -> Markup {
    html! { (value.to_string()) }
}

/// `any` labels the option that chooses none.
pub fn choice<'a>(name: &str, any: &str, options: impl IntoIterator<Item = &'a str>, chosen: &str) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { (any) }
            @for it in options { option selected[it == chosen] { (it) } }
        }
    }
}

pub fn lifetimes() -> Markup {
    html! {
        select name="lifetime" {
            @for (days, name) in [(1, "1 day"), (30, "30 days"), (365, "1 year")] {
                option value=(days * 86_400) selected[days == 30] { (name) }
            }
            option value="" { "Never" }
        }
    }
}

pub fn column_heads(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th scope="col" { (name) } } } } }
}
