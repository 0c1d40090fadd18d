//! Reading a spec back, and applying it again from where its files are not at hand.

mod render;
mod settings;

use std::borrow::Cow;

use muster_common::ids::ClusterName;
use muster_common::secret::{Content, Secret};
use muster_common::spec::foreign::{self, Branch};
use muster_common::spec::talos::{self, TalosBlueprint};
use muster_common::spec::{self, Blueprint, Source, SourceMap, Spec};
use muster_common::text::printable;
use muster_common::wire::RefusalCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ApplyRequest, Coordinator};
use crate::error::{Error, Result};

pub(super) const NOT_KEPT: &str =
    "the coordinator does not have this file; send a new one with `muster apply -f FILE`";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EditableSpec {
    /// YAML or JSON, with whatever secrets are written in it.
    pub spec: Secret,
    /// For `ifRevision`.
    pub revision: u64,
}

impl ApplyRequest {
    /// With the values of `set` written in, if a place for each can be found.
    pub(crate) fn text(&self) -> Option<Secret> {
        let text = foreign::text(&self.spec.0).ok()?;
        self.set.iter().try_fold(text, |text, setting| settings::written_in(&text, setting)).map(Secret::new)
    }

    /// Known before the spec can be checked, which takes its sources.
    fn cluster_name(&self) -> Option<ClusterName> {
        if let Some(setting) = self.set.iter().rfind(|setting| setting.path.eq_ignore_ascii_case("name")) {
            return setting.value.parse().ok();
        }
        let documents = foreign::documents(&foreign::text(&self.spec.0).ok()?).ok()?;
        let Branch::Map(fields) = &documents.first()?.branch else { return None };
        let (_, name) = fields.iter().find(|(key, _)| key.eq_ignore_ascii_case("name"))?;
        let Branch::Scalar(name, _) = &name.branch else { return None };
        name.parse().ok()
    }
}

impl Coordinator {
    pub async fn editable_spec(&self, name: &str) -> Result<EditableSpec> {
        if let Some(cluster) = self.talos_cluster(name).await? {
            let written = self.store().read().await?.spec_text(&cluster.id).await?;
            let spec =
                text_of(&cluster.blueprint.spec, written, |text| says_talos(text, &cluster.blueprint))?;
            return Ok(EditableSpec { spec, revision: cluster.seen().revision });
        }
        let cluster = self.cluster_named(name).await?;
        let written = self.store().read().await?.spec_text(cluster.id()).await?;
        let spec = text_of(cluster.spec(), written, |text| says(text, cluster.blueprint()))?;
        Ok(EditableSpec { spec, revision: cluster.state.definition_revision })
    }

    /// With the stored cluster's files beside the request's own, if it asks for that.
    pub(super) async fn with_kept_sources<'a>(
        &self,
        request: &'a ApplyRequest,
    ) -> Result<Cow<'a, ApplyRequest>> {
        let Some(name) = request.keep_sources.then(|| request.cluster_name()).flatten() else {
            return Ok(Cow::Borrowed(request));
        };
        let (mut whole, mut sources) = (request.clone(), SourceMap::new());
        let cluster = self.store().read().await?.cluster_named(name.as_str()).await?;
        if let Some(cluster) = cluster {
            sources.clone_from(&cluster.blueprint().sources);
            for image in cluster.spec().clone().local_images() {
                if let Some(sha256) = image.sha256 {
                    whole.archives.entry(image.source.clone()).or_insert(sha256);
                }
            }
        } else if let Some(cluster) = self.talos_cluster(name.as_str()).await? {
            sources = machine_configs(&cluster.blueprint);
        }
        sources.append(&mut whole.sources);
        Ok(Cow::Owned(ApplyRequest { sources, ..whole }))
    }

    /// For `diff` too, which otherwise trusts that `apply` will upload them.
    pub(super) fn check_kept_archives(&self, spec: &mut Spec, request: &ApplyRequest) -> Result<()> {
        for image in spec.local_images().filter(|_| request.keep_sources) {
            let sha256 = image.sha256.or(request.archives.get(&image.source).copied());
            if !sha256.is_some_and(|sha256| self.equipment.artifacts.has(sha256)) {
                let message = format!("images: {}: {NOT_KEPT}", printable(&image.source, 200));
                return Err(Error::refused(RefusalCode::InvalidSpec, message));
            }
        }
        Ok(())
    }
}

/// A text counts only if it still reads as the spec in force, so nothing that changes a spec need know of it.
fn text_of<T>(spec: &T, written: Option<Secret>, says_it: impl Fn(&str) -> bool) -> Result<Secret>
where
    T: Serialize + serde::de::DeserializeOwned + PartialEq,
{
    if let Some(text) = written.filter(|text| says_it(text.expose())) {
        return Ok(text);
    }
    let yaml = render::yaml(spec)?;
    // JSON leaves no doubt about a value's type. It also serves a spec that today's checks refuse.
    Ok(Secret::new(if says_it(&yaml) { yaml } else { render::json(spec)? }))
}

fn says(text: &str, blueprint: &Blueprint) -> bool {
    let source = &mut |name: &str| blueprint.sources.get(name).cloned().ok_or_else(String::new);
    let Some(mut read) = spec::read(text.as_bytes(), source).0.spec else { return false };
    let mut stored = blueprint.spec.clone();
    for (image, pinned) in read.local_images().zip(stored.local_images()) {
        image.sha256 = image.sha256.or(pinned.sha256);
    }
    read == stored
}

fn says_talos(text: &str, blueprint: &TalosBlueprint) -> bool {
    let configs = machine_configs(blueprint);
    let read =
        talos::read(text.as_bytes(), &[], &mut |name| configs.get(name).cloned().ok_or_else(String::new));
    read.and_then(|(reading, _)| reading.spec).is_some_and(|read| read.spec == blueprint.spec)
}

fn machine_configs(blueprint: &TalosBlueprint) -> SourceMap {
    let configs = blueprint.spec.pools.iter().filter_map(|(name, pool)| {
        let content = Content(blueprint.configs.get(name)?.expose().into());
        Some((pool.machine_config.clone(), Source::File(content)))
    });
    configs.collect()
}
