//! Reads a spec and the files that it names.

mod outline;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use muster_common::secret::Content;
use muster_common::spec::{self, Reading, Setting, Severity, Spec, SpecText};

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
    request: ApplyRequest,
    archives: Vec<Archive>,
}

impl SpecFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_with(path, &[])
    }

    pub fn read_with(path: &Path, settings: &[Setting]) -> Result<Self> {
        let text = SpecText::read(path)?;
        let (mut reading, sources) = spec::read_with(&text.bytes, settings, &mut |name| text.source(name));
        let SpecText { name, bytes, folder } = text;
        let (mut archives, mut digests) = (Vec::new(), BTreeMap::new());
        for entry in reading.spec.iter_mut().flat_map(Spec::local_images) {
            let archive = Archive::find(&folder, entry)?;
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
            },
            archives,
            name,
            reading,
        })
    }

    /// The cluster's name, or nothing if the spec is not valid.
    pub fn cluster(&self) -> String {
        self.reading.spec.as_ref().map(|spec| spec.name.to_string()).unwrap_or_default()
    }

    /// Refuses what the coordinator would refuse, and prints warnings.
    pub fn into_request(self) -> Result<(ApplyRequest, Vec<Archive>)> {
        if let Some(refusal) = refusal_of(&self.reading, &self.name) {
            bail!(refusal);
        }
        self.print_problems();
        Ok((self.request, self.archives))
    }

    /// The spec, if it is valid. Its problems are printed.
    pub fn into_spec(self) -> Result<Spec> {
        self.print_problems();
        let Some(spec) = self.reading.spec else { bail!("{} is not valid", self.name) };
        Ok(spec)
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
        let Some(spec) = &file.reading.spec else { bail!("{} is not valid", file.name) };
        let pools = spec.pools.iter().map(|(name, pool)| {
            format!(
                "{name} ({} {})",
                pool.seats().map_or("any number of".to_owned(), |seats| seats.to_string()),
                pool.role
            )
        });
        let pools = pools.collect::<Vec<_>>().join(", ");
        let unsupported =
            file.reading.problems.iter().any(|problem| problem.severity == Severity::Unsupported);
        let but = if unsupported { "; but `apply` refuses its unsupported fields" } else { "" };
        self.output.print(&outline::Outline::of(spec, &file.request)?, |_| {
            format!("valid: cluster {}, {} {}, with {pools}{but}\n", spec.name, spec.distro, spec.version)
        })
    }
}
