use muster_common::secret::Content;
use muster_common::spec::talos::{self, MachineConfig, TalosBlueprint};
use muster_common::spec::{Reading, Source, json_schema, yaml_as_json};
use serde_json::{Value, json};

const HEAD: &str = "apiVersion: muster/v1\nkind: Cluster\nname: demo\ndistro: Talos\n";
const SINGLE: &str = "pools: {only: {role: controller, count: 1, machineConfig: cp.yaml}}";

const CONTROL: &str = "\
version: v1alpha1 # a comment
machine:
  type: controlplane
  token: hunter2
  ca: {crt: Y2E=, key: hunter2}
  certSANs: &names [old.example]
cluster:
  controlPlane:
    endpoint: https://PLACE_HOLDER:7443/
  ca: {crt: azhz}
  etcd: {advertisedSubnets: *names}
";

const CONTROL_1_14: &str = "\
version: v1alpha1
machine: {type: controlplane, token: hunter2, ca: {crt: Y2E=}, certSANs: []}
---
{apiVersion: v1alpha1, kind: DiscoveryServiceConfig, endpoint: 'https://discovery.example/'}
---
{apiVersion: v1alpha1, kind: KubeClusterConfig, clusterName: c, endpoint: 'https://c:6443'}
---
{apiVersion: v1alpha1, kind: KubeAPIServerCAConfig, issuingCA: {cert: pem}}
---
{apiVersion: v1alpha1, kind: KubeAPIServerConfig, apiPort: 8443}
---
{apiVersion: v1alpha1, kind: KubeNetworkConfig}
---
{apiVersion: v1alpha1, kind: KubeSpanConfig, enabled: true}
";

fn read(rest: &str, control: &[u8]) -> Reading<TalosBlueprint> {
    let mut source = |name: &str| match name {
        "cp.yaml" => Ok(Source::File(Content(control.to_vec()))),
        "worker.yaml" => Ok(Source::File(Content(CONTROL.replace("controlplane", "worker").into()))),
        _ => Err(format!("cannot read {name}")),
    };
    talos::read(format!("{HEAD}{rest}\n").as_bytes(), &[], &mut source).unwrap().0
}

fn rewritten(config: &str, endpoint: &str, own: Option<&str>) -> String {
    let (config, own) =
        (MachineConfig::read(config.as_bytes()).unwrap(), own.map(|own| own.parse().unwrap()));
    config.rewritten(&endpoint.parse().unwrap(), own.as_ref()).unwrap().expose().to_owned()
}

fn documents(text: &str) -> Vec<Value> {
    text.split("\n---\n").map(|document| yaml_as_json(document.as_bytes()).unwrap()).collect()
}

#[test]
fn only_the_endpoint_and_the_names_change() {
    let mut expected = documents(CONTROL).remove(0);
    expected["cluster"]["controlPlane"]["endpoint"] = json!("https://k8s.example.com:7443/");
    expected["machine"]["certSANs"] = json!(["old.example", "k8s.example.com", "192.0.2.7"]);
    expected["cluster"]["apiServer"] = json!({"certSANs": ["k8s.example.com", "192.0.2.7"]});
    let once = rewritten(CONTROL, "k8s.example.com", Some("192.0.2.7"));
    assert_eq!(documents(&once), [expected]);
    assert_eq!(rewritten(&once, "k8s.example.com", Some("192.0.2.7")), once);
}

#[test]
fn the_port_is_kept_unless_the_spec_names_one() {
    for (written, endpoint, url) in [
        ("https://a:7443", "2001:db8::1", "https://[2001:db8::1]:7443"),
        ("https://[2001:db8::9]", "b.example", "https://b.example"),
        ("https://a:7443", "b.example:443", "https://b.example:443"),
    ] {
        let config = CONTROL.replace("https://PLACE_HOLDER:7443/", &format!("'{written}'"));
        assert_eq!(
            documents(&rewritten(&config, endpoint, None))[0]["cluster"]["controlPlane"]["endpoint"],
            url
        );
    }
}

#[test]
fn a_worker_is_not_named_after_the_endpoint() {
    let worker = CONTROL.replace("controlplane", "worker");
    let config = documents(&rewritten(&worker, "k8s.example.com", Some("192.0.2.8"))).remove(0);
    assert_eq!(config["machine"]["certSANs"], json!(["old.example", "192.0.2.8"]));
    assert_eq!(config["cluster"].get("apiServer"), None);
}

#[test]
fn the_documents_of_talos_1_14_are_changed_instead_of_the_main_one() {
    let mut expected = documents(CONTROL_1_14);
    expected[0]["machine"]["certSANs"] = json!(["b.example"]);
    expected[2]["endpoint"] = json!("https://b.example:6443");
    expected[4]["certExtraSANs"] = json!(["b.example"]);
    assert_eq!(documents(&rewritten(CONTROL_1_14, "b.example", None)), expected);
}

#[test]
fn values_keep_their_text_and_their_type() {
    let extra = "---\nkind: Other\nmode: 0o644\nold: 0644\ntext: '0644'\nv: 1.30\nnone:\n'on': yes\n'a: b': [[1], {}, ~]\n\
                 script: |\n  say \"é\" \\ # not a comment\n  ---\n";
    let written = rewritten(&format!("{CONTROL}{extra}"), "b.example", None);
    let expected = "kind: Other\nmode: 0o644\nold: 0644\ntext: \"0644\"\nv: 1.30\nnone:\n\"on\": yes\n\"a: b\":\n  -\n    - 1\n  \
                    - {}\n  - ~\nscript: \"say \\\"\\U000000e9\\\" \\\\ # not a comment\\n---\\n\"\n";
    assert_eq!(written.split_once("\n---\n").unwrap().1, expected);
}

#[test]
fn a_config_saved_on_windows_is_the_same_config() {
    let windows = format!("\u{feff}{}", CONTROL.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let clean = read(SINGLE, CONTROL.as_bytes());
    assert_eq!(clean.problems, []);
    assert_eq!(read(SINGLE, windows.as_bytes()).spec, clean.spec);
    assert_eq!(read(SINGLE, &utf16).spec, clean.spec);
}

#[test]
fn mistakes_are_named_and_no_secret_is_quoted() {
    let pool = |fields: &str| format!("pools: {{a: {{role: controller, machineConfig: cp.yaml, {fields}}}}}");
    let with_workers = "pools:\n  a: {role: controller, count: 1, machineConfig: cp.yaml}\n  b: {role: worker, count: 1, machineConfig: worker.yaml}";
    let other_secrets = CONTROL.replace("token: hunter2", "token: x").replace("Y2E=", "eA==");
    for (rest, config, expected) in [
        (format!("{SINGLE}\nversion: stable"), CONTROL, "f:6:1: error: version: does not apply to Talos"),
        (format!("{SINGLE}\nBackup: {{}}"), CONTROL, "`talosctl etcd snapshot`"),
        (format!("{SINGLE}\nrewriteEndpiont: no"), CONTROL, "did you mean `rewriteEndpoint`?"),
        (pool("count: 1, host: {}"), CONTROL, "pools.a.host: does not apply to Talos"),
        (pool("count: 1, enrollment: {approval: manual}"), CONTROL, "pools.a.enrollment: does not apply"),
        (pool("addresses: []"), CONTROL, "needs a `count`"),
        (pool("count: 0"), CONTROL, "no controller"),
        (pool("count: 1, addresses: [a.example, b.example]"), CONTROL, "2 addresses, but `count` is 1"),
        (pool("count: 3, addresses: [a.example, A.example]"), CONTROL, "a.example is listed twice"),
        (pool("count: 1, addresses: ['a.example:1']"), CONTROL, "has no port"),
        (pool("count: 1, addresses: [0.0.0.0]"), CONTROL, "no machine is reached"),
        (pool("count: 3"), CONTROL, "warning: pools: without `endpoint`"),
        (
            SINGLE.replace("controller", "single"),
            CONTROL,
            "warning: pools.only.machineConfig: it keeps pods off",
        ),
        (SINGLE.replace("cp.yaml", "nowhere"), CONTROL, "cannot read nowhere"),
        (SINGLE.replace("cp.yaml", "\"token: hunter2\\n\""), CONTROL, "expected the name of a file"),
        (with_workers.replace("worker.yaml", "cp.yaml"), CONTROL, "`machine.type` is worker"),
        (with_workers.to_owned(), &other_secrets, "other secrets than that of pool a"),
        (SINGLE.to_owned(), &CONTROL.replace("controlplane", "init"), "would found a cluster"),
        (SINGLE.to_owned(), "context: hunter2", "0 of its documents have `machine:`"),
        (SINGLE.to_owned(), "machine: {token: hunter2}", "not a patch"),
        (SINGLE.to_owned(), "machine: [hunter2", "not valid YAML"),
        (SINGLE.to_owned(), &CONTROL.replace("https://", "hunter2"), "it needs a URL"),
        (
            SINGLE.to_owned(),
            &CONTROL.replace("[old.example]", "hunter2"),
            "`machine.certSANs` does not have the form",
        ),
    ] {
        let problems = read(&rest, config.as_bytes()).problems;
        let said = problems.iter().map(|problem| problem.describe("f")).collect::<Vec<_>>().join("\n");
        assert!(said.contains(expected) && !said.contains("hunter2"), "expected `{expected}` in: {said}");
    }
}

#[test]
fn other_distros_are_left_to_their_reader_and_a_slip_is_told_of_talos() {
    let read = |distro| talos::read(HEAD.replace("Talos", distro).as_bytes(), &[], &mut |_| unreachable!());
    assert!(read("k3s").is_none());
    assert_eq!(read("talso").unwrap().0.problems[0].message, "unknown distro `talso`; did you mean `talos`?");
}

#[test]
fn ports_follow_the_config() {
    let ports = |rest: &str, config: &str| {
        let mut ports = read(rest, config.as_bytes()).spec.unwrap().needed_ports();
        ports.dedup_by_key(|port| port.to_string());
        ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    let shared = "10250/tcp 30000-32767/tcp 50000/tcp 50001/tcp";
    assert_eq!(ports(SINGLE, CONTROL), format!("2379-2380/tcp 6443/tcp {shared} 4789/udp 30000-32767/udp"));
    assert_eq!(
        ports(SINGLE, CONTROL_1_14),
        format!("2379-2380/tcp 8443/tcp {shared} 30000-32767/udp 51820/udp")
    );
    let alone = SINGLE.replace("controller", "single") + "\nports: {tcp: [80]}";
    assert_eq!(ports(&alone, CONTROL), "80/tcp 6443/tcp 30000-32767/tcp 50000/tcp 30000-32767/udp");
}

#[test]
fn the_schema_lets_the_distro_choose_the_fields() {
    let schema = json_schema();
    let pool = |branch: &str| &schema[branch]["properties"]["pools"]["patternProperties"][""];
    assert_eq!(schema["properties"]["distro"]["enum"], json!(["k3s", "k0s", "talos"]));
    assert_eq!(schema["then"]["properties"]["version"], false);
    assert_eq!(schema["else"]["properties"]["rewriteEndpoint"], false);
    assert_eq!(pool("then")["required"], json!(["role", "machineConfig"]));
    assert_eq!(pool("else")["properties"], json!({"addresses": false, "machineConfig": false}));
    let requires_version = |rules: &Value| rules["required"].as_array().unwrap().contains(&json!("version"));
    assert!(requires_version(&schema["else"]) && !requires_version(&schema));
}
