//! `charts`, as objects for the distro's own Helm controller.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::digest::Sha256;
use crate::distro::{Distro, Role};
use crate::ids::is_dns_label;
use crate::secret::Secret;
use crate::spec::native;
use crate::spec::problem::{Path, Problems};
use crate::spec::sources::{check_url, is_url};
use crate::spec::types::Spec;
use crate::spec::yaml::{Decimals, Node};
use crate::wire::{ChartTurn, Object};

/// k3s puts 13 characters before it to name a Job, whose name must fit a label.
const LONGEST_NAME: usize = 50;
const OCI: &str = "oci://";
const POD_NETWORKS: [&str; 8] =
    ["antrea", "calico", "canal", "cilium", "flannel", "kube-ovn", "kube-router", "tigera-operator"];
const CLOUD_CONTROLLERS: [&str; 4] = ["cloud-controller", "cloud-provider", "-ccm", "-cpi"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chart {
    /// The release's name.
    pub name: String,
    /// The repository's URL: `https://`, `http://` or `oci://`.
    pub repo: Option<String>,
    /// The chart's name in `repo`; by default, `name`. Without `repo`, the URL of its archive or an
    /// `oci://` reference.
    pub chart: Option<String>,
    /// Kept as written; by default, the latest. An `oci://` chart must have one.
    pub version: Option<String>,
    /// Where it is installed; `default` by default. It is created if it is missing.
    pub namespace: Option<String>,
    /// Read as Helm reads a values file, but that a number such as `1.10` stays as written.
    #[serde(default)]
    pub values: Map<String, Value>,
    /// Marks a pod network or cloud controller: it is installed while no Node is ready, and before
    /// the other charts. By default, true for well-known ones such as `cilium`.
    pub bootstrap: Option<bool>,
}

impl Chart {
    /// The repository that has an index, if there is one, and what Helm is to look for.
    fn source(&self) -> (Option<&str>, String) {
        let chart = self.chart.as_ref().unwrap_or(&self.name);
        match self.repo.as_deref().map(|repo| repo.trim_end_matches('/')) {
            Some(registry) if registry.starts_with(OCI) => (None, format!("{registry}/{chart}")),
            repo => (repo, chart.clone()),
        }
    }

    fn is_bootstrap(&self) -> bool {
        let (_, reference) = self.source();
        let last = reference.rsplit('/').next().unwrap_or_default();
        let bare =
            last.split_once('.').and_then(|(stem, _)| stem.rsplit_once('-')).map_or(last, |(bare, _)| bare);
        let known = POD_NETWORKS.contains(&bare) || CLOUD_CONTROLLERS.iter().any(|part| bare.contains(part));
        self.bootstrap.unwrap_or(known)
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    fn values(&self) -> Value {
        self.values.clone().into()
    }

    fn for_k0s(&self) -> Value {
        let (repo, chart) = self.source();
        let chart = repo.map_or(chart.clone(), |repo| format!("{}/{chart}", repository_name(repo)));
        let version = self.version.as_deref().unwrap_or_default();
        // The status names what it is about only by a hash of the values, so those name the rest.
        let values = format!("# {chart} {version} {}\n{:#}\n", self.namespace(), self.values());
        json!({
            "apiVersion": "helm.k0sproject.io/v1beta1",
            "kind": "Chart",
            "metadata": {
                "name": format!("muster-{}", self.name),
                "namespace": "kube-system",
                "finalizers": ["helm.k0sproject.io/uninstall-helm-release"],
            },
            "spec": {
                "chartName": chart,
                "releaseName": self.name,
                "version": version,
                "namespace": self.namespace(),
                "values": values,
                "forceUpgrade": false,
                // Its default too, but left out it comes back as an error in an installed chart's status.
                "timeout": "10m",
            },
        })
    }

    fn for_k3s(&self) -> Value {
        let (repo, chart) = self.source();
        let mut spec = json!({
            "chart": chart,
            "repo": repo.unwrap_or_default(),
            "version": self.version.as_deref().unwrap_or_default(),
            "targetNamespace": self.namespace(),
            "createNamespace": true,
            "valuesContent": format!("{:#}\n", self.values()),
            "bootstrap": self.is_bootstrap(),
        });
        // Nothing on the Job says which revision of the chart it is for. It does copy this limit,
        // which is 1000 by default and never reached, so the limit's low digits serve as a mark.
        let mark = u32::from_str_radix(&Sha256::of(spec.to_string()).to_string()[..6], 16).unwrap_or(0);
        spec["backOffLimit"] = (1000 + mark).into();
        let metadata = json!({"name": self.name, "namespace": "kube-system"});
        json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": metadata, "spec": spec})
    }
}

/// Reads `values` again, since to Helm `no` is false and `0644` a number.
pub fn read_values(spec: &mut Spec, root: &Node) {
    for (index, chart) in spec.charts.iter_mut().enumerate() {
        let written = root.find(&Path::of("charts").index(index).key("values"));
        if let Some(Value::Object(values)) = written.map(|node| node.to_json(Decimals::KeptAsText)) {
            chart.values = values;
        }
    }
}

pub(super) fn check(spec: &Spec, problems: &Problems<'_>) {
    if !spec.charts.is_empty() && native::turns_off_helm(spec) {
        let message =
            format!("{}'s Helm controller is turned off, so nothing would install them", spec.distro);
        problems.error(&Path::of("charts"), message);
    }
    let controllers_run_pods =
        spec.pools.values().any(|pool| ![Role::Controller, Role::Worker].contains(&pool.role));
    for (index, chart) in spec.charts.iter().enumerate() {
        let path = Path::of("charts").index(index);
        let refuse = |field: &str, cause: &str| problems.error(&path.key(field), cause);
        if !is_dns_label(&chart.name) || chart.name.len() > LONGEST_NAME {
            refuse("name", "expected up to 50 lower-case letters, digits and inner hyphens");
        } else if spec.charts[..index].iter().any(|earlier| earlier.name == chart.name) {
            refuse("name", "an earlier chart has this name");
        }
        if !is_dns_label(chart.namespace()) {
            refuse("namespace", "expected up to 63 lower-case letters, digits and inner hyphens");
        }
        if let Err((field, cause)) = check_source(chart) {
            refuse(field, &cause);
        }
        if spec.distro == Distro::K3s && chart.is_bootstrap() && !controllers_run_pods {
            let cause = "k3s installs a bootstrap chart from a controller's own Node, and role `controller` has \
                         none; use `controller+worker`, or put the chart's objects in `manifests`";
            refuse("bootstrap", cause);
        }
    }
}

fn check_source(chart: &Chart) -> Result<(), (&'static str, String)> {
    let refuse = |field, cause: &str| Err((field, cause.to_owned()));
    let made_of = |text: &str, others: &str| {
        !text.is_empty()
            && !text.starts_with('-')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let (field, url) = match (&chart.repo, &chart.chart) {
        (Some(_), Some(name)) if !made_of(name, "-_.") => {
            return refuse("chart", "beside `repo`, this is the chart's name alone, such as cert-manager");
        }
        (Some(repo), _) => ("repo", repo),
        (None, Some(url)) if is_url(url) => ("chart", url),
        (None, _) => return refuse("repo", "a chart needs `repo`, or a URL as `chart`"),
    };
    check_url(&url.replacen(OCI, "https://", 1))
        .map_err(|cause| (field, cause.replace("or http://", "or oci://")))?;
    match chart.version.as_deref() {
        _ if url.split('/').nth(2).is_some_and(|host| host.contains('@')) => {
            refuse(field, "a password in this URL would show in the cluster's objects and logs")
        }
        Some(version) if !made_of(version, "-_.+^~*<>=, ") => {
            refuse("version", "expected a version such as v1.18.2")
        }
        None if url.starts_with(OCI) => refuse("version", "an oci:// chart needs a `version`"),
        _ => Ok(()),
    }
}

/// k0s finds a chart only in a repository of its config: their URLs, by the names given them here.
pub fn repositories(spec: &Spec, role: Role) -> BTreeMap<String, String> {
    let charts = spec.charts.iter().filter(|_| spec.distro == Distro::K0s && role.is_controller());
    charts.filter_map(|chart| chart.source().0).map(|url| (repository_name(url), url.to_owned())).collect()
}

fn repository_name(url: &str) -> String {
    format!("muster-{}", &Sha256::of(url).to_string()[..12])
}

pub(super) fn objects(spec: &Spec) -> Vec<Object> {
    let mut charts: Vec<_> = spec.charts.iter().collect();
    charts.sort_by_key(|chart| !chart.is_bootstrap());
    let object = |chart: &Chart| {
        let body = if spec.distro == Distro::K0s { chart.for_k0s() } else { chart.for_k3s() };
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Object {
            title: format!("chart {}", chart.name),
            api_version: text(&body["apiVersion"]),
            kind: text(&body["kind"]),
            name: text(&body["metadata"]["name"]),
            namespace: Some(text(&body["metadata"]["namespace"])),
            body: Secret::new(body.to_string()),
            hidden: secrets_in(&chart.values(), false),
            chart: Some(if chart.is_bootstrap() { ChartTurn::Bootstrap } else { ChartTurn::Ordinary }),
        }
    };
    charts.into_iter().map(object).collect()
}

/// The values below a key whose name suggests a secret.
fn secrets_in(value: &Value, suspect: bool) -> Vec<Secret> {
    let suggests = |key: &str| {
        ["secret", "pass", "token", "key", "cred"].iter().any(|word| key.to_lowercase().contains(word))
    };
    match value {
        Value::String(text) if suspect => vec![Secret::new(text)],
        Value::Number(number) if suspect => vec![Secret::new(number.to_string())],
        Value::Array(items) => items.iter().flat_map(|item| secrets_in(item, suspect)).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, value)| secrets_in(value, suspect || suggests(key))).collect()
        }
        _ => Vec::new(),
    }
}
