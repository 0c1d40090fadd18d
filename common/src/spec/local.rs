//! A `host:` section by itself, for `muster-agent apply`.

use std::cell::Cell;

use serde::Deserialize;

use super::host::{self, HostScope, HostSection};
use super::problem::Path;
use super::sources::{Gatherer, ReadSource, SourceMap};
use super::template::{Values, cloud, fact};
use super::types::Vars;
use super::{Reading, check, read_document, yaml};
use crate::ids::NodeName;
use crate::wire::{Facts, Host, Reason};

#[derive(Debug, Deserialize)]
pub struct LocalHost {
    host: HostSection,
    #[serde(default)]
    vars: Vars,
    #[serde(skip)]
    sources: SourceMap,
}

/// Takes the section's fields at the top of the file, or under `host:` with `vars:` beside it.
pub fn read_host(bytes: &[u8], source: ReadSource<'_>) -> Reading<LocalHost> {
    let mut gatherer = Gatherer::new(source);
    read_document(bytes, &mut |root, problems| {
        if root.has_key("pools") {
            let hint =
                "this is a cluster's spec, for `muster apply`; the agent takes a `host:` section alone";
            problems.error(&Path::default(), hint);
            return None;
        }
        let (path, mut local) = if root.has_key("host") {
            (Path::of("host"), yaml::decode(root, problems)?)
        } else {
            let host = yaml::decode(root, problems)?;
            (Path::default(), LocalHost { host, vars: Vars::new(), sources: SourceMap::new() })
        };
        check::check_vars(&Path::default(), &local.vars, problems);
        host::check(&path, &local.host, &mut gatherer, problems);
        local.sources = std::mem::take(&mut gatherer.sources);
        Some(local)
    })
}

impl LocalHost {
    /// `given` variables rank above the file's. The node is named after its host name.
    pub fn resolve(&self, facts: &Facts, given: &Vars) -> Result<Host, Reason> {
        self.resolve_noting(facts, given, &Cell::default())
    }

    /// Whether resolving fails for want of a fact that a cloud gives.
    pub fn lacks_cloud_fact(&self, facts: &Facts, given: &Vars) -> bool {
        let lacks = Cell::default();
        self.resolve_noting(facts, given, &lacks).is_err() && lacks.get()
    }

    fn resolve_noting(
        &self,
        facts: &Facts,
        given: &Vars,
        lacks_cloud_fact: &Cell<bool>,
    ) -> Result<Host, Reason> {
        let vars: Vars = self.vars.clone().into_iter().chain(given.clone()).collect();
        let value_of = |name: &str| match name.strip_prefix("vars.") {
            Some(var) => vars.get(var).cloned().ok_or_else(|| {
                Reason::new(format!("the variable `{var}` is not set"))
                    .with_fix(format!("add --var {var}=VALUE"))
            }),
            None if name == "node.name" => Ok(NodeName::from_hostname(&facts.hostname).to_string()),
            None => fact(facts, name).ok_or_else(|| {
                let reason = cloud::why_lacking(facts, name);
                lacks_cloud_fact.set(reason.is_some());
                reason.unwrap_or_else(|| Reason::new(format!("`{name}` has no value here")))
            }),
        };
        let (sections, sources) = (vec![&self.host], &self.sources);
        HostScope { sections, sources, vars: &vars, values: Values(&value_of) }.resolve()
    }
}
