//! The cluster spec: reading it, checking it, and deriving one node's setup from it.

pub mod talos;

mod addons;
mod backup;
mod check;
mod disk;
mod edition;
mod enrollment;
mod host;
mod images;
mod local;
mod native;
mod ports;
mod problem;
mod proxy;
mod registries;
mod resolve;
mod rollout;
mod schema;
mod sources;
mod template;
mod types;
mod values;
mod window;
mod yaml;

pub use addons::{Chart, CloudProvider};
pub use backup::BackupPolicy;
pub use disk::SpecText;
pub use edition::Ingredients;
pub use enrollment::*;
pub use host::HostSection;
pub use images::ImageEntry;
pub use local::{LocalHost, read_host};
pub use ports::ExtraPorts;
pub use problem::{Problem, Severity};
pub use registries::RegistryEntry;
pub use resolve::{Blueprint, NodeView, Resolved};
pub use rollout::{Allowance, RolloutPolicy};
pub use schema::json_schema;
pub use sources::{LARGEST_SOURCES, ReadSource, Source, SourceMap};
pub use types::*;
pub use values::{absolute_path, is_var_name};
pub use window::Window;
pub use yaml::{Setting, foreign};

use problem::Problems;
use sources::Gatherer;

/// The largest spec that is read, in bytes.
pub const LARGEST_SPEC: usize = 1 << 20;

/// A spec's text, read as far as it could be.
#[derive(Debug)]
pub struct Reading<T = Spec> {
    /// Absent if any problem is an error.
    pub spec: Option<T>,
    /// In the order of their lines.
    pub problems: Vec<Problem>,
}

/// Reads and checks a spec in YAML or JSON.
pub fn read(bytes: &[u8], source: ReadSource<'_>) -> (Reading, SourceMap) {
    read_with(bytes, &[], source)
}

/// As [`read`], with these values in place of the file's.
pub fn read_with(bytes: &[u8], settings: &[Setting], source: ReadSource<'_>) -> (Reading, SourceMap) {
    let mut gatherer = Gatherer::new(source);
    let reading = read_document(bytes, &mut |root, problems| {
        let root = &yaml::with_settings(root, settings, problems);
        let mut spec =
            yaml::decode::<Spec>(root, problems).filter(|it| check::is_within_limits(it, problems))?;
        native::normalize(&mut spec, problems);
        addons::read_values(&mut spec, root);
        check::check(&spec, problems);
        for (path, layer) in spec.layers() {
            host::check(&path.key("host"), layer.host, &mut gatherer, problems);
            proxy::check(&path.key("proxy"), layer.proxy, problems);
            images::check(&path.key("images"), layer.images, spec.distro, problems);
        }
        addons::check(&spec, &mut gatherer, problems);
        registries::check(&spec, &mut gatherer, problems);
        ports::check(&spec, problems);
        rollout::check(&spec, problems);
        backup::check(&spec, problems);
        enrollment::check(&spec, problems);
        Some(spec)
    });
    (reading, gatherer.sources)
}

/// Any YAML document, which spares the agent a second parser.
pub fn yaml_as_json(bytes: &[u8]) -> Option<serde_json::Value> {
    read_document(bytes, &mut yaml::decode).spec
}

fn read_document<T>(
    bytes: &[u8],
    understand: &mut dyn FnMut(&yaml::Node, &Problems<'_>) -> Option<T>,
) -> Reading<T> {
    let (spec, mut problems) = match yaml::parse(bytes) {
        Ok(root) => {
            let problems = Problems::new(&root);
            (understand(&root, &problems), problems.into_sorted())
        }
        Err(problem) => (None, vec![problem]),
    };
    problems.iter_mut().for_each(|problem| problem.point_out_invisible_blank(bytes));
    let failed = problems.iter().any(|problem| problem.severity == Severity::Error);
    Reading { spec: spec.filter(|_| !failed), problems }
}
