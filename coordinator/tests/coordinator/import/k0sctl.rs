use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn hosts_become_pools_and_what_differs_stays_with_the_node() {
    let hosts = r#"
    - role: controller
      ssh: {address: 203.0.113.1, keyPath: ~/.ssh/id}
      privateAddress: 10.0.0.1
      installFlags: [--enable-worker, --disable-components metrics-server]
      environment: &shared {GOGC: 75}
    - {role: worker, privateInterface: eth1, environment: *shared}
    - &gpu
      role: worker
      environment: *shared
      installFlags: ["--labels 'gpu=true'", --taints, "gpu:NoSchedule"]
    - <<: *gpu
      installFlags:
        - --labels=gpu=true --taints=gpu:NoSchedule
        - --kubelet-extra-args="--node-ip=10.0.0.4 --max-pods=50"
    - {role: worker, reset: true}
    - {role: worker, winRM: {address: 10.0.0.6, password: SECRET}}
    - {role: worker, os: windows}"#;
    let rest = "  k0s: {version: 1.30.1+k0s.0}\nmetadata: {name: My_Site}";
    let imported = import(&k0sctl(hosts, rest)).await;
    let expected = json!({
        "apiVersion": "muster/v1", "kind": "Cluster", "name": "my-site",
        "distro": "k0s", "version": "v1.30.1+k0s.0",
        "config": {"api": {"sans": ["203.0.113.1"]}},
        "host": {"environment": {"GOGC": "75"}},
        "pools": {
            "control": {
                "role": "controller+worker", "count": 1,
                "taints": ["node-role.kubernetes.io/control-plane:NoSchedule"],
                "flags": ["--disable-components=metrics-server"],
            },
            "workers": {"role": "worker", "count": 1, "nodeIP": {"interface": "eth1"}},
            "workers-2": {"role": "worker", "count": 2, "labels": {"gpu": "true"}, "taints": ["gpu:NoSchedule"]},
        },
        "nodes": {
            "control-1": {"nodeIP": {"address": "10.0.0.1"}},
            "worker-3": {"nodeIP": {"address": "10.0.0.4"}, "flags": ["--kubelet-extra-args=--max-pods=50"]},
        },
    });
    assert_eq!(imported.spec, expected);
    assert_eq!(imported.noted("left out"), ["spec.hosts[0].ssh", "spec.hosts[4]", "spec.hosts[*]"]);
    assert_eq!(imported.noted("changed"), ["metadata.name"]);
    assert_says(&imported.stderr, "spec.hosts[0].privateAddress: the new machine must have this address");
}

#[tokio::test]
async fn configs_charts_and_other_documents_are_carried_over() {
    let rest = "  k0s:
    version: v1.34.3+k0s.0
    config:
      kind: Cluster
      spec:
        api: {externalAddress: api.example.org}
        network: {podcidr: 10.8.0.0/16, provider: calico, dualStack: {enabled: true}}
        podSecurityPolicy: {defaultPolicy: old}
        storage: {type: kine, kine: {dataSource: 'postgres://k0s:SECRET@db/k0s'}}
        extensions:
          helm:
            repositories: [{name: shop, url: 'https://charts.example.org'}]
            charts:
              - {name: web, chartname: shop/site, version: 1.10, namespace: web, timeout: 1m, values: 'tag: \"1.20\"'}
  options: {drain: {enabled: false}, concurrency: {workerDisruptionPercent: 25}}
---
apiVersion: k0s.k0sproject.io/v1beta1
kind: ClusterConfig
spec: {network: {provider: custom}}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: SECRET, pin: '0123'}";
    let imported = import(&k0sctl("    - {role: controller}", rest)).await;
    let spec = &imported.spec;
    assert_eq!(spec["endpoint"], "api.example.org");
    let storage = json!({"type": "kine", "kine": {"dataSource": format!("postgres://k0s:{SECRET}@db/k0s")}});
    let network = json!({"podCIDR": "10.8.0.0/16", "provider": "custom"});
    assert_eq!(spec["config"], json!({"network": network, "storage": storage}));
    let chart = json!({
        "name": "web", "repo": "https://charts.example.org", "chart": "site", "version": "1.10",
        "namespace": "web", "values": {"tag": "1.20"},
    });
    assert_eq!(spec["charts"], json!([chart]));
    assert_eq!(spec["rollout"], json!({"maxUnavailable": "25%", "drain": false}));
    let object = muster_common::spec::yaml_as_json(spec["manifests"][0].as_str().unwrap().as_bytes());
    assert_eq!(object.unwrap()["stringData"], json!({"password": SECRET, "pin": "0123"}));
    let left_out = [
        "network.dualStack.enabled",
        "network.provider",
        "podSecurityPolicy",
        "extensions.helm.charts[0].timeout",
    ];
    assert_eq!(imported.noted("left out"), left_out.map(|path| format!("spec.k0s.config.spec.{path}")));
    assert_says(&imported.stderr, "externalAddress: this is now `endpoint`");
    assert_says(&imported.stderr, "dataSource: this is the old cluster's database");
}

#[tokio::test]
async fn files_are_needed_only_by_apply() {
    let coordinator = Coordinator::started().await;
    fs::create_dir_all(coordinator.path("site/bin")).unwrap();
    fs::write(coordinator.path("site/bin/a.sh"), "true\n").unwrap();
    fs::set_permissions(coordinator.path("site/bin/a.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    let hosts = "    - role: single
      files:
        - {src: later.txt, dstDir: /etc/app/, perm: 0600, user: app}
        - {src: bin/*.sh, dstDir: /opt/bin}
        - {data: hello, dst: /etc/motd, perm: 420}
        - {src: 'https://me:SECRET@example.org/a', dst: /opt/a}
        - {src: ca.key, dstDir: /var/lib/k0s/pki}
        - {src: nowhere.txt}"
        .replace("SECRET", SECRET);
    fs::write(coordinator.path("site/k0sctl.yaml"), k0sctl(&hosts, "  k0s: {version: $RELEASE}")).unwrap();
    let imported = import_file(&coordinator, "site/k0sctl.yaml").await;
    let files = json!([
        {"path": "/etc/app/later.txt", "source": "site/later.txt", "checkAtApply": true, "mode": "0600", "owner": "app"},
        {"path": "/opt/bin/a.sh", "source": "site/bin/a.sh", "checkAtApply": true, "mode": "0755"},
        {"path": "/etc/motd", "content": "hello", "mode": "0644"},
    ]);
    assert_eq!(imported.spec["pools"]["single"]["host"]["files"], files);
    let left_out = ["[3] /opt/a", "[4] /var/lib/k0s/pki", "[5]"];
    assert_eq!(imported.noted("left out"), left_out.map(|file| format!("spec.hosts[0].files{file}")));
    assert!(
        !imported.stderr.contains("ca.key") && !imported.stderr.contains("nowhere"),
        "{}",
        imported.stderr
    );
    assert_says(&imported.stderr, "site/later.txt is not there");

    assert_says(&coordinator.run("apply -f spec.yaml").await.unwrap_err(), "site/later.txt");
    fs::write(coordinator.path("site/later.txt"), "here").unwrap();
    coordinator.run("apply -f spec.yaml").await.unwrap();
}

#[tokio::test]
async fn hooks_keep_their_moment_and_their_text() {
    let hosts = r#"    - role: single
      hooks:
        apply: {before: ['echo $$HOME ${WHO:-all} $UNSET', sudo reboot]}
        install: {before: [prepare], after: [mkfs /dev/sdb]}
        reset: {after: [sudo reboot]}
        dance: {before: [a]}"#;
    let imported = import(&k0sctl(hosts, "")).await;
    let host = &imported.spec["pools"]["single"]["host"];
    assert_eq!(host["run"], json!(["prepare"]));
    assert_eq!(host["hooks"]["apply"]["before"], json!(["echo $HOME all $UNSET"]));
    assert_eq!(host["hooks"]["reset"], json!({"after": ["sudo reboot"]}));
    let after = host["hooks"]["apply"]["after"][0].as_str().unwrap();
    assert!(after.contains("# only once") && after.ends_with("\nmkfs /dev/sdb\n"), "{after}");
    assert_eq!(
        imported.noted("left out"),
        ["spec.hosts[0].hooks.apply.before[1]", "spec.hosts[0].hooks.dance"]
    );
    assert_says(&imported.stderr, "$UNSET: it is not set");
}

#[tokio::test]
async fn a_secret_in_an_odd_place_is_not_echoed() {
    let hosts = "    - role: single
      installFlags: ['--labels=login=a:SECRET', '--unheard-of=SECRET', '--token-file SECRET', '--debug \"SECRET']
      environment: {API_TOKEN: a$SECRET, HASH: $6$SECRET$SECRET}
      hooks:
        apply:
          before:
            - curl -u me:SECRET -H Accept: text/plain
            - usermod -p '$y$j9T$SECRET/$SECRET' ops";
    let rest =
        "  k0s:\n    config: {spec: {api: {externalAddress: 'https://me:SECRET@a/b', password=SECRET: 1}}}";
    let imported = import(&k0sctl(hosts, rest)).await;
    assert_eq!(imported.noted("left out").len(), 7, "{}", imported.stderr);
    assert!(!imported.stderr.contains("is now `endpoint`"), "{}", imported.stderr);
}
