//! `manifests`: files of Kubernetes objects.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::secret::Secret;
use crate::spec::problem::{Path, Problems};
use crate::spec::sources::{Gatherer, Source, SourceMap, is_url};
use crate::spec::types::Spec;
use crate::spec::yaml::{self, Decimals, Node};
use crate::text::printable;
use crate::wire::Object;

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// Where in a document something is wrong, and what. It never quotes a value.
type Fault = (Path, &'static str);

pub(super) fn check(spec: &Spec, gatherer: &mut Gatherer<'_>, problems: &Problems<'_>) {
    let mut seen = HashMap::new();
    for (index, name) in spec.manifests.iter().enumerate() {
        let report = |cause: String| problems.error(&Path::of("manifests").index(index), cause);
        let source = match name.trim() {
            _ if is_inline(name) => Ok(None),
            "" => Err("expected the path of a file or folder".to_owned()),
            url if is_url(url) => {
                Err("expected a file or folder; save the URL's content beside the spec".into())
            }
            _ => gatherer.gather(name).map(Some),
        };
        let Ok(source) = source.map_err(report) else { continue };
        let files = files(index, name, source);
        if files.is_empty() {
            report("this folder holds no .yaml, .yml or .json file".to_owned());
        }
        for read in files.iter().flat_map(|(file, content)| read_file(file, content)) {
            let Ok(object) = read.map_err(report) else { continue };
            let group = object.api_version.rsplit_once('/').map_or("", |(group, _)| group).to_owned();
            let namespace = object.namespace.unwrap_or_else(|| "default".to_owned());
            if let Some(first) =
                seen.insert((group, object.kind, namespace, object.name), object.title.clone())
            {
                report(format!("{} would overwrite {first}", object.title));
            }
        }
    }
}

pub(super) fn objects(spec: &Spec, sources: &SourceMap) -> Result<Vec<Object>, String> {
    let names = spec.manifests.iter().enumerate();
    let files = names.flat_map(|(index, name)| files(index, name, sources.get(name)));
    files.flat_map(|(file, content)| read_file(&file, content)).collect()
}

/// An entry with a line break is no path, but the objects themselves.
fn is_inline(entry: &str) -> bool {
    entry.trim().contains('\n')
}

/// A file that is named is read whatever its ending. In a folder, what is hidden is left out.
fn files<'a>(index: usize, name: &'a str, source: Option<&'a Source>) -> Vec<(String, &'a [u8])> {
    if is_inline(name) {
        return vec![(format!("manifests[{index}]"), name.as_bytes())];
    }
    let name = name.strip_prefix("./").unwrap_or(name).trim_end_matches('/');
    let is_manifest = |path: &str| {
        ENDINGS.iter().any(|ending| path.to_ascii_lowercase().ends_with(ending))
            && !path.split('/').any(|part| part.starts_with('.'))
    };
    match source {
        None => Vec::new(),
        Some(Source::File(content)) => vec![(name.to_owned(), &content.0)],
        Some(Source::Folder(files)) => (files.iter())
            .filter(|(path, _)| is_manifest(path))
            .map(|(path, content)| (format!("{name}/{path}"), &content.0[..]))
            .collect(),
    }
}

fn read_file(file: &str, content: &[u8]) -> Vec<Result<Object, String>> {
    let file = printable(file, 200);
    match yaml::parse_manifests(content) {
        Ok(documents) => documents.iter().flat_map(|document| read_document(&file, document)).collect(),
        Err(mut problem) => {
            problem.point_out_invisible_blank(content);
            vec![Err(format!("{file}:{}: {}", problem.line, problem.message))]
        }
    }
}

fn read_document(file: &str, document: &Node) -> Vec<Result<Object, String>> {
    let place = |path: &Path| format!("{file}:{}", document.locate(path).line);
    let body = document.to_json(Decimals::Rounded);
    if body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && body["items"].is_array() {
        let items = (0..).map_while(|index| document.find(&Path::of("items").index(index)));
        return items.flat_map(|item| read_document(file, item)).collect();
    }
    let object = to_object(body, &place(&Path::default())).map_err(|(path, what)| match path.0[..] {
        [] => format!("{}: {what}", place(&path)),
        _ => format!("{}: {path}: {what}", place(&path)),
    });
    vec![object]
}

fn to_object(mut body: Value, place: &str) -> Result<Object, Fault> {
    if !body.is_object() {
        return Err((Path::default(), "expected a Kubernetes object, with `apiVersion` and `kind`"));
    }
    // Each becomes part of a URL's path.
    let text = |keys: &[&str], slashes: usize| {
        let path = keys.iter().fold(Path::default(), |path, key| path.key(key));
        let is_segment = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        match keys.iter().fold(&body, |value, key| &value[key]) {
            Value::Null => Err((path, "this is missing")),
            Value::String(text)
                if text.split('/').all(is_segment) && text.matches('/').count() <= slashes =>
            {
                Ok(text.clone())
            }
            Value::String(_) => Err((path, "this is not a valid name")),
            _ => Err((path, "expected text; put quotes around it")),
        }
    };
    let (api_version, kind) = (text(&["apiVersion"], 1)?, text(&["kind"], 0)?);
    if api_version.starts_with("kustomize.config.k8s.io/") {
        return Err((
            Path::of("kind"),
            "kustomize is not run; list the output of `kubectl kustomize` instead",
        ));
    }
    let name = text(&["metadata", "name"], 0)?;
    let namespace = &body["metadata"]["namespace"];
    let namespace = (!namespace.is_null() && namespace != "").then(|| text(&["metadata", "namespace"], 0));
    let namespace = namespace.transpose()?;
    let hidden = if api_version == "v1" && kind == "Secret" { secret_values(&body)? } else { Vec::new() };
    // `kubectl get -o yaml` leaves these, and they tie an object to the cluster that it came from.
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|key, _| !["uid", "resourceVersion", "managedFields"].contains(&&**key));
    }
    let within = namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    Ok(Object {
        title: printable(&format!("{kind} {within}{name} ({place})"), 400),
        body: Secret::new(body.to_string()),
        api_version,
        kind,
        name,
        namespace,
        hidden,
        chart: None,
    })
}

/// The API's own complaint about a value of the wrong type would quote it.
fn secret_values(secret: &Value) -> Result<Vec<Secret>, Fault> {
    let mut values = Vec::new();
    for section in ["data", "stringData"].into_iter().filter(|section| !secret[section].is_null()) {
        let entries = secret[section].as_object().ok_or((Path::of(section), "expected a map"))?;
        for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
            let path = || Path::of(section).key(key);
            let text = value.as_str().ok_or_else(|| (path(), "expected text; put quotes around it"))?;
            if section == "data" {
                let bytes = STANDARD.decode(text.replace(['\n', '\r'], ""));
                let bytes =
                    bytes.map_err(|_| (path(), "expected base64; plain text goes under `stringData`"))?;
                values.extend(String::from_utf8(bytes).map(Secret::new));
            }
            values.push(Secret::new(text));
        }
    }
    Ok(values)
}
