use std::fs;

use muster_common::secret::Content;
use muster_common::wire::{AddonReport, Deviation, Labeling, Work};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::agent::send;
use crate::support::coordinator::outcome;
use crate::support::*;

fn with(rest: &str) -> String {
    spec(&format!("{POOLS}{rest}"))
}

/// Its exit status, and all that it printed.
async fn diff(coordinator: &Coordinator, text: &str, options: &[&str]) -> (i32, String) {
    fs::write(coordinator.path("next.yaml"), text).unwrap();
    let arguments = [&["diff", "--exit-code", "-f", "next.yaml"], options].concat();
    let output = coordinator.command(&arguments).output().await.unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// With c1, w1 and w2, which have joined.
async fn running(text: &str) -> (Coordinator, [Agent; 3]) {
    let coordinator = Coordinator::started().await;
    coordinator.apply(text).await.unwrap();
    let mut agents = [
        Agent::enrolled(&coordinator, "demo/control", "c1").await,
        Agent::enrolled(&coordinator, "demo/workers", "w1").await,
        Agent::enrolled(&coordinator, "demo/workers", "w2").await,
    ];
    for (agent, host) in agents.iter_mut().zip(1..) {
        agent.prepare(host).await;
        agent.become_ready().await;
    }
    (coordinator, agents)
}

#[tokio::test]
async fn diff_groups_nodes_and_says_which_restart() {
    let motd = |text: &str| format!("host: {{files: [{{path: /etc/motd, content: \"one\\n{text}\\n\"}}]}}\n");
    let (coordinator, _agents) = running(&with(&motd("two"))).await;
    let (status, text) = diff(&coordinator, &with(&motd("two")), &[]).await;
    assert_eq!((status, text.lines().last()), (0, Some("no changes")));

    let next = with(&(motd("three") + "labels: {a: b}\nnodes: {w2: {flags: [--debug]}}"));
    let (status, text) = diff(&coordinator, &next, &[]).await;
    assert_eq!(status, 1, "{text}");
    for part in [
        "w2 (restart, for flags):\n  + flag --debug: true\n",
        "c1, w1 (no restart):\n  + label a: b\n  ~ file /etc/motd: content\n",
        "       one\n      -two\n      +three\n",
        "nodes: 3 to change, 1 to restart, 0 unchanged",
    ] {
        assert_says(&text, part);
    }
    let found: Value = serde_json::from_str(&diff(&coordinator, &next, &["-o", "json"]).await.1).unwrap();
    assert_eq!((&found["nodes"][0]["restartReasons"], &found["revision"]), (&json!(["flags"]), &json!(1)));

    let (_, text) = diff(&coordinator, &with("nodes: {w1: {disabled: true}}"), &[]).await;
    assert_says(&text, "w1 (drained and taken out):");
    assert_says(&text, "- file /etc/motd: removed if muster created it");
    let (status, text) = diff(&coordinator, &with("config: {network: {podCIDR: 10.1.0.0/16}}"), &[]).await;
    assert_eq!(status, 2);
    assert_says(&text, "the pod range from 10.244.0.0/16 to 10.1.0.0/16");
    assert_eq!(diff(&coordinator, "name: [", &[]).await.0, 2);
    assert_eq!(coordinator.events("cluster-applied").await.len(), 1);
}

const SECRETS: &str = r#"
vars: {site: MARK}
proxy: {https: "http://me:MARK@proxy.test:3128"}
registries: {r.test: {auth: {username: me, password: MARK}}}
flags: ["--kubelet-extra-args=--some-token=MARK"]
manifests: [objects.yaml]
charts: [{name: app, chart: "https://charts.test/app-1.tgz?sig=MARK", values: {greeting: MARK}}]
config:
  storage: {kine: {dataSource: "mysql://me:MARK /?@tcp(db)/k0s"}}
  api: {extraArgs: {oidc-client-secret: MARK}}
  extensions: {helm: {charts: [{name: a, values: "x: MARK"}], repositories: [{name: a, password: MARK}]}}
host:
  environment: {PLAIN: MARK}
  run: [echo MARK]
  hooks: {apply: {before: [echo MARK]}}
  users: [{name: ops, passwordHash: "$6$salt$MARKHASH"}]
  units: [{name: a, content: "[Service]\nExecStart=/bin/echo MARK"}]
  files:
    - {path: /secret, content: MARK, secret: true}
    - {path: /template, content: "site {{ vars.site }}", template: true}
    - {path: /plain, content: "url https://me:MARK@host/\npassword: MARK\n"}
"#;
const OBJECTS: &str = "
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {word: MARK}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {word: MARK}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
";

#[tokio::test]
async fn diff_shows_no_secret_of_a_new_cluster_a_change_or_a_removal() {
    let coordinator = Coordinator::started().await;
    let marked = |mark: &str| {
        fs::write(coordinator.path("objects.yaml"), OBJECTS.replace("MARK", mark)).unwrap();
        with(&SECRETS.replace("MARK", mark).replace("HASH", &"x".repeat(79)))
    };
    let shown = async |text: &str, parts: &[&str]| {
        for format in ["json", "table"] {
            let (status, said) = diff(&coordinator, text, &["-o", format]).await;
            assert!(status == 1 && !said.contains("hunter"), "{said}");
            parts.iter().filter(|_| format == "table").for_each(|part| assert_says(&said, part));
        }
    };
    let first = marked("hunter2");
    shown(&first, &["does not exist yet", "+ pool workers: count 2", "a new node of pool control:"]).await;
    assert!(coordinator.get("clusters").await.is_empty());
    coordinator.apply(&first).await.unwrap();
    let changed =
        ["~ object Secret login: stringData.word (hidden)", "~ environment PLAIN", "~ file /secret"];
    shown(&marked("hunter3"), &changed).await;
    shown(&with(""), &["- chart app: it is uninstalled", "- object Namespace team: it stays"]).await;
}

#[tokio::test]
async fn what_k0s_cannot_change_is_refused_and_a_default_may_be_written_out() {
    let (coordinator, _agents) = running(&with("")).await;
    for (change, cause) in [
        ("config: {network: {serviceCIDR: 10.1.0.0/16}}", "the service range from 10.96.0.0/12"),
        ("config: {network: {provider: calico}}", "`network.provider` from kuberouter to calico"),
        ("config: {network: {clusterDomain: a.test}}", "`network.clusterDomain`"),
        ("config: {api: {port: 7443}}", "the API's port from 6443 to 7443"),
        ("config: {storage: {kine: {dataSource: 'postgres://db/a'}}}", "the datastore"),
        ("flags: ['--kube-controller-manager-extra-args=--cluster-cidr 10.1.0.0/16']", "the pod range"),
        ("nodes: {c1: {config: {api: {extraArgs: {service-cluster-ip-range: 10.1.0.0/16}}}}}", "16 on c1"),
        ("nodes: {w1: {flags: [--kubelet-extra-args=--root-dir=/data]}}", "to /data on w1"),
        ("nodeIP: {cidr: 10.0.0.0/8}", "`nodeIP` on c1"),
    ] {
        assert_says(&coordinator.apply(&with(change)).await.unwrap_err(), cause);
    }
    let defaults = "nodeIP: {cidr: 192.0.2.0/24}\nnodes: {w1: {nodeIP: {interface: eth1}}}\n\
                    config: {api: {port: 6443}, network: {podCIDR: 10.244.0.0/16, provider: kuberouter}}";
    coordinator.apply(&with(defaults)).await.unwrap();
}

#[tokio::test]
async fn what_k3s_servers_must_agree_on_is_refused_in_config_and_flags() {
    let k3s = |rest: &str| with(rest).replace("k0s.0", "k3s1").replace("k0s", "k3s");
    let (coordinator, _agents) = running(&k3s("config: {service-cidr: 10.50.0.0/16}")).await;
    for (flag, cause) in [
        ("--cluster-cidr=10.1.0.0/16", "the pod range from 10.42.0.0/16"),
        ("--cluster-dns=10.50.0.11", "`cluster-dns` from 10.50.0.10"),
        ("--flannel-backend=none", "`flannel-backend`"),
        ("--secrets-encryption", "`secrets-encryption` from false to true"),
        ("'--disable=traefik,servicelb'", "servicelb"),
    ] {
        let changed = k3s(&format!("flags: [--service-cidr=10.50.0.0/16, {flag}]"));
        assert_says(&coordinator.apply(&changed).await.unwrap_err(), cause);
    }
    let same = "flags: [--service-cidr=10.50.0.0/16]\n\
                config: {cluster-dns: 10.50.0.10, flannel-backend: vxlan, disable: [traefik]}";
    coordinator.apply(&k3s(same)).await.unwrap();
}

/// `apply` or `diff` by a person with a home of their own.
async fn by(coordinator: &Coordinator, who: &str, line: &str, labels: &str) -> Result<String, String> {
    let file = format!("{who}.yaml");
    fs::write(coordinator.path(&file), with(&format!("labels: {{{labels}}}"))).unwrap();
    let arguments: Vec<_> = line.split(' ').chain(["-f", &file]).collect();
    let mut command = coordinator.command(&arguments);
    outcome(command.env("HOME", coordinator.path(who)).env("USER", who).output().await.unwrap())
}

#[tokio::test]
async fn a_stale_file_does_not_overwrite_what_another_has_applied() {
    let coordinator = Coordinator::started().await;
    let run = async |who, line, labels| by(&coordinator, who, line, labels).await;
    assert_says(&run("ann", "apply --if-revision=1", "").await.unwrap_err(), "does not exist");
    run("ann", "apply --if-revision=0", "").await.unwrap();
    assert_says(&run("bob", "apply", "b: b").await.unwrap(), "replaces revision 1, applied by admin (ann@");
    assert_says(&run("ann", "apply", "a: a").await.unwrap_err(), "revision 2, applied by admin (bob@");
    assert_says(&run("ann", "apply --if-revision=1", "a: a").await.unwrap_err(), "is at revision 2");
    assert_says(&run("ann", "diff", "a: a, b: b").await.unwrap(), "is at revision 2");
    run("ann", "apply", "a: a, b: b").await.unwrap();
    run("bob", "apply", "b: c").await.unwrap_err();
    run("bob", "apply --overwrite", "b: c").await.unwrap();
    assert_says(&run("ann", "apply", "b: c").await.unwrap(), "unchanged");

    let (ann, bob) = tokio::join!(run("ann", "apply", "a: x"), run("bob", "apply", "b: x"));
    assert!(ann.is_ok() != bob.is_ok(), "{ann:?} {bob:?}");

    let plain = Agent::new(&coordinator, "x").request(Method::POST, "/api/v1/clusters");
    let plain = plain.bearer_auth(coordinator.data("admin.token").trim());
    send(plain.json(&json!({"spec": Content(with("").into())}))).await.unwrap();
}

async fn labelings(controller: &mut Agent) -> Vec<Labeling> {
    let labeling = |work| if let Work::Label(labeling) = work { Some(labeling) } else { None };
    controller.finish_tasks().await.into_iter().filter_map(labeling).collect()
}

#[tokio::test]
async fn only_a_node_whose_marks_changed_or_drifted_gets_a_task() {
    let (coordinator, [mut c1, mut w1, _w2]) = running(&with("")).await;
    let marks = |text: &str| with(&format!("nodes: {{w1: {{{text}}}}}"));
    coordinator.apply(&marks("labels: {a: b}")).await.unwrap();
    coordinator
        .apply(&marks("taints: ['gpu:NoSchedule', 'cni.test/agent-not-ready:NoExecute']"))
        .await
        .unwrap();
    assert_says(coordinator.get("clusters").await[0]["reason"].as_str().unwrap(), "set the labels of w1");
    let [only] = &labelings(&mut c1).await[..] else { panic!("expected one task") };
    assert_eq!(json!(only.marks), json!({"labels": {}, "taints": ["gpu:NoSchedule"]}));
    assert!(only.former.labels.contains_key("a"));

    let missing = Deviation::now(vec!["taint gpu:NoSchedule: missing".to_owned()]);
    w1.report.drift.labels = Some(missing.clone());
    w1.tell().await;
    assert_eq!(labelings(&mut c1).await[0].marks, only.marks);
    (w1.report.drift.labels, w1.report.drift.repaired) = (None, vec![missing]);
    w1.tell().await;
    w1.current().await;
    w1.tell().await;
    assert_eq!(coordinator.events("drift-repaired").await, ["repaired taint gpu:NoSchedule: missing"]);
    assert_says(&coordinator.run("describe w1").await.unwrap(), "s ago: taint gpu:NoSchedule: missing");
    assert!(c1.current().await.tasks.is_empty());
}

#[tokio::test]
async fn the_cluster_is_not_ready_until_the_last_chart_is_gone() {
    let (coordinator, [mut c1, ..]) =
        running(&with("charts: [{name: a, chart: 'https://c.test/a.tgz'}]")).await;
    let reason = async || coordinator.get("clusters").await[0]["reason"].as_str().unwrap().to_owned();
    c1.report.addons = Some(AddonReport { revision: 1, ..AddonReport::default() });
    c1.tell().await;
    coordinator.apply(&with("")).await.unwrap();
    assert_says(&reason().await, "charts to remove");
    let revision = c1.current().await.upkeep.spec_revision;
    c1.report.addons = Some(AddonReport { revision, ..AddonReport::default() });
    c1.tell().await;
    assert!(!reason().await.contains("charts"));
}
