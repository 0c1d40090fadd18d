//! `manifests`, `charts` and `cloudProvider`.

mod charts;
mod manifests;

pub use charts::Chart;
pub(super) use charts::{read_values, repositories};

use super::native;
use super::problem::{Path, Problems};
use super::sources::{Gatherer, SourceMap};
use super::types::Spec;
use crate::text_type::word_enum;
use crate::wire::{Object, Reason};

word_enum!(CloudProvider, "cloud provider", { External => "external" });

pub(super) fn check(spec: &Spec, gatherer: &mut Gatherer<'_>, problems: &Problems<'_>) {
    manifests::check(spec, gatherer, problems);
    charts::check(spec, problems);
    if spec.cloud_provider.is_some() && native::turns_on_own_cloud_provider(spec) {
        let message = format!("{}'s own cloud provider is turned on too; keep one of the two", spec.distro);
        problems.error(&Path::of("cloudProvider"), message);
    }
}

/// Every object of the spec, each after those that it is likely to need.
pub(super) fn objects(spec: &Spec, sources: &SourceMap) -> Result<Vec<Object>, Reason> {
    let mut objects = manifests::objects(spec, sources).map_err(Reason::new)?;
    objects.extend(charts::objects(spec));
    objects.sort_by_key(|object| match &*object.kind {
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        "ServiceAccount" | "ConfigMap" | "Secret" | "PriorityClass" => 2,
        // Until their pods run, these make the API refuse other objects.
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" | "APIService" => 4,
        _ => 3,
    });
    Ok(objects)
}
