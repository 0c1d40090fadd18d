use std::collections::BTreeMap;

use muster_common::spec::{self, Blueprint, Resolved};
use muster_common::wire::{DiskChoice, NodeIp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::support::*;

#[test]
fn a_wrong_spec_names_line_cause_and_nearest_name() {
    let cases = [
        (K0S, "lables: {a: b}", "f:9:1: error: lables: unknown field `lables`; did you mean `labels`?"),
        (K0S, "name: again", "f:9:1: error: `name` is set twice"),
        (
            K0S,
            "taints: [a=b:NoShedule]",
            "f:9:10: error: taints[0]: unknown taint effect `NoShedule`; did you mean `NoSchedule`?",
        ),
        (
            K0S,
            "labels: {a: \"{{ node.nmae }}\"}",
            "f:9:10: error: labels.a: unknown template name `node.nmae`; did you mean `node.name`?",
        ),
        (
            K0S,
            "labels: {a: {{ node.name }}}",
            "f:9:14: error: a value that starts with `{{` needs quotes around it",
        ),
        (
            K0S,
            "config:\n  network:\n    podCidr: 10.0.0.0/8",
            "f:11:5: error: config.network.podCidr: unknown k0s setting `podCidr`; did you mean `podCIDR`?",
        ),
        (
            K0S,
            "config: {api: {externalAddress: a}}",
            "f:9:16: error: config.api.externalAddress: muster manages this; use `endpoint`",
        ),
        (
            K3S,
            "flags: [--etcd-arg=data-dir=/a]",
            "f:9:9: error: flags[0]: muster manages this; mount a volume at /var/lib/rancher/k3s/server/db with `host.volumes`",
        ),
        (
            K3S,
            "config: {etcd-arg: [wal-dir=/a]}",
            "f:9:10: error: config.etcd-arg: muster manages this; mount a volume at /var/lib/rancher/k3s/server/db with `host.volumes`",
        ),
        (
            K0S,
            "config: {storage: {etcd: {extraArgs: {wal-dir: /a}}}}",
            "f:9:39: error: config.storage.etcd.extraArgs.wal-dir: muster manages this; mount a volume at /var/lib/k0s/etcd with `host.volumes`",
        ),
        (
            K0S,
            "config: {storage: {etcd: {rawArgs: [--data-dir, /a]}}}",
            "f:9:27: error: config.storage.etcd.rawArgs: muster manages this; mount a volume at /var/lib/k0s/etcd with `host.volumes`",
        ),
        (K0S, "flags: [--enable-worker]", "f:9:9: error: flags[0]: muster manages this; use `role`"),
        (
            K0S,
            "flags: [--disable-components=cordns]",
            "f:9:9: error: flags[0]: unknown k0s component `cordns`; did you mean `coredns`?",
        ),
        (
            K0S,
            "flags: [--kubelet-extra-args=--node-ip=1.2.3.4]",
            "f:9:9: error: flags[0]: muster manages this; use `nodeIP`",
        ),
        (
            K3S,
            "config: {node-ip: 10.0.0.1}",
            "f:9:10: error: config.node-ip: muster manages this; use `nodeIP`",
        ),
        (
            K3S,
            "config: {flanel-backend: none}",
            "f:9:10: error: config.flanel-backend: unknown k3s setting `flanel-backend`; did you mean `flannel-backend`?",
        ),
        (
            K3S,
            "  edge: {role: worker, config: {tls-san: [a]}}",
            "f:9:33: error: pools.edge.config.tls-san: k3s does not take this on a node of role `worker`",
        ),
        (
            K3S,
            "  edge: {role: wroker}",
            "f:9:10: error: pools.edge.role: unknown role `wroker`; did you mean `worker`?",
        ),
        (
            K3S,
            "  edge:\n    role: worker\n    count:",
            "f:11:5: error: pools.edge.count: has no value; give it one, or leave it out",
        ),
        (
            K3S,
            "endpoint\u{a0}: a",
            "f:9:1: error: endpoint\u{a0}: unknown field `endpoint\u{a0}`; did you mean `endpoint`? (line 9 has a no-break or other special space; type a plain one)",
        ),
        (K3S, "  edge: {count: 1}", "f:9:3: error: pools.edge: `role` is missing"),
        (
            K3S,
            "  edge: {role: worker, count: -1}",
            "f:9:24: error: pools.edge.count: expected a whole number, found other text",
        ),
        (
            K3S,
            "  more: {role: controller}",
            "f:9:3: error: pools.more: a pool of controllers needs a `count`, or anyone who reads its user-data could become one",
        ),
        (
            K3S,
            "nodes: {a: {config: {cluster-cidr: 10.1.0.0/16}}}",
            "f:9:22: error: nodes.a.config.cluster-cidr: this must be the same on all controllers; set it at the top of the spec",
        ),
        (
            K3S,
            "host: {files: [{path: /a/../b, content: x}]}",
            "f:9:17: error: host.files[0].path: `/a/../b` is not an absolute path below / without `.` or `..`",
        ),
        (
            K3S,
            "host: {files: [{path: /a, source: gone}]}",
            "f:9:27: error: host.files[0].source: cannot read gone",
        ),
        (
            K3S,
            "rollout: {maxUnavailable: 0%}",
            "f:9:11: error: rollout.maxUnavailable: `0%` is neither a number of nodes from 1 nor a share from 1% to 100%",
        ),
        (K3S, "rollout: {drainTimeout: 1s}", "f:9:11: error: rollout.drainTimeout: allow at least 5s"),
        (
            K3S,
            "rollout: {window: {start: '24:00', length: 1h}}",
            "f:9:20: error: rollout.window.start: `24:00` is not a time from 00:00 to 23:59",
        ),
        (
            K3S,
            "externalIP: atuo",
            "f:9:1: error: externalIP: `atuo` is not an IP address that other machines can reach, nor `auto`",
        ),
        (K3S, "---\nname: second", "f:10:1: error: a second document; a file holds one cluster"),
    ];
    for (head, line, expected) in cases {
        assert_eq!(problems(format!("{head}{POOLS}{line}\n")), [expected], "{line}");
    }
}

#[test]
fn problems_do_not_repeat_secret_text() {
    for host in [
        "{files: hunter2}",
        "{files: [hunter2]}",
        "{files: [{path: /a, content: hunter2!, encoding: base64}]}",
        "{run: [\"hunter2]}",
    ] {
        let found = problems(format!("{K0S}{POOLS}host: {host}\n"));
        assert!(found.len() == 1 && !found[0].contains("hunter2"), "{found:?}");
    }
}

#[test]
fn windows_files_json_and_other_case_mean_the_same() {
    let clean = format!("{K0S}{POOLS}host:\n  run:\n    - |\n      a\n      b\n");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let other_case = clean
        .replace("apiVersion", "apiversion")
        .replace("distro: k0s", "Distro: K0s")
        .replace(": worker", ": Worker");
    let json = serde_json::to_vec_pretty(&blueprint(&clean).spec).unwrap();
    for variant in [windows.into_bytes(), utf16, other_case.into_bytes(), json] {
        assert_eq!(blueprint(variant), blueprint(&clean));
    }
}

#[test]
fn a_stored_blueprint_reads_back_the_same() {
    let stored = blueprint(format!(
        "{K3S}{POOLS}nodeIP: {{cidr: 10.0.0.0/8}}\nhost: {{files: [{{path: /a, source: folder, mode: 640}}]}}"
    ));
    assert_eq!(serde_json::from_str::<Blueprint>(&serde_json::to_string(&stored).unwrap()).unwrap(), stored);
}

#[test]
fn unquoted_scalars_keep_their_meaning() {
    let text = format!(
        "{K3S}{POOLS}labels: {{version: 1.30, flag: true}}\nconfig: {{write-kubeconfig-mode: 0644, selinux: yes, v: \"2\", disable: traefik}}\n\
         host: {{files: [{{path: /a, content: 1.10, mode: 0640}}]}}"
    );
    let setup = resolve(&text, "control", &[]).unwrap().setup;
    assert_eq!(json!(setup.settings.labels), json!({"version": "1.30", "flag": "true"}));
    assert_eq!(
        json!(setup.settings.config),
        json!({"write-kubeconfig-mode": "0644", "selinux": true, "v": 2, "disable": ["traefik"]})
    );
    assert_eq!((setup.host.files[0].mode.0, &setup.host.files[0].content.0[..]), (0o640, &b"1.10"[..]));
    assert_eq!(
        blueprint(format!("{K3S}{POOLS}").replace("v1.34.3+k3s1", "1.30")).spec.version.to_string(),
        "v1.30"
    );
}

#[test]
fn anchors_and_merge_keys_work() {
    let text =
        format!("{K0S}x-base: &base {{role: worker, count: 9}}\n{POOLS}  edge: {{count: 2, <<: *base}}\n");
    let pools = blueprint(text).spec.pools;
    let edge = &pools[&"edge".parse().unwrap()];
    assert_eq!((edge.role.as_str(), edge.count), ("worker", Some(2)));
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let bomb: String = (1..30).map(|n| format!("x-{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
    assert!(problems(format!("x-0: &a0 text\n{bomb}"))[0].ends_with("the spec expands to more than 16 MiB"));
    assert!(
        problems(format!("a: {}{}", "[".repeat(100), "]".repeat(100)))[0]
            .ends_with("nested more than 64 deep")
    );
}

#[test]
fn layers_merge_cluster_then_pool_then_node() {
    let text = format!(
        "{K3S}labels: {{a: cluster, b: cluster, node-role.kubernetes.io/edge: \"true\"}}\ntaints: [t=1:NoSchedule]\n\
         config: {{kubelet-arg: [a=1], disable: [traefik]}}\nflags: [--secrets-encryption, --snapshotter \"native\"]\n\
         host: {{run: [one], files: [{{path: /a, content: cluster}}, {{path: /b, content: cluster}}]}}\n{POOLS}  \
         edge: {{role: worker, labels: {{b: pool}}, config: {{kubelet-arg+: [b=2]}}, host: {{run: [two]}}}}\n\
         nodes: {{n1: {{taints: [t=2:NoSchedule], nodeIP: {{interface: eth1}}, host: {{files: [{{path: //b, content: node}}]}}}}}}"
    );
    let Resolved { setup, reserved_labels } = resolve(&text, "edge", &[]).unwrap();
    assert_eq!(json!(setup.settings.labels), json!({"a": "cluster", "b": "pool"}));
    assert_eq!(json!(reserved_labels), json!({"node-role.kubernetes.io/edge": "true"}));
    assert_eq!(setup.settings.taints, ["t=2:NoSchedule"]);
    assert_eq!(json!(setup.settings.config), json!({"kubelet-arg": ["a=1", "b=2"]}));
    assert_eq!(setup.settings.flags, ["--snapshotter=native"]);
    assert_eq!(setup.settings.node_ip, NodeIp::Interface("eth1".to_owned()));
    assert_eq!(json!(setup.host.run), json!(["one", "two"]));
    let files: Vec<_> = setup.host.files.iter().map(|file| (&*file.path, &file.content.0[..])).collect();
    assert_eq!(files, [("/a", &b"cluster"[..]), ("/b", b"node")]);
}

#[test]
fn k0s_balances_on_the_node_unless_told_otherwise() {
    let balancing = |enabled| json!({"network": {"nodeLocalLoadBalancing": {"enabled": enabled}}});
    assert_eq!(config(&format!("{K0S}{POOLS}"), "control"), balancing(true));
    assert_eq!(config(&format!("{K0S}{POOLS}config: {}", balancing(false)), "control"), balancing(false));
    assert_eq!(config(&format!("{K0S}{POOLS}endpoint: k8s.example.com"), "control"), json!({}));
    assert_eq!(config(&format!("{K0S}{POOLS}"), "workers"), json!({}));
}

#[test]
fn a_missing_variable_is_a_named_wait_and_a_value_cannot_escape_its_field() {
    let text = format!(
        "{K0S}{POOLS}host: {{volumes: [{{device: \"/dev/disk/{{{{ vars.disk }}}}\", mount: /data}}]}}"
    );
    let reason = resolve(&text, "workers", &[]).unwrap_err();
    assert_eq!(reason.cause, "the variable `disk` is not set");
    assert_eq!(reason.fix.unwrap(), "set `nodes.n1.vars.disk` in the spec and apply it");
    assert!(resolve(&text, "workers", &[("disk", "../../etc/passwd")]).is_err());
    let host = resolve(&text, "workers", &[("disk", "a")]).unwrap().setup.host;
    assert_eq!(host.volumes[0].disk, DiskChoice::Device("/dev/disk/a".into()));
    assert_eq!(host.run_environment["MUSTER_VAR_DISK"], "a");
}

#[test]
fn files_expand_only_when_marked_and_binary_sources_stay_whole() {
    let text = format!(
        "{K0S}{POOLS}host:\n  files:\n  - {{path: /plain, content: '{{{{ x }}}}'}}\n  \
         - {{path: /filled, template: true, content: '{{{{ facts.hostname }}}} {{{{ \"{{{{\" }}}}'}}\n  \
         - {{path: /script, source: script.sh}}\n  - {{path: /dir, source: folder}}\n  \
         - {{path: /coded, content: DQoA, encoding: base64}}"
    );
    let files = resolve(&text, "workers", &[]).unwrap().setup.host.files;
    let files: BTreeMap<_, _> = files.iter().map(|file| (&*file.path, &file.content.0[..])).collect();
    let expected: [(_, &[u8]); 5] = [
        ("/plain", b"{{ x }}"),
        ("/filled", b"host-evil-----vars.x--- {{"),
        ("/script", b"#!/bin/sh\necho hi\n"),
        ("/dir/a/b.bin", b"\r\n\xff"),
        ("/coded", b"\r\n\0"),
    ];
    assert_eq!(files, expected.into());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_spec_is_read_or_refused_with_a_reason(at in 0..150usize, noise in "[-:{}\\[\\]&*<!|>'\" a1\n\té]{1,12}") {
        let mut text = format!("{K0S}{POOLS}");
        text.insert_str(at, &noise);
        let (reading, _) = spec::read(text.as_bytes(), &mut source);
        prop_assert!(reading.spec.is_some() || !reading.problems.is_empty());
    }
}
