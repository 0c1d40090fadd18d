//! `describe`: all about one node or cluster, with what needs a person first.

use anyhow::Result;
use muster_common::wire::{CloudFacts, Usage};

use super::client::Client;
use super::nodes::NodeArgument;
use super::output::{self, Output, or_dash};
use crate::fleet::{ClusterStatus, NodeStatus, describe_addon};
use crate::units::{age, gibibytes};

#[derive(clap::Args)]
pub struct Describe {
    #[command(flatten)]
    node: NodeArgument,
    #[command(flatten)]
    output: Output,
}

impl Describe {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect()?;
        match self.node.find(&client).await {
            Ok(node) => self.output.print(&node, describe),
            Err(error) => {
                let cluster = client.get(&["clusters", &self.node.node], None).await.map_err(|_| error)?;
                self.output.print(&cluster, describe_cluster)
            }
        }
    }
}

fn describe_cluster(cluster: &ClusterStatus) -> String {
    let version = cluster.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    let fields = [
        ("Cluster:", format!("{} ({}{version})", cluster.name, cluster.distro)),
        ("Nodes:", format!("{} of {} ready", cluster.ready_nodes, cluster.expected_nodes)),
        ("State:", if cluster.ready { "ready".to_owned() } else { format!("not ready: {}", cluster.reason) }),
    ];
    let fields = fields.into_iter().chain(cluster.bootstrap.iter().map(|it| ("Bootstrap:", it.advice())));
    let mut text = output::table(fields.map(|(name, value)| [name.to_owned(), value]));
    if !cluster.unfinished_addons.is_empty() {
        text += "\nManifests and charts:\n";
        text.extend(cluster.unfinished_addons.iter().map(|addon| format!("  {}\n", describe_addon(addon))));
    }
    text
}

fn describe_cloud(cloud: &CloudFacts) -> String {
    let parts = [
        ("instance", cloud.instance_id.clone()),
        ("type", cloud.instance_type.clone()),
        ("region", cloud.region.clone()),
        ("zone", cloud.zone.clone()),
        ("private", cloud.private_ipv4.map(|ip| ip.to_string())),
        ("public", cloud.public_ipv4.map(|ip| ip.to_string())),
        ("IPv6", cloud.public_ipv6.map(|ip| ip.to_string())),
    ];
    let known = parts.into_iter().filter_map(|(name, value)| Some(format!(", {name} {}", value?)));
    format!("{}{}", cloud.name, known.collect::<String>())
}

fn describe_usage(usage: Usage) -> String {
    let share = |used, all| format!("{:.1} of {:.1} GiB", gibibytes(used), gibibytes(all));
    let memory = share(usage.memory_used_bytes, usage.memory_bytes);
    format!(
        "CPU {}%, memory {memory}, disk {}",
        usage.cpu_percent,
        share(usage.disk_used_bytes, usage.disk_bytes)
    )
}

fn describe(node: &NodeStatus) -> String {
    let (facts, talos) = (node.facts.as_ref(), node.talos.as_ref());
    let cloud = facts.and_then(|facts| facts.cloud.as_ref());
    let fields = [
        ("Node", Some(format!("{} ({} in {}/{})", node.name, node.role, node.cluster, node.pool))),
        ("State", Some(format!("{} for {}, at step {}", node.state, age(node.since), node.step))),
        ("Reason", Some(node.reason.clone()).filter(|reason| !reason.is_empty())),
        ("Fix", node.fix.clone()),
        ("Code", node.approval_code.as_ref().map(ToString::to_string)),
        ("Source", node.source.map(|ip| ip.to_string())),
        ("Instance", node.aws_instance.as_ref().map(|id| format!("{id}, signed for by AWS"))),
        (
            "Address",
            talos.map(|talos| talos.address.host().to_owned()).or(node.node_ip.map(|ip| ip.to_string())),
        ),
        ("External", node.external_ip.map(|ip| ip.to_string())),
        (
            "Machine",
            facts.map(|facts| {
                let memory = gibibytes(facts.memory_bytes);
                format!("{}, {}, {} CPUs, {memory:.1} GiB", facts.hostname, facts.arch, facts.cpus)
            }),
        ),
        ("Usage", node.usage.map(describe_usage)),
        ("UUID", talos.and_then(|talos| talos.uuid.clone())),
        ("MAC", talos.and_then(|talos| talos.mac.clone())),
        ("Config", talos.and_then(|talos| Some(format!("fetched at {}", talos.config_fetched_at?)))),
        ("Evidence", talos.map(|talos| talos.evidence.as_str().to_owned())),
        ("Cloud", cloud.map(describe_cloud)),
        ("Provider id", cloud.and_then(|cloud| cloud.provider_id.clone())),
        ("Metadata", cloud.and_then(|cloud| Some(format!("cannot be read: {}", cloud.trouble.as_ref()?)))),
        (
            "System",
            facts.map(|facts| {
                format!(
                    "{} {}, kernel {}, agent {}",
                    facts.os, facts.os_version, facts.kernel, facts.agent_version
                )
            }),
        ),
        (
            "Enrolled",
            node.certificate_expires_at.map(|end| format!("{}, certificate until {end}", node.enrolled_at)),
        ),
    ];
    let mut text =
        output::table(fields.into_iter().filter_map(|(name, value)| Some([format!("{name}:"), value?])));
    if let Some(first) = node.steps.first() {
        let rows = node.steps.iter().map(|step| {
            let start = format!("+{:.2}s", step.started_at.since(first.started_at).as_secs_f64());
            let took = step.duration_ms.map(|millis| format!("{:.2}s", millis as f64 / 1000.0));
            [step.name.to_string(), step.state.to_string(), start, or_dash(took)]
        });
        text += "\n";
        text +=
            &output::table([["STEP", "STATE", "START", "TOOK"].map(str::to_owned)].into_iter().chain(rows));
    }
    let repairs = node.drift.repaired.iter().map(|repair| ("repaired", repair));
    let drift: Vec<_> = repairs.chain(node.drift.labels.iter().map(|found| ("found", found))).collect();
    if !drift.is_empty() {
        text += "\nDrift:\n";
        for (verb, deviation) in drift {
            text.extend(
                deviation.what.iter().map(|line| format!("  {verb} {} ago: {line}\n", age(deviation.at))),
            );
        }
    }
    if !node.log.is_empty() {
        text += "\nLast log lines:\n";
        text.extend(node.log.iter().map(|line| format!("  {line}\n")));
    }
    text
}
