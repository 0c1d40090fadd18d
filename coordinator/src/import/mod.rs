//! `muster import`: another tool's file as a spec, with a note for all that is not carried over.
//!
//! An importer turns the input's items into a draft and a list of machines. Those are sorted into pools, the
//! spec's own checks take out what they refuse, and whatever is then not accounted for is reported.

mod cloud_config;
mod draft;
mod files;
mod input;
mod k0sctl;
mod k3s;
mod lone;
mod machine;
mod notes;
mod pools;
mod render;
mod review;
mod scripts;
mod settle;

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use muster_common::distro::Distro;
use muster_common::ids::NodeName;
use muster_common::spec::{LARGEST_SPEC, Problem, foreign};

use self::draft::Draft;
use self::input::Item;
use self::k0sctl::variables::{self, Expanded};
use self::machine::Machine;
use self::notes::Notes;
pub use self::notes::{Note, Verdict};

/// Looks a variable up.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub struct Imported {
    pub spec: String,
    pub cluster: String,
    pub seats: Vec<Seat>,
    pub notes: Vec<Note>,
    /// Whether the spec names files by paths that are relative to the current folder.
    pub has_relative_sources: bool,
}

/// One machine's place in the new cluster.
pub struct Seat {
    pub pool: String,
    pub name: NodeName,
    /// How the input reached the machine.
    pub address: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    K0sctl,
    K3s,
    CloudConfig,
}

/// `folder` is what paths in the input are relative to.
pub fn import(bytes: &[u8], folder: &Path, environment: Environment<'_>) -> Result<Imported> {
    ensure!(bytes.len() <= LARGEST_SPEC, "it is over {} MiB", LARGEST_SPEC >> 20);
    ensure!(!bytes.starts_with(&[0x1f, 0x8b]), "it is compressed; unpack it with gunzip");
    let text = foreign::text(bytes).map_err(|problem| malformed(&problem, problem.line))?;
    let (mut spec, mut notes) = (Draft::default(), Notes::default());
    let (kind, documents) = read(&text, environment, &mut notes)?;
    spec.set("apiVersion", Draft::text("muster/v1"));
    spec.set("kind", Draft::text("Cluster"));
    let machines = match kind {
        Kind::K0sctl => k0sctl::convert(&documents, folder, &mut spec, &mut notes)?,
        Kind::CloudConfig => cloud_config::convert(&documents[0], &mut spec, &mut notes),
        Kind::K3s => {
            let settings = k3s::settings(&documents[0]);
            let mut machine = Machine::new(k3s::role(&settings, None));
            k3s::convert(&settings, &mut machine, &mut notes);
            lone::cluster(&mut spec, Distro::K3s, machine, &mut notes)
        }
    };
    for extra in documents.iter().skip(1).filter(|_| kind != Kind::K0sctl) {
        notes.leave_out(extra, "only the first document is read; move this into it");
    }
    let seats = pools::arrange(&mut spec, machines, &mut notes);
    settle::settle(&mut spec, &mut notes)?;
    spec.account();
    for item in documents.iter().flat_map(Item::leftovers) {
        let unknown = "muster has no field for this, or it is malformed or set again later; if you need it, add it by hand";
        let is_module = kind == Kind::CloudConfig && !item.path().contains(['.', '[', ' ']);
        notes.leave_out(&item, if is_module { cloud_config::KEEP } else { unknown });
    }
    review::review(&spec, &mut notes);
    Ok(Imported {
        has_relative_sources: has_relative_sources(&spec),
        cluster: spec.text_at("name").unwrap_or_default().to_owned(),
        spec: render::spec(&spec),
        seats,
        notes: notes.into_sorted(),
    })
}

fn has_relative_sources(draft: &Draft) -> bool {
    let is_relative = draft.text_at("source").is_some_and(|source| !source.starts_with('/'));
    (is_relative && draft.find("checkAtApply").is_some())
        || draft.children().into_iter().any(has_relative_sources)
}

fn malformed(problem: &Problem, line: usize) -> anyhow::Error {
    anyhow!("line {line}: {}", problem.message.replace("the spec ", "the file "))
}

fn read(text: &str, environment: Environment<'_>, notes: &mut Notes) -> Result<(Kind, Vec<Item>)> {
    let heading =
        text.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with(['#', '-']));
    let heading: Vec<_> = heading.map(|line| line.replace(' ', "").to_ascii_lowercase()).collect();
    let announces = |line: &str| heading.iter().any(|own| own == line);
    ensure!(!text.starts_with("#!"), "it is a script; put what you need of it in a spec's `host.run`");
    let is_mime =
        text.lines().take(5).any(|line| line.to_ascii_lowercase().starts_with("content-type: multipart"));
    ensure!(!is_mime, "it is MIME; save its text/cloud-config part by itself, and import that");

    // Only k0sctl's files have variables, and they must be filled in before the YAML can be read.
    let is_k0sctl = !announces("#cloud-config") && text.to_ascii_lowercase().contains(k0sctl::GROUP);
    let Expanded { text, lines } = match is_k0sctl {
        true => variables::expand(text, environment, notes),
        false => Expanded { text: text.to_owned(), lines: Vec::new() },
    };
    let line = |line: usize| lines.get(line.wrapping_sub(1)).copied().unwrap_or(line);
    let trees = foreign::documents(&text).map_err(|problem| malformed(&problem, line(problem.line)))?;
    let restore = if is_k0sctl { variables::restore_braces } else { |text| text };
    let path = |index| if index == 0 { String::new() } else { format!("document {} ", index + 1) };
    let documents =
        trees.into_iter().enumerate().map(|(index, tree)| Item::build(tree, path(index), &line, restore));
    let documents: Vec<_> = documents.collect();
    let Some(first) = documents.first() else { bail!("it is empty") };
    let kind = kind_of(first, &documents, announces("#cloud-config"))?;
    if announces("##template:jinja") {
        cloud_config::point_out_jinja(first, notes);
    }
    Ok((kind, documents))
}

fn kind_of(first: &Item, documents: &[Item], says_cloud_config: bool) -> Result<Kind> {
    let keys: Vec<_> = first.entries().iter().map(|(key, _)| key.to_ascii_lowercase()).collect();
    let api_version = first.text_at("apiVersion").unwrap_or_default();
    if documents.iter().any(k0sctl::is_cluster) {
        Ok(Kind::K0sctl)
    } else if keys.is_empty() {
        bail!("expected a map of `key: value`, as in a k0sctl.yaml, a k3s config.yaml or a #cloud-config")
    } else if says_cloud_config || keys.iter().any(|key| cloud_config::TELLTALES.contains(&&**key)) {
        Ok(Kind::CloudConfig)
    } else if k0sctl::is_k0s_config(first) {
        bail!(
            "it is k0s's own config, which names no hosts; add it to the k0sctl.yaml after a `---` line, or put its `spec` under a spec's `config`"
        )
    } else if api_version.starts_with("muster/") {
        bail!("it is a spec already; use `muster apply -f`")
    } else if api_version.is_empty() && 3 * keys.iter().filter(|key| k3s::knows(key)).count() >= keys.len() {
        Ok(Kind::K3s)
    } else {
        bail!(
            "it is no k0sctl.yaml (`apiVersion: {}/v1beta1`), k3s config.yaml or #cloud-config",
            k0sctl::GROUP
        )
    }
}
