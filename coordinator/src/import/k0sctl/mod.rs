//! k0sctl.yaml: one `Cluster` document, any `ClusterConfig` documents, and objects for the cluster.

mod charts;
mod config;
mod flags;
mod hosts;
mod uploads;
pub mod variables;

use std::path::Path;

use anyhow::{Result, bail};
use muster_common::distro::{Distro, Version};
use muster_common::ids::NodeName;

use super::draft::Draft;
use super::input::Item;
use super::machine::Machine;
use super::notes::Notes;
use super::render;

pub const GROUP: &str = "k0sctl.k0sproject.io";
/// The first release with a checksum file.
const FIRST_VERIFIABLE: [u32; 3] = [1, 28, 2];

const OPTIONS: &[(&str, &str)] = &[
    ("wait", "use `muster wait`, or `muster apply --wait`"),
    ("evictTaint", "muster cordons and drains, and sets no taint first"),
    ("concurrency.limit concurrency.uploads", "nodes fetch for themselves, all at once"),
    (
        "drain.gracePeriod drain.force drain.ignoreDaemonSets drain.deleteEmptyDirData drain.podSelector \
         drain.skipWaitForDeleteTimeout",
        "of a drain, only `rollout.drain` and `rollout.drainTimeout` can be set",
    ),
];

fn is_of(document: &Item, group: &str) -> bool {
    let version = document.text_at("apiVersion").unwrap_or_default().to_ascii_lowercase();
    version.split('/').next() == Some(group)
}

pub fn is_cluster(document: &Item) -> bool {
    is_of(document, GROUP)
}

pub fn is_k0s_config(document: &Item) -> bool {
    is_of(document, "k0s.k0sproject.io")
}

/// `folder` is what the file's own paths are relative to.
pub fn convert(
    documents: &[Item],
    folder: &Path,
    spec: &mut Draft,
    notes: &mut Notes,
) -> Result<Vec<Machine>> {
    let (clusters, others): (Vec<_>, Vec<_>) = documents.iter().partition(|document| is_cluster(document));
    let [cluster] = clusters[..] else {
        bail!("it has {} k0sctl clusters; put each in a file of its own", clusters.len());
    };
    cluster.usual("apiVersion", &[&format!("{GROUP}/v1beta1")]);
    cluster.usual("kind", &["Cluster"]);
    spec.set("name", name(cluster, notes));
    spec.set("distro", Draft::text(Distro::K0s));
    spec.set("version", version(cluster, notes));
    notes.leave_out_keys(cluster, &[("metadata.user", "`muster kubeconfig` names its user itself")]);

    let mut machines = hosts::convert(cluster, folder, notes)?;
    flags::lift_cluster_wide(cluster, &mut machines, spec);
    let (configs, objects): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|document| is_k0s_config(document));
    let configs: Vec<_> =
        cluster.get("spec.k0s.config").into_iter().chain(configs.into_iter().cloned()).collect();
    config::convert(&configs, &machines, spec, notes);
    for object in objects {
        match object.get("kind") {
            Some(_) => {
                spec.at("manifests").push(Draft::text(render::document(&Draft::copy(object))).from(object))
            }
            None => notes.leave_out(object, "this document has no `kind`, so it is no Kubernetes object"),
        }
    }
    if let Some(options) = cluster.get("spec.options") {
        rollout(&options, spec.at("rollout"), notes);
    }
    Ok(machines)
}

fn name(cluster: &Item, notes: &mut Notes) -> Draft {
    let Some((item, text)) = cluster.get("metadata.name").zip(cluster.text_at("metadata.name")) else {
        return Draft::text("k0s-cluster");
    };
    let valid = NodeName::from_hostname(&text.replace('.', "-"));
    if valid.as_str() != text {
        notes.changed(&item, format!("the cluster is named {valid}, to be valid"));
    }
    Draft::text(valid).from(&item)
}

fn version(cluster: &Item, notes: &mut Notes) -> Draft {
    let channel =
        cluster.get("spec.k0s.versionChannel").filter(|item| item.says("stable") || item.says("latest"));
    channel.iter().for_each(Item::account);
    let channel = if channel.is_some_and(|item| item.says("latest")) { "latest" } else { "stable" };
    let Some(item) = cluster.get("spec.k0s.version") else {
        let advice = format!(
            "it names no version, so the spec has `{channel}`; set `version` to what `k0s version` prints"
        );
        notes.check_line(None, "", advice);
        return Draft::text(channel);
    };
    let text = item.text().unwrap_or_default().trim();
    let release =
        [text.to_owned(), format!("{text}+k0s.0")].into_iter().find_map(|text| text.parse::<Version>().ok());
    let Some(release) = release.filter(|release| release.distro() == Distro::K0s && release.numbers()[0] > 0)
    else {
        notes.leave_out(
            &item,
            format!("this is no release such as v1.34.3+k0s.0, so the spec has `{channel}`; set `version`"),
        );
        return Draft::text(channel);
    };
    if !text.contains('+') {
        notes.changed(&item, format!("it is read as {release}"));
    }
    if release.numbers()[..3] < FIRST_VERIFIABLE[..] {
        let advice = "this release has no checksums, so supply it with `muster artifact add`; muster has not been \
                      run with one so old, and a new cluster is better off with a later one";
        notes.check(&item, advice);
    }
    Draft::text(release).from(&item)
}

fn rollout(options: &Item, rollout: &mut Draft, notes: &mut Notes) {
    if let Some(share) = options.get("concurrency.workerDisruptionPercent")
        && let Some(text) = share.text()
    {
        // k0sctl, too, takes at least one.
        let allowance = if text == "0" { Draft::plain(1) } else { Draft::text(format!("{text}%")) };
        rollout.set("maxUnavailable", allowance.from(&share));
    }
    if options.switch("drain.enabled").or_else(|| options.switch("drain")) == Some(false) {
        rollout.set("drain", Draft::plain(false));
    }
    rollout.set_from("drainTimeout", options, "drain.timeout");
    notes.leave_out_keys(options, OPTIONS);
}
