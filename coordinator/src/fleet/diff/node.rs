//! What would change on one node.

use std::collections::BTreeMap;
use std::path::Path;

use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::ids::{NodeId, NodeName, PoolName};
use muster_common::spec::{Blueprint, NodeView, Vars};
use muster_common::text::printable;
use muster_common::wire::{Cloud, CloudFacts, Facts, File, Host, Settings, Setup};
use serde_json::json;

use super::items::{Items, Show};
use super::{Action, Change, NodeGroup, lines, redact};
use crate::store::Node;

const LONGEST_LINE: usize = 300;
/// Hiding a shorter variable would blot out ordinary words.
const SHORTEST_VARIABLE: usize = 4;

pub fn effect_on(node: &Node, old: &Blueprint, new: &Blueprint) -> NodeGroup {
    let mut group = compare(node.view(), Some(old), new);
    group.leaves = node.joined && new.spec.disables(&node.name) && !old.spec.disables(&node.name);
    let ingredients = |blueprint: &Blueprint| blueprint.ingredients(node.view(), &blueprint.version).ok();
    let running = node.report.as_ref().and_then(|report| Some(report.standing.running.as_ref()?.edition));
    // A node that a rollout has not reached may still run what the new spec goes back to.
    if let Some(after) = ingredients(new).filter(|after| running != Some(after.edition()))
        && node.joined
        && !new.spec.disables(&node.name)
    {
        group.restart_reasons = match ingredients(old) {
            Some(before) => before.differences(&after),
            None => running.iter().map(|_| "a value that it has waited for".to_owned()).collect(),
        };
        group.restart = !group.restart_reasons.is_empty();
    }
    group
}

/// Templates see a made-up machine.
pub fn effect_on_newcomer(pool: &PoolName, old: Option<&Blueprint>, new: &Blueprint) -> Option<NodeGroup> {
    let facts = Facts {
        hostname: "new-node".to_owned(),
        arch: Arch::Amd64,
        os: "OS".to_owned(),
        os_version: "VERSION".to_owned(),
        kernel: String::new(),
        cpus: 1,
        memory_bytes: 0,
        ipv4: Some([192, 0, 2, 1].into()),
        ipv6: Some([0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into()),
        agent_version: String::new(),
        cloud: Some(CloudFacts {
            instance_id: Some("INSTANCE".to_owned()),
            region: Some("REGION".to_owned()),
            zone: Some("ZONE".to_owned()),
            instance_type: Some("TYPE".to_owned()),
            private_ipv4: Some([192, 0, 2, 1].into()),
            public_ipv4: Some([203, 0, 113, 1].into()),
            public_ipv6: Some([0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into()),
            ..CloudFacts::of(Cloud::Aws)
        }),
    };
    let (id, name) = (NodeId::random(), NodeName::from_hostname(&facts.hostname));
    let view = NodeView { id: &id, name: &name, pool, vars: &Vars::new(), facts: &facts };
    let group = compare(view, old.filter(|old| old.spec.pools.contains_key(pool)), new);
    (group != NodeGroup::default()).then(|| NodeGroup { new_in_pool: Some(pool.clone()), ..group })
}

fn compare(node: NodeView<'_>, old: Option<&Blueprint>, new: &Blueprint) -> NodeGroup {
    let settings =
        |blueprint: &Blueprint| blueprint.settings(node).ok().map(|(own, more)| of_distro(&own, &more));
    let mut changes = Vec::new();
    if let Some(after) = settings(new) {
        changes = old.and_then(settings).unwrap_or_default().changes(&after);
    }
    let before = old.map(|old| old.resolve(node).map(|resolved| resolved.setup));
    let after = match new.resolve(node) {
        Ok(resolved) => resolved.setup,
        Err(reason) => {
            let is_news = before.is_none_or(|before| before.err().as_ref() != Some(&reason));
            let waits = (is_news || !changes.is_empty()).then(|| redact::line(&reason.cause));
            return NodeGroup { waits, changes, ..NodeGroup::default() };
        }
    };
    let before = before.and_then(Result::ok).unwrap_or_default();
    changes.extend(of_host(&before).changes(&of_host(&after)));
    changes.extend(files(&Side::new(old, &before.host), &Side::new(Some(new), &after.host)));
    for (script, number) in after.host.run.iter().zip(1..) {
        if !before.host.run.contains(script) {
            changes.push(Change::new(Action::Add, "script", &format!("{number} of `run`"), "it runs once"));
        }
    }
    for (script, number) in before.host.run.iter().zip(1..) {
        if !after.host.run.contains(script) {
            changes.push(Change::new(
                Action::Remove,
                "script",
                &format!("{number} of `run`"),
                "what it did stays",
            ));
        }
    }
    changes.iter_mut().for_each(|change| explain(change, &before.host, &after.host));
    if before.host != after.host && after.host.hooks.apply != Default::default() {
        changes.push(Change::new(Action::Change, "host", "", "`hooks.apply` runs"));
    }
    NodeGroup { changes, ..NodeGroup::default() }
}

fn explain(change: &mut Change, old: &Host, new: &Host) {
    let texts = |host: &Host| {
        let unit = host.units.iter().find(|unit| unit.name == change.name);
        unit.map(|unit| (unit.content.clone(), unit.init_script.clone(), unit.drop_ins.clone()))
            .unwrap_or_default()
    };
    let note = match (change.action, &*change.kind) {
        (Action::Remove, "file" | "folder" | "link" | "unit") => {
            "removed if muster created it and it is unchanged"
        }
        (Action::Remove, "volume") => "it stays mounted, with its data",
        (Action::Remove, "package" | "group") => "it stays on the node",
        (Action::Remove, "user") => "the account stays; its keys, password and rights are taken back",
        (_, "unit") if texts(old) != texts(new) => "the unit restarts if it is running",
        _ => return,
    };
    change.note(note);
}

fn of_distro(settings: &Settings, reserved_labels: &BTreeMap<String, String>) -> Items {
    let mut items = Items::default();
    for (key, value) in settings.labels.iter().chain(reserved_labels) {
        items.add("label", key, value, Show::All);
    }
    settings.taints.iter().for_each(|taint| items.add("taint", taint, "", Show::All));
    items.add_each("config", &settings.config, Show::Harmless);
    let mut flags: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for flag in &settings.flags {
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        flags.entry(name).or_default().push(value);
    }
    for (name, values) in flags {
        let value = if let [only] = values[..] { json!(only) } else { json!(values) };
        items.add("flag", name, value, Show::Harmless);
    }
    items.add("nodeIP", "", (settings.node_ip != Default::default()).then_some(&settings.node_ip), Show::All);
    items.add("externalIP", "", settings.external_ip, Show::All);
    items.add("proxy", "", &settings.proxy, Show::Nothing);
    for (name, registry) in &settings.registries {
        items.add("registry", name, registry, Show::Shape);
    }
    items
}

fn of_host(setup: &Setup) -> Items {
    let (host, mut items) = (&setup.host, Items::default());
    items.add("disabled", "", setup.disabled.then_some(true), Show::All);
    setup
        .images
        .iter()
        .for_each(|image| items.add("images", format!("sha256:{}", image.sha256), "", Show::All));
    items.add("hostname", "", &host.hostname, Show::All);
    host.network.iter().for_each(|interface| {
        items.add(
            "interface",
            interface.matching.to_string().trim_start_matches("interface "),
            interface,
            Show::Harmless,
        )
    });
    host.packages.iter().for_each(|package| items.add("package", &package.name, package, Show::All));
    host.volumes.iter().for_each(|volume| items.add("volume", &volume.mount, volume, Show::Harmless));
    host.groups.iter().for_each(|group| items.add("group", &group.name, group, Show::All));
    host.users.iter().for_each(|user| items.add("user", &user.name, user, Show::Harmless));
    host.links.iter().for_each(|link| items.add("link", &link.path, &link.target, Show::All));
    host.modules.iter().for_each(|name| items.add("module", name, "", Show::All));
    host.sysctl.iter().for_each(|(key, value)| items.add("sysctl", key, value, Show::Harmless));
    host.environment.iter().for_each(|(name, value)| items.add("environment", name, value, Show::Nothing));
    variables(host).for_each(|(name, value)| items.add("variable", name, value, Show::Nothing));
    host.units.iter().for_each(|unit| items.add("unit", &unit.name, unit, Show::Shape));
    items.add_each("hooks", &host.hooks, Show::Nothing);
    let rest = json!({
        "timeouts": host.timeouts,
        "preflight": (host.preflight != Default::default()).then_some(&host.preflight),
        "binDir": host.bin_dir,
        "driftInterval": host.drift_interval,
    });
    items.add_each("host", rest, Show::Harmless);
    items
}

fn variables(host: &Host) -> impl Iterator<Item = (String, &String)> {
    let all = host.run_environment.iter();
    all.filter_map(|(name, value)| Some((name.strip_prefix("MUSTER_VAR_")?.to_lowercase(), value)))
}

/// A node's files under one spec.
struct Side<'a> {
    host: &'a Host,
    files: BTreeMap<&'a str, &'a File>,
    /// The paths, of files or folders, that any layer marks as templates.
    templates: Vec<&'a Path>,
}

impl<'a> Side<'a> {
    fn new(blueprint: Option<&'a Blueprint>, host: &'a Host) -> Self {
        let sections = blueprint.into_iter().flat_map(|Blueprint { spec, .. }| {
            let pools = spec.pools.values().map(|pool| &pool.host);
            pools.chain(spec.nodes.values().map(|entry| &entry.host)).chain([&spec.host])
        });
        let entries = sections.flat_map(|section| &section.files).filter(|entry| entry.template);
        let files = host.files.iter().map(|file| (file.path.as_str(), file)).collect();
        Self { host, files, templates: entries.map(|entry| Path::new(entry.path.trim())).collect() }
    }

    /// Empty for a file that is not there, and `None` for one whose text is not to be shown.
    fn text(&self, path: &str) -> Option<&'a str> {
        let Some(file) = self.files.get(path) else { return Some("") };
        let text = str::from_utf8(&file.content.0).ok().filter(|_| !file.secret && file.remote.is_none())?;
        (!text.contains('\0') && !text.contains("PRIVATE KEY")).then_some(text)
    }

    /// What a template may have put into the file. A variable can be a secret, whatever its name.
    fn expanded(&self, path: &str) -> Vec<(String, &'a str)> {
        let is_template = self.templates.iter().any(|template| Path::new(path).starts_with(template));
        let all = variables(self.host).filter(|_| is_template);
        let parts = all.flat_map(|(name, value)| value.lines().map(move |part| (name.clone(), part.trim())));
        parts.filter(|(_, part)| part.len() >= SHORTEST_VARIABLE).collect()
    }
}

fn files(old: &Side<'_>, new: &Side<'_>) -> Vec<Change> {
    let items = |side: &Side<'_>| {
        let mut items = Items::default();
        for file in
            side.files.values().filter(|file| old.files.get(&*file.path) != new.files.get(&*file.path))
        {
            let content =
                file.remote.as_ref().map_or_else(|| Sha256::of(&file.content.0), |remote| remote.sha256);
            // The line break keeps the digest from being shown: it would let a short secret be guessed.
            let fields = json!({
                "content": (!file.folder).then(|| format!("{content}\n")),
                "mode": file.mode.to_string(),
                "owner": format!("{}:{}", file.owner, file.group),
                "secret": file.secret,
                "early": file.early,
            });
            items.add(if file.folder { "folder" } else { "file" }, &file.path, fields, Show::Harmless);
        }
        items
    };
    let mut changes = items(old).changes(&items(new));
    for change in changes.iter_mut().filter(|change| change.kind == "file" && change.action != Action::Remove)
    {
        let path = change.name.as_str();
        let Some((before, after)) = old.text(path).zip(new.text(path)) else { continue };
        let mut hidden = [old.expanded(path), new.expanded(path)].concat();
        hidden.sort_by_key(|(_, value)| usize::MAX - value.len());
        let show = |(sign, line): (char, String)| {
            let line =
                hidden.iter().fold(line, |line, (name, value)| line.replace(value, &format!("<{name}>")));
            format!("{sign}{}", printable(&redact::line(&line), LONGEST_LINE))
        };
        change.lines = lines::unified(before, after).into_iter().map(show).collect();
        change.detail = change.detail.replace("content (hidden)", "content");
    }
    changes
}
