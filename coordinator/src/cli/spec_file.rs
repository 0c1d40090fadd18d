//! Reads a spec and the files that it names.

mod outline;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use muster_common::digest::Sha256;
use muster_common::distro::Role;
use muster_common::ids::PoolName;
use muster_common::ports::Port;
use muster_common::secret::Content;
use muster_common::spec::talos::{self, TalosBlueprint};
use muster_common::spec::{self, Reading, Setting, Severity, Spec, SpecText};
use serde_json::{Value, json};

use super::archives::Archive;
use super::output::Output;
use crate::fleet::{ApplyRequest, refusal_of};

#[derive(clap::Args)]
pub struct Settings {
    /// Use this value in place of the file's, such as pools.workers.count=3; repeat it for several
    #[arg(long, value_name = "PATH=VALUE", requires = "file")]
    pub set: Vec<Setting>,
}

pub struct SpecFile {
    name: String,
    reading: Reading,
    /// In place of the reading's spec.
    talos: Option<TalosBlueprint>,
    request: ApplyRequest,
    archives: Vec<Archive>,
}

impl SpecFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, &[])
    }

    pub fn read_with(path: &Path, settings: &[Setting]) -> Result<Self> {
        let text = SpecText::read(path)?;
        let source = &mut |name: &str| text.source(name);
        let (talos, (mut reading, sources)) = match talos::read(&text.bytes, settings, source) {
            Some((Reading { spec, problems }, sources)) => {
                (spec, (Reading { spec: None, problems }, sources))
            }
            None => (None, spec::read_with(&text.bytes, settings, source)),
        };
        let SpecText { name, bytes, folder } = text;
        let (mut archives, mut digests) = (Vec::new(), BTreeMap::new());
        for entry in reading.spec.iter_mut().flat_map(Spec::local_images) {
            let archive = match Archive::find(&folder, entry) {
                Err(error) if entry.check_at_apply => {
                    let (severity, field, message) = (Severity::Missing, String::new(), format!("{error:#}"));
                    reading.problems.push(spec::Problem { severity, line: 1, column: 1, field, message });
                    continue;
                }
                found => found?,
            };
            digests.insert(entry.source.clone(), archive.sha256);
            archives.push(archive);
        }
        Ok(Self {
            request: ApplyRequest {
                spec: Content(bytes),
                file_name: Some(name.clone()),
                sources,
                archives: digests,
                set: settings.to_vec(),
                if_revision: None,
                last_seen: None,
                author: Some(author()),
                keep_sources: false,
            },
            archives,
            name,
            reading,
            talos,
        })
    }

    /// The cluster's name, or nothing if the spec is not valid.
    pub fn cluster(&self) -> String {
        let name = self.reading.spec.as_ref().map(|spec| &spec.name);
        name.or(self.talos.as_ref().map(|talos| &talos.spec.name))
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    /// Refuses what the coordinator would refuse, and prints warnings.
    pub fn into_request(self) -> Result<(ApplyRequest, Vec<Archive>)> {
        if let Some(refusal) = refusal_of(&self.reading, &self.name) {
            bail!(refusal);
        }
        self.print_problems();
        Ok((self.request, self.archives))
    }

    /// If the spec is valid. Its problems are printed.
    pub fn needed_ports(&self) -> Result<Vec<Port>> {
        self.print_problems();
        match (&self.reading.spec, &self.talos) {
            (Some(spec), _) => Ok(spec.needed_ports()),
            (_, Some(talos)) => Ok(talos.needed_ports()),
            _ => bail!("{} is not valid", self.name),
        }
    }

    fn print_problems(&self) {
        self.reading.problems.iter().for_each(|problem| eprintln!("{}", problem.describe(&self.name)));
    }
}

/// `user@host`, since many people may share one token.
fn author() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    let user = user.unwrap_or_else(|| format!("uid {}", nix::unistd::getuid()));
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    if host.is_empty() { user } else { format!("{user}@{}", host.trim()) }
}

#[derive(clap::Args)]
pub struct Validate {
    /// The spec, in YAML or JSON; - for standard input
    #[arg(short, long)]
    file: PathBuf,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
}

impl Validate {
    pub fn run(self) -> Result<()> {
        let file = SpecFile::read_with(&self.file, &self.settings.set)?;
        file.print_problems();
        if let Some(talos @ TalosBlueprint { spec, .. }) = &file.talos {
            let pools = list(spec.pools.iter().map(|(name, pool)| (name, Some(pool.seats()), pool.role)));
            let valid = format!("valid: cluster {}, talos, with {pools}\n", spec.name);
            return self.output.print(&talos_outline(talos)?, |_| valid);
        }
        let Some(spec) = &file.reading.spec else { bail!("{} is not valid", file.name) };
        let pools = list(spec.pools.iter().map(|(name, pool)| (name, pool.seats(), pool.role)));
        let has = |severity| file.reading.problems.iter().any(|problem| problem.severity == severity);
        let but = if has(Severity::Unsupported) {
            "; but `apply` refuses its unsupported fields"
        } else if has(Severity::Missing) {
            "; but `apply` needs its missing sources"
        } else {
            ""
        };
        self.output.print(&outline::Outline::of(spec, &file.request)?, |_| {
            format!("valid: cluster {}, {} {}, with {pools}{but}\n", spec.name, spec.distro, spec.version)
        })
    }
}

/// The fields of an outline that Talos has.
fn talos_outline(talos: &TalosBlueprint) -> Result<Value> {
    let (spec, digest) = (&talos.spec, Sha256::of(serde_json::to_vec(talos)?));
    let pools =
        spec.pools.iter().map(|(name, pool)| json!({"name": name, "role": pool.role, "count": pool.seats()}));
    Ok(json!({"name": spec.name, "distro": spec.distro, "digest": digest, "pools": pools.collect::<Value>()}))
}

fn list<'a>(pools: impl Iterator<Item = (&'a PoolName, Option<u32>, Role)>) -> String {
    let seats = |seats: Option<u32>| seats.map_or("any number of".to_owned(), |seats| seats.to_string());
    pools
        .map(|(name, count, role)| format!("{name} ({} {role})", seats(count)))
        .collect::<Vec<_>>()
        .join(", ")
}
