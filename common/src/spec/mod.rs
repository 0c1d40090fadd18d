//! The cluster spec: reading it, checking it, and deriving one node's setup from it.

mod check;
mod check_host;
mod native;
mod problem;
mod resolve;
mod template;
mod types;
mod values;
mod yaml;

pub use check_host::LARGEST_SOURCES;
pub use problem::{Problem, Severity};
pub use resolve::{Blueprint, NodeView, Resolved, Source, SourceMap};
pub use types::*;
pub use values::is_var_name;

use problem::Problems;

/// The largest spec that is read, in bytes.
pub const LARGEST_SPEC: usize = 1 << 20;

/// A spec's text, read as far as it could be.
#[derive(Debug)]
pub struct Reading {
    /// Absent if any problem is an error.
    pub spec: Option<Spec>,
    /// In the order of their lines.
    pub problems: Vec<Problem>,
}

/// Reads and checks a spec in YAML or JSON. `source` supplies what a `source:` field names, or says
/// why it cannot.
pub fn read(bytes: &[u8], source: &mut dyn FnMut(&str) -> Result<Source, String>) -> (Reading, SourceMap) {
    let (mut reading, sources) = read_plainly(bytes, source);
    for problem in &mut reading.problems {
        problem.point_out_invisible_blank(bytes);
    }
    (reading, sources)
}

fn read_plainly(
    bytes: &[u8],
    source: &mut dyn FnMut(&str) -> Result<Source, String>,
) -> (Reading, SourceMap) {
    let mut sources = SourceMap::new();
    let root = match yaml::parse(bytes) {
        Ok(root) => root,
        Err(problem) => return (Reading { spec: None, problems: vec![problem] }, sources),
    };
    let problems = Problems::new(&root);
    let mut spec = yaml::decode::<Spec>(&root, &problems);
    if let Some(spec) = &mut spec {
        native::normalize(spec, &problems);
        check::check(spec, &problems);
        sources = check_host::check(spec, source, &problems);
    }
    let problems = problems.into_sorted();
    let failed = problems.iter().any(|problem| problem.severity == Severity::Error);
    (Reading { spec: spec.filter(|_| !failed), problems }, sources)
}
