//! Reads a spec and the files that it names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use muster_common::secret::Content;
use muster_common::spec::{self, LARGEST_SOURCES, LARGEST_SPEC, Reading, Severity, Source};

use super::output;
use crate::files::folder_of;
use crate::fleet::{ApplyRequest, refusal_of};

/// Also ends a loop of symbolic links.
const DEEPEST_FOLDER: usize = 16;

pub struct SpecFile {
    name: String,
    reading: Reading,
    request: ApplyRequest,
}

impl SpecFile {
    /// `-` is standard input, whose sources are relative to the current folder.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, bytes) = if path == Path::new("-") {
            ("<stdin>".to_owned(), read_at_most(std::io::stdin(), LARGEST_SPEC))
        } else {
            (path.display().to_string(), File::open(path).and_then(|file| read_at_most(file, LARGEST_SPEC)))
        };
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let mut beside =
            |source: &str| read_source(&folder_of(path).join(source)).map_err(|error| format!("{error:#}"));
        let (reading, sources) = spec::read(&bytes, &mut beside);
        Ok(Self {
            request: ApplyRequest { spec: Content(bytes), file_name: Some(name.clone()), sources },
            name,
            reading,
        })
    }

    /// Refuses what the coordinator would refuse, and prints warnings.
    pub fn into_request(self) -> Result<ApplyRequest> {
        if let Some(refusal) = refusal_of(&self.reading, &self.name) {
            bail!(refusal);
        }
        self.print_problems();
        Ok(self.request)
    }

    fn print_problems(&self) {
        self.reading.problems.iter().for_each(|problem| eprintln!("{}", problem.describe(&self.name)));
    }
}

/// One byte past the limit, so that the spec's own check sees that it is too large.
fn read_at_most(source: impl Read, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_source(path: &Path) -> Result<Source> {
    let mut room = LARGEST_SOURCES;
    if !path.is_dir() {
        return read_file(path, &mut room).map(Source::File);
    }
    let mut files = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(below) = folders.pop() {
        let folder = path.join(&below);
        ensure!(
            below.iter().count() <= DEEPEST_FOLDER,
            "{} is nested too deep; is a link looping?",
            folder.display()
        );
        for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
            let below = below.join(entry?.file_name());
            if path.join(&below).is_dir() {
                folders.push(below);
            } else {
                let name =
                    below.to_str().with_context(|| format!("the name {} is not UTF-8", below.display()))?;
                files.insert(name.to_owned(), read_file(&path.join(&below), &mut room)?);
            }
        }
    }
    ensure!(!files.is_empty(), "{} holds no file", path.display());
    Ok(Source::Folder(files))
}

fn read_file(path: &Path, room: &mut usize) -> Result<Content> {
    let bytes = File::open(path).and_then(|file| read_at_most(file, *room));
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    let left = room.checked_sub(bytes.len());
    *room =
        left.with_context(|| format!("the spec's sources come to more than {} MiB", LARGEST_SOURCES >> 20))?;
    Ok(Content(bytes))
}

#[derive(clap::Args)]
pub struct Validate {
    /// The spec, in YAML or JSON; - for standard input
    #[arg(short, long)]
    file: PathBuf,
}

impl Validate {
    pub fn run(self) -> Result<()> {
        let file = SpecFile::read(&self.file)?;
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
        output::line(format!(
            "valid: cluster {}, {} {}, with {pools}{but}",
            spec.name, spec.distro, spec.version
        ))
    }
}
