//! `extensions.helm`, as `charts`. A chart that `charts` cannot express stays in `config`, for k0s to install.

use crate::import::draft::Draft;
use crate::import::input::Item;
use crate::import::notes::Notes;

/// Returns the parts of the config that it has seen to.
pub fn convert(config: &Item, spec: &mut Draft, notes: &mut Notes) -> Vec<Item> {
    let repositories = config.items_at("extensions.helm.repositories");
    let mut charts = config.items_at("extensions.helm.charts");
    charts
        .sort_by_key(|chart| chart.text_at("order").and_then(|order| order.parse::<i64>().ok()).unwrap_or(0));
    let (mut taken, mut used, mut needed) = (Vec::new(), Vec::new(), Vec::new());
    for chart in charts {
        let reference = chart.text_at("chartname").unwrap_or_default();
        let serves =
            |repository: &&Item| repository.text_at("name").as_deref() == reference.split('/').next();
        let repository = repositories.iter().find(serves);
        if let Some(entry) = entry(&chart, &reference, repository, notes) {
            spec.at("charts").push(entry);
            used.extend(repository);
            taken.push(chart);
        } else {
            notes.check(&chart, "`charts` cannot express this, so it stays in `config`, and `muster wait` does not wait for it");
            needed.extend(repository);
            // An OCI registry's login is found by its URL.
            needed.extend(repositories.iter().filter(|repository| !is_public(repository)));
        }
    }
    for repository in repositories.iter().filter(|one| !needed.iter().any(|other| other.is(one))) {
        if !used.iter().any(|other| other.is(repository)) {
            notes.leave_out(repository, "no chart comes from it; each of `charts` names its own `repo`");
        }
        taken.push(repository.clone());
    }
    taken
}

fn is_public(repository: &Item) -> bool {
    ["username", "password", "caFile", "certFile", "keyfile"].iter().all(|key| repository.get(key).is_none())
        && repository.get("insecure").is_none_or(|insecure| insecure.boolean() == Some(false))
}

fn entry(chart: &Item, reference: &str, repository: Option<&Item>, notes: &mut Notes) -> Option<Draft> {
    let mut entry = Draft::default().from(chart);
    entry.set("name", Draft::carry(&chart.get("name")?));
    let chartname = chart.get("chartname")?;
    match repository {
        Some(repository) if is_public(repository) => {
            let mut repo = Draft::carry(&repository.get("url")?);
            repo.from.extend(["name", "insecure"].iter().filter_map(|key| repository.get(key)));
            entry.set("repo", repo);
            entry.set("chart", Draft::text(reference.split_once('/')?.1).from(&chartname));
        }
        None if reference.starts_with("http") && reference.contains("://") => {
            entry.set("chart", Draft::carry(&chartname))
        }
        None if reference.starts_with("oci://") && chart.get("version").is_some() => {
            entry.set("chart", Draft::carry(&chartname))
        }
        _ => return None,
    }
    entry.set_from("version", chart, "version");
    entry.set_from("namespace", chart, "namespace");
    match chart.get("values") {
        Some(values) if says_nothing(&values) => values.account(),
        Some(values) => {
            let map = values.text().map_or(Some(values.clone()), |text| values.as_yaml(text))?;
            map.filled().inspect(|map| entry.set("values", Draft::copy(map)));
        }
        None => {}
    }
    chart.usual("timeout", &["0", "0s", "10m", "10m0s"]);
    chart.usual("order", &["0"]);
    chart.usual("forceUpgrade", &["false"]);
    let advice = [
        ("timeout", "every chart has ten minutes, and is tried again"),
        ("forceUpgrade", "muster never forces an upgrade"),
        ("order", "`charts` is in this order, but only one marked `bootstrap` is waited for"),
    ];
    notes.leave_out_keys(chart, &advice);
    Some(entry)
}

fn says_nothing(values: &Item) -> bool {
    values
        .text()
        .is_some_and(|text| text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')))
}
