//! Which controller applies the manifests and charts, and what it says of them.

use muster_common::text::printable;
use muster_common::wire::{AddonReport, Addons, Reason, Setup, UnfinishedAddon};

use crate::store::{Cluster, Node};

const LONGEST_LINE: usize = 600;

/// Only the controller that is given the tasks gets them.
pub(super) fn assign(setup: Setup, cluster: &Cluster, node: &Node) -> Result<Setup, Reason> {
    if cluster.state.control.task_runner() != Some(&node.id) {
        return Ok(setup);
    }
    let addons =
        Addons { revision: cluster.state.definition_revision, objects: cluster.blueprint().addons()? };
    Ok(Setup { addons, ..setup })
}

/// What is not in place, and one line about it; the line is `None` once everything is.
pub(super) fn outstanding(cluster: &Cluster, nodes: &[Node]) -> (Vec<UnfinishedAddon>, Option<String>) {
    let (spec, control) = (cluster.spec(), &cluster.state.control);
    // The last one may have left the spec. An agent that never reports on add-ons removes none either.
    let runner = nodes.iter().find(|node| control.task_runner() == Some(&node.id));
    let prunes = runner.and_then(|node| node.report.as_ref()).is_some_and(|report| report.addons.is_some());
    let has_none = spec.manifests.is_empty() && spec.charts.is_empty();
    if has_none && !prunes {
        return (Vec::new(), None);
    }
    let reports = nodes.iter().filter(|node| control.is_member(&node.id)).filter_map(|node| {
        let report = node.report.as_ref()?.addons.as_ref()?;
        (report.revision == cluster.state.definition_revision).then_some((&node.id, report))
    });
    let Some((_, report)) = reports.max_by_key(|(id, _)| control.task_runner() == Some(id)) else {
        let work = if has_none {
            "look for manifests and charts to remove"
        } else {
            "apply the manifests and charts"
        };
        return (Vec::new(), Some(format!("a controller has yet to {work}")));
    };
    let line = report.unfinished.first().map(|first| match report.left {
        0 | 1 => describe(first),
        left => format!("{} (and {} more)", describe(first), left - 1),
    });
    (report.unfinished.clone(), line)
}

pub fn describe(addon: &UnfinishedAddon) -> String {
    format!("{} {}: {}", addon.name, if addon.failed { "fails" } else { "waits" }, addon.reason)
}

pub(super) fn clean(mut report: AddonReport) -> AddonReport {
    report.unfinished.truncate(AddonReport::MOST_LISTED);
    for addon in &mut report.unfinished {
        (addon.name, addon.reason) =
            (printable(&addon.name, LONGEST_LINE), printable(&addon.reason, LONGEST_LINE));
    }
    report
}
