//! What is on the cluster: manifests, charts, registries and the datastore.

use muster_common::secret::Content;
use muster_common::spec::{self, Blueprint, Source};
use muster_common::wire::{ChartTurn, Object};
use serde_json::{Value, json};

use crate::support::*;

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n";

fn read_folder(files: &[(&str, &str)]) -> Result<Vec<Object>, String> {
    let folder = files.iter().map(|(name, text)| (name.to_string(), Content(text.as_bytes().to_vec())));
    let text = format!("{K0S}{POOLS}manifests: [./m/]");
    let (reading, sources) =
        spec::read(text.as_bytes(), &mut |_| Ok(Source::Folder(folder.clone().collect())));
    let spec = reading.spec.ok_or_else(|| reading.problems[0].describe("f"))?;
    Ok(Blueprint { spec, version: "v1.34.3+k0s.0".parse().unwrap(), sources }.addons().unwrap())
}

fn body(object: &Object) -> Value {
    serde_json::from_str(object.body.expose()).unwrap()
}

#[test]
fn a_folder_is_read_whatever_editor_saved_it_and_namespaces_come_first() {
    let windows =
        format!("\u{feff}# hi\n---\n{MAP}data:\n  k: |\n    x\n---\n---\n{SECRET}").replace('\n', "\r\n");
    let list = "{\"kind\": \"List\", \"items\": [\n\t{\"apiVersion\": \"v1\", \"kind\": \"Namespace\", \
                \"metadata\": {\"name\": \"n\", \"uid\": \"1\"}}]}";
    let files =
        [("a.YML", &*windows), ("z/l.json", list), ("README.md", "["), (".git/x.yaml", "["), ("e.yaml", "")];
    let objects = read_folder(&files).unwrap();
    let titles: Vec<_> = objects.iter().map(|object| &*object.title).collect();
    assert_eq!(titles, ["Namespace n (m/z/l.json:2)", "ConfigMap a (m/a.YML:3)", "Secret a (m/a.YML:11)"]);
    assert_eq!(body(&objects[0])["metadata"], json!({"name": "n"}));
    assert_eq!(body(&objects[1])["data"]["k"], "x\n");
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    let written = "[0644, 0o17, 0x1F, 1_000, -3, 3.0, 1.10, 1e3, 089, yes, Off, n, yEs, '1', ~, 1.2.3, 12:30, 2026-01-01, 500m, -, +inf]";
    let objects =
        read_folder(&[("a.yaml", &format!("{MAP}x: {}", written.replace(" -,", " '-',")))]).unwrap();
    let expected = json!([
        420,
        15,
        31,
        1000,
        -3,
        3,
        1.1,
        1000,
        89,
        true,
        false,
        false,
        "yEs",
        "1",
        null,
        "1.2.3",
        "12:30",
        "2026-01-01",
        "500m",
        "-",
        "+inf"
    ]);
    assert_eq!(body(&objects[0])["x"], expected);
}

#[test]
fn a_wrong_manifest_is_named_by_file_and_line_and_no_secret_is_quoted() {
    for (text, expected) in [
        ("kind: Pod".to_owned(), "m/a.yaml:1: apiVersion: this is missing"),
        ("- 1".to_owned(), "m/a.yaml:1: expected a Kubernetes object"),
        (MAP.replace("name: a", "name: ../a"), "m/a.yaml:3: metadata.name: this is not a valid name"),
        (MAP.replace("name: a", "name: a, namespace: no"), "m/a.yaml:3: metadata.namespace: expected text"),
        (format!("{MAP}---\n{MAP}"), "ConfigMap a (m/a.yaml:5) would overwrite ConfigMap a (m/a.yaml:1)"),
        (format!("{SECRET}data:\n  k: hunter2!"), "m/a.yaml:5: data.k: expected base64"),
        (format!("{SECRET}stringData:\n  k: [hunter2]"), "m/a.yaml:5: stringData.k: expected text"),
        (format!("{SECRET}stringData:\n  k: !hunter2"), "m/a.yaml:5: this tag is not supported"),
        (format!("{SECRET}stringData:\n  k: *hunter2"), "m/a.yaml:5: not valid YAML"),
        (format!("{SECRET}stringData:\n  k: \"hunter2"), "m/a.yaml:5: not valid YAML"),
    ] {
        let problem = read_folder(&[("a.yaml", &text)]).unwrap_err();
        assert!(problem.contains(&format!("error: manifests[0]: {expected}")), "{problem}");
        assert!(!problem.contains("hunter2"), "{problem}");
    }
    assert!(read_folder(&[("a.txt", MAP)]).unwrap_err().contains("holds no .yaml"));
}

#[test]
fn a_chart_keeps_its_version_and_a_pod_network_comes_first() {
    let charts = "charts:\n- {name: app, repo: 'oci://r.test/c/', version: 1.30, values: {a: no, tag: 1.10, m: 0644, token: abcd}}\n\
                  - {name: net, chart: cilium, repo: 'https://r.test/', namespace: kube-system}";
    let for_k3s = blueprint(format!("{K3S}{POOLS}{charts}"));
    assert_eq!(for_k3s, serde_json::from_value(json!(for_k3s)).unwrap());
    let [net, app] = &for_k3s.addons().unwrap()[..] else { panic!() };
    assert_eq!((net.chart, &body(net)["spec"]["bootstrap"]), (Some(ChartTurn::Bootstrap), &json!(true)));
    let spec = &body(app)["spec"];
    assert_eq!([&spec["chart"], &spec["version"]], ["oci://r.test/c/app", "1.30"]);
    let values: Value = serde_json::from_str(spec["valuesContent"].as_str().unwrap()).unwrap();
    assert_eq!(values, json!({"a": false, "tag": "1.10", "m": 420, "token": "abcd"}));
    assert_eq!(app.hidden[0].expose(), "abcd");

    let for_k0s = format!("{K0S}{POOLS}{charts}");
    let repositories = |pool| resolve(&for_k0s, pool, &[]).unwrap().setup.settings.helm_repositories;
    let (name, url) = repositories("control").pop_first().unwrap();
    assert_eq!((&*url, repositories("workers").len()), ("https://r.test", 0));
    assert_eq!(
        body(&blueprint(&for_k0s).addons().unwrap()[0])["spec"]["chartName"],
        format!("{name}/cilium")
    );
}

#[test]
fn only_controllers_get_the_datastore_and_two_are_fine() {
    for (distro, setting) in [
        (K3S, "config: {datastore-endpoint: 'postgres://u:hunter2@db/k'}"),
        (K0S, "config: {storage: {type: kine, kine: {dataSource: 'mysql://u:hunter2@tcp(db)/k'}}}"),
    ] {
        let text = format!("{distro}{}{setting}", POOLS.replace('3', "2"));
        assert_eq!(problems(&text), [""; 0]);
        assert!(resolve(&text, "control", &[]).unwrap().setup.settings.has_external_datastore());
        assert!(!json!(resolve(&text, "workers", &[]).unwrap().setup).to_string().contains("hunter2"));
    }
}

#[test]
fn only_nodes_that_run_pods_get_the_registries() {
    let pools = POOLS.replace("controller+worker", "controller");
    let text = format!(
        "{K0S}{pools}registries:\n  docker.io: {{mirrors: ['HTTPS://M.test:5000/'], auth: {{username: u, password: 0123}}}}"
    );
    let registries = |pool| json!(resolve(&text, pool, &[]).unwrap().setup.settings.registries);
    assert_eq!(registries("control"), json!({}));
    let hub = &registries("workers")["docker.io"];
    assert_eq!([&hub["mirrors"][0]["url"], &hub["login"]["password"]], ["https://m.test:5000", "0123"]);
    assert!(problems(&text)[0].contains("warning: pools.workers: this pool has no `count`"));
}

#[test]
fn what_could_not_work_is_refused_without_quoting_a_password() {
    for (distro, rest, expected) in [
        (K3S, "charts: [{name: a}]", "a chart needs `repo`"),
        (K3S, "charts: [{name: a, repo: 'oci://r.test'}]", "needs a `version`"),
        (K3S, "charts: [{name: a, repo: 'https://u:hunter2@r.test'}]", "a password in this URL"),
        (K3S, "charts: [{name: a, repo: 'https://r.test', chart: r/a}]", "name alone"),
        (
            K0S,
            "charts: [{name: a, repo: 'https://r.test'}]\nflags: [--disable-components=helm]",
            "turned off",
        ),
        (K0S, "cloudProvider: external\nflags: [--enable-k0s-cloud-provider]", "own cloud provider"),
        (K3S, "manifests: ['https://u:hunter2@r.test/a.yaml']", "save the URL's content"),
        (K3S, "registries: {'u:hunter2@r.test': {}}", "name each by its host"),
        (K3S, "registries: {'..': {}}", "name each by its host"),
        (K3S, "registries: {r.test: {mirrors: ['https://u:hunter2@m.test']}}", "under `auth`"),
        (K3S, "registries: {r.test: {ca: script.sh}}", "no PEM certificate"),
        (K3S, "registries: {'*': {insecure: true}}", "takes only `mirrors`"),
        (K3S, "flags: ['--datastore-endpoint=postgres://u:hunter2@db']", "set it under `config`"),
        (K3S, "config: {datastore-endpoint: 'sqlite://hunter2'}", "expected postgres://"),
        (K3S, "config: {datastore-endpoint: 'postgres://u:hunter2/x@db/k'}", "write `/` as %2F"),
        (
            K3S,
            "nodes: {a: {config: {datastore-endpoint: 'postgres://u:hunter2@db'}}}",
            "same on all controllers",
        ),
        (K0S, "config: {storage: {type: kine}}", "unless `kine.dataSource` is set"),
        (
            K0S,
            "config: {storage: {type: etcd, kine: {dataSource: 'postgres://u:hunter2@db'}}}",
            "this is `kine`",
        ),
    ] {
        let found = problems(format!("{distro}{POOLS}{rest}")).join("\n");
        assert!(
            found.contains("error") && found.contains(expected) && !found.contains("hunter2"),
            "{rest}: {found}"
        );
    }
    let pools = POOLS.replace("controller+worker", "controller");
    let found = problems(format!("{K3S}{pools}charts: [{{name: cilium, repo: 'https://r.test'}}]"));
    assert!(found[0].contains("role `controller` has none"));
}

#[test]
fn controllers_that_would_each_have_a_database_are_warned() {
    for (url, warned) in [
        ("postgres://u:p@localhost/k", true),
        ("postgres:///k", true),
        ("mysql://u:p/q@tcp(127.0.0.1:3306)/k", true),
        ("mysql://root@unix(/run/mysqld/mysqld.sock)/k", true),
        ("postgres:///k?host=db", false),
        ("postgres://db:5432/k?user=u@db", false),
    ] {
        let found = problems(format!("{K3S}{POOLS}config: {{datastore-endpoint: '{url}'}}"));
        let warnings: Vec<_> = found.iter().map(|line| line.contains("a cluster of its own")).collect();
        assert_eq!(warnings, if warned { vec![true] } else { Vec::new() }, "{url}");
    }
}
