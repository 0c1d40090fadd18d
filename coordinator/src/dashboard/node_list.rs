//! A cluster's nodes by pool, searched and filtered, with the seats that are still empty.

use maud::{Markup, html};
use muster_common::timestamp::Timestamp;
use muster_common::wire::NodeState;
use serde::Deserialize;

use super::attention::{Urgency, admission_buttons};
use super::frame::Viewer;
use super::parts::{Tone, badge, choice, node_badge, node_link, sentence};
use super::waterfall::{self, Axis};
use crate::fleet::{ClusterStatus, NodeStatus, Overview, PoolStatus};

const PAGE: usize = 50;
const MOST_EMPTY_SEATS: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    q: String,
    state: String,
    pool: String,
    /// From 0. It counts within `pool`.
    page: usize,
}

impl Filter {
    pub fn form(&self, cluster: &ClusterStatus) -> Markup {
        html! {
            form class="filter" role="search" data-filter {
                input type="search" name="q" value=(self.q) placeholder="Search names, addresses and reasons" aria-label="Search";
                (choice("state", "Any state", NodeState::ALL.iter().map(|it| it.as_str()), &self.state))
                (choice("pool", "Any pool", cluster.pools.iter().map(|it| it.name.as_str()), &self.pool))
            }
        }
    }

    fn is_narrowing(&self) -> bool {
        !(self.q.trim().is_empty() && self.state.is_empty())
    }

    fn link(&self, pool: &PoolStatus, page: usize) -> String {
        let pairs = [("q", self.q.as_str()), ("state", &self.state), ("pool", pool.name.as_str())];
        let url = reqwest::Url::parse_with_params("muster:", pairs).expect("the base is a URL");
        format!("?{}&page={page}", url.query().unwrap_or_default())
    }

    /// The most urgent first.
    fn nodes_of<'a>(&self, pool: &PoolStatus, overview: &'a Overview, now: Timestamp) -> Vec<&'a NodeStatus> {
        let sought = self.q.trim().to_lowercase();
        let mut nodes: Vec<&NodeStatus> = (overview.nodes.iter().map(|node| &**node))
            .filter(|node| node.pool == pool.name)
            .filter(|node| self.state.is_empty() || node.state.as_str().eq_ignore_ascii_case(&self.state))
            .filter(|node| sought.is_empty() || mentions(node, &sought))
            .collect();
        nodes.sort_by_cached_key(|node| Urgency::of(node, now));
        nodes
    }
}

fn mentions(node: &NodeStatus, sought: &str) -> bool {
    let hostname = node.facts.as_ref().map_or("", |facts| &facts.hostname);
    let addresses = [node.node_ip, node.external_ip, node.source];
    [node.name.as_str(), hostname, &node.reason].iter().any(|text| text.to_lowercase().contains(sought))
        || addresses.iter().flatten().any(|ip| ip.to_string().contains(sought))
}

/// One page of a pool's nodes.
struct Slice<'a> {
    pool: &'a PoolStatus,
    nodes: Vec<&'a NodeStatus>,
    page: usize,
    found: usize,
}

pub fn pools(viewer: &Viewer, overview: &Overview, filter: &Filter) -> Markup {
    let now = Timestamp::now();
    let mut chosen: Vec<&PoolStatus> = overview.status.pools.iter().collect();
    chosen.retain(|pool| filter.pool.is_empty() || pool.name.as_str() == filter.pool);
    chosen.sort_by_key(|pool| !pool.role.is_controller());
    let slices = chosen.into_iter().map(|pool| {
        let nodes = filter.nodes_of(pool, overview, now);
        let (found, page) = (nodes.len(), filter.page.min(nodes.len().saturating_sub(1) / PAGE));
        Slice { pool, nodes: nodes.into_iter().skip(page * PAGE).take(PAGE).collect(), page, found }
    });
    let slices: Vec<_> = slices.filter(|slice| slice.found > 0 || !filter.is_narrowing()).collect();
    let axis = Axis::fitting(slices.iter().flat_map(|slice| slice.nodes.iter().copied()), now);
    html! {
        @if slices.is_empty() { p class="card blank" { "No node matches." } }
        @for slice in &slices {
            @let pool = slice.pool;
            section id={ "pool-" (pool.name) } class="card" {
                h2 { (pool.name) small { (pool.role) " · " (pool.ready) " of " (pool.expected) " ready" } }
                table class="nodes" {
                    thead { tr { th scope="col" { "Node" } th scope="col" { "State" } th scope="col" { (axis.scale()) } } }
                    tbody {
                        @for node in &slice.nodes { (row(viewer, node, &axis)) }
                        @if !filter.is_narrowing() && slice.page == 0 { (empty_seats(viewer, &overview.status, slice)) }
                    }
                }
                @if slice.found > PAGE { (pages(slice, filter)) }
            }
        }
        @if !axis.is_empty() { (waterfall::legend(&axis)) }
    }
}

fn row(viewer: &Viewer, node: &NodeStatus, axis: &Axis) -> Markup {
    html! {
        tr id={ "node-" (node.id) } {
            td {
                (node_link(node))
                @if let Some(ip) = node.node_ip.or(node.source) { div class="faint" { (ip) } }
            }
            td {
                (node_badge(node))
                @if node.state == NodeState::Ready && !node.up_to_date { (badge(Tone::Idle, "behind the spec")) }
                @if !node.reason.is_empty() { div class="reason" { (sentence(&node.reason)) } }
            }
            td {
                @if node.admitted { (axis.bootstrap(node)) } @else { div class="actions" { (admission_buttons(viewer, node)) } }
            }
        }
    }
}

fn empty_seats(viewer: &Viewer, cluster: &ClusterStatus, slice: &Slice<'_>) -> Markup {
    let empty = slice.pool.expected.saturating_sub(slice.pool.enrolled);
    let seat = |name: &str, state: &str| {
        html! {
            tr class="seat" {
                td { (name) }
                td { (badge(Tone::Idle, state)) }
                td {
                    @if viewer.is_admin() {
                        a href={ "/clusters/" (cluster.name) "/add?pool=" (slice.pool.name) } { "Get its user-data" }
                    }
                }
            }
        }
    };
    let state = "expected, not yet seen";
    html! {
        @if empty > MOST_EMPTY_SEATS {
            (seat(&format!("{empty} empty seats"), state))
        } @else if empty == 0 && slice.found == 0 && slice.pool.count.is_none() {
            (seat("No node yet", "any number may join"))
        } @else {
            @for _ in 0..empty { (seat("Empty seat", state)) }
        }
    }
}

fn pages(slice: &Slice<'_>, filter: &Filter) -> Markup {
    let (before, last) = (slice.page * PAGE, slice.page * PAGE + slice.nodes.len());
    html! {
        nav class="actions pages" aria-label={ "Pages of " (slice.pool.name) } {
            span class="faint" { (before + 1) " to " (last) " of " (slice.found) }
            @if slice.page > 0 { a class="button" href=(filter.link(slice.pool, slice.page - 1)) { "Previous" } }
            @if last < slice.found { a class="button" href=(filter.link(slice.pool, slice.page + 1)) { "Next" } }
        }
    }
}
