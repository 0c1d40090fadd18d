//! One node: why it is in its state first, and then all that is known of it.

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Markup, html};
use muster_common::timestamp::Timestamp;
use muster_common::wire::{NodeState, Usage};

use super::Shared;
use super::attention::{admission_buttons, api_path};
use super::frame::{Section, Viewer};
use super::parts::{Tone, cause_and_fix, fields, heading, meter, node_badge, text, when};
use super::waterfall::{Axis, bars_of};
use crate::error::{Error, Result};
use crate::fleet::{ClusterStatus, NodeStatus};
use crate::units::{age, gibibytes};

pub async fn page(
    viewer: Viewer,
    State(coordinator): State<Shared>,
    Path((cluster, name)): Path<(String, String)>,
) -> Response {
    viewer.show(Section::Fleet, &name, content(&viewer, &coordinator, &cluster, &name).await)
}

async fn content(viewer: &Viewer, coordinator: &Shared, cluster: &str, name: &str) -> Result<Markup> {
    let overview = coordinator.overview(cluster).await?;
    let node = overview.nodes.iter().find(|node| node.name.as_str() == name);
    let node = node.ok_or_else(|| Error::not_found(format!("{cluster} has no node {name}, or no longer")))?;
    let usage = coordinator.usage_anywhere(&node.id).await.filter(|_| node.state != NodeState::Offline);
    let can_retry = match &node.talos {
        Some(talos) => talos.config_fetched_at.is_some(),
        None => coordinator.cluster_named(cluster).await?.state.control.has_stalled(&node.id),
    };
    Ok(html! {
        div id={ "node-" (node.id) } data-live {
            (summary(viewer, node, can_retry))
            div class="cards" {
                section class="card" { h2 { "Machine" } (machine(node)) }
                section class="card" { h2 { "Load" } (load(usage)) }
                section class="card" { h2 { "Addresses" } (addresses(node)) }
                section class="card" { h2 { "Config" } (config(node, &overview.status)) }
            }
            @if !node.steps.is_empty() { (steps(node)) }
        }
        @if node.talos.is_none() { (logs(node)) }
    })
}

fn summary(viewer: &Viewer, node: &NodeStatus, can_retry: bool) -> Markup {
    let (name, cluster) = (&node.name, format!("/clusters/{}", node.cluster));
    let actions = html! {
        a class="button" href={ "/events?cluster=" (node.cluster) "&q=" (name) } { "Events" }
        (admission_buttons(viewer, node))
        @if viewer.is_admin() && node.admitted {
            @if can_retry {
                button data-method="POST" data-path=(api_path(node, "/retry", "")) data-done={ (name) " may try again." } { "Retry" }
            }
            button class="danger" data-method="DELETE" data-path=(api_path(node, "", "")) data-then=(cluster)
                data-question={ "Remove " (name) " from " (node.cluster) "? It is drained if it is alive, and can come back only as a new node." } { "Remove" }
        }
    };
    html! {
        (heading(&[("/", "Fleet"), (&cluster, node.cluster.as_str())], html! { (name) (node_badge(node)) }, actions))
        ul class="line" {
            li { (node.role) " in pool " (node.pool) }
            li { (node.state) " for " (age(node.since)) }
            @if node.state != NodeState::Ready { li { "at step " (node.step) } }
        }
        @if !node.reason.is_empty() {
            section id="reason" class={ "callout " (Tone::of_node(node).class()) } {
                (cause_and_fix(&node.reason, node.fix.as_deref()))
                @if let Some(code) = &node.approval_code { p { "Its console should show " code class="code" { (code) } } }
                @if !node.log.is_empty() { pre aria-label="Last log lines" tabindex="0" { (node.log.join("\n")) } }
            }
        }
    }
}

fn size(bytes: u64) -> String {
    format!("{:.1} GiB", gibibytes(bytes))
}

fn machine(node: &NodeStatus) -> Markup {
    let (facts, talos) = (node.facts.as_ref(), node.talos.as_ref());
    let cloud = facts.and_then(|facts| facts.cloud.as_ref());
    fields([
        ("Host name", facts.map(|it| text(&it.hostname))),
        ("System", facts.map(|it| html! { (it.os) " " (it.os_version) ", " (it.arch) })),
        ("Kernel", facts.map(|it| text(&it.kernel))),
        ("Size", facts.map(|it| html! { (it.cpus) " CPUs, " (size(it.memory_bytes)) })),
        ("Cloud", cloud.map(|it| text(it.name))),
        ("Instance", cloud.and_then(|it| it.instance_id.as_ref()).map(text)),
        ("Type", cloud.and_then(|it| it.instance_type.as_ref()).map(text)),
        ("Zone", cloud.and_then(|it| it.zone.as_ref().or(it.region.as_ref())).map(text)),
        ("Metadata", cloud.and_then(|it| it.trouble.as_ref()).map(text)),
        ("UUID", talos.and_then(|it| it.uuid.as_ref()).map(text)),
        ("MAC", talos.and_then(|it| it.mac.as_ref()).map(text)),
        ("Evidence", talos.map(|it| text(it.evidence.as_str()))),
    ])
}

fn load(usage: Option<Usage>) -> Markup {
    let Some(usage) = usage else { return html! { p class="faint" { "No reading." } } };
    let share = |name: &str, used: u64, all: u64| {
        Some(html! { (size(used)) " of " (size(all)) (meter(name, used, all)) })
    };
    fields([
        ("CPU", Some(html! { (usage.cpu_percent) "%" (meter("CPU", usage.cpu_percent.into(), 100)) })),
        ("Memory", share("Memory", usage.memory_used_bytes, usage.memory_bytes)),
        ("Disk", share("Disk", usage.disk_used_bytes, usage.disk_bytes)),
    ])
}

fn addresses(node: &NodeStatus) -> Markup {
    let facts = node.facts.as_ref();
    fields([
        ("Node", node.node_ip.map(text).or(node.talos.as_ref().map(|talos| text(talos.address.host())))),
        ("External", node.external_ip.map(text)),
        ("IPv4", facts.and_then(|it| it.ipv4).map(text)),
        ("IPv6", facts.and_then(|it| it.ipv6).map(text)),
        ("Enrolled from", node.source.map(text)),
    ])
}

fn config(node: &NodeStatus, cluster: &ClusterStatus) -> Markup {
    let repaired = node.drift.repaired.iter().map(|it| ("repaired", it));
    let drift: Vec<_> = repaired.chain(node.drift.labels.iter().map(|it| ("found", it))).collect();
    let drift = html! {
        @if drift.is_empty() { "none" }
        @for (verb, deviation) in drift {
            @for what in &deviation.what { div { (what) span class="faint" { " " (verb) " " (when(deviation.at)) } } }
        }
    };
    let standing = if node.up_to_date {
        "up to date".to_owned()
    } else {
        format!("the spec is at {}", cluster.spec_revision)
    };
    let expiry = |at: Timestamp| html! { "expiry " (when(at)) };
    fields([
        ("Generation", node.generation.map(|it| html! { (it) ", " (standing) })),
        ("Drift", node.generation.map(|_| drift)),
        ("Version", node.version.as_ref().map(text)),
        ("Agent", node.facts.as_ref().map(|it| text(&it.agent_version))),
        ("Agent's certificate", node.certificate_expires_at.map(expiry)),
        ("Distro's certificates", node.distro_certificates_expire_at.map(expiry)),
        ("Enrolled", Some(when(node.enrolled_at))),
    ])
}

fn steps(node: &NodeStatus) -> Markup {
    let now = Timestamp::now();
    let (axis, bars) = (Axis::fitting([node].into_iter(), now), bars_of(node, now));
    html! {
        section id="steps" class="card" {
            h2 { "Steps" }
            table class="history" {
                thead { tr { @for name in ["Step", "State", "Took"] { th scope="col" { (name) } } th scope="col" { (axis.scale()) } } }
                tbody {
                    @for bar in &bars {
                        tr {
                            td { (bar.timing.name) } td { (bar.timing.state) } td { (bar.took()) }
                            td { (axis.track(std::slice::from_ref(bar), &bars)) }
                        }
                    }
                    @for later in &node.steps[bars.len()..] {
                        tr {
                            td { (later.name) } td { (later.state) } td {}
                            td class="faint" { "first ran " (when(later.started_at)) }
                        }
                    }
                }
            }
        }
    }
}

fn logs(node: &NodeStatus) -> Markup {
    html! {
        section class="card" data-logs=(api_path(node, "/logs", "&follow=true&lines=200")) {
            div class="heading" {
                h2 { "Logs" }
                select aria-label="Whose logs" {
                    option value="agent" { "The agent" }
                    option value="commands" { "Its commands" }
                    option value="distro" { "k3s or k0s" }
                }
            }
            pre class="log" tabindex="0" aria-label="Log lines" {}
            p class="faint" role="status" {}
        }
    }
}
