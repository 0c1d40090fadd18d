use muster_common::ids::GrantId;

use super::*;
use crate::testing::{CONTROLLER_TOKEN, WORKER_TOKEN, peer, plan};

fn join() -> Entry<'static> {
    Entry::Join("[fd00::2]:9443".parse().unwrap())
}

#[test]
fn founders_share_a_member_list_and_the_users_config_is_kept() {
    let founders = [peer("one", "10.0.0.1"), peer("two", "fd00::2")];
    let config = json!({"api": {"sans": ["mine"]}, "storage": {"etcd": {"extraArgs": {"a": "b"}}}});
    let settings = json!({"endpoint": "lb:6443", "externalIp": "203.0.113.1", "config": config});
    let plan = plan(
        Distro::K0s,
        Role::Controller,
        settings,
        Entry::Found { grant: GrantId(2), founders: &founders },
    );
    let etcd = json!({
        "a": "b",
        "name": "one",
        "initial-cluster": "one=https://10.0.0.1:2380,two=https://[fd00::2]:2380",
        "initial-cluster-token": "muster-cluster00001-2",
    });
    let expected = json!({
        "api": {"address": "10.0.0.1", "port": 6443, "externalAddress": "lb", "sans": ["mine", "lb", "203.0.113.1"]},
        "controllerManager": {"extraArgs": {"kube-api-burst": "200"}},
        "storage": {"type": "etcd", "etcd": {"peerAddress": "10.0.0.1", "extraArgs": etcd}},
    });
    assert_eq!(plan.document(CONFIG)["spec"], expected);
    let modes: Vec<_> = plan.pki.iter().map(|file| (file.path.as_str(), file.mode)).collect();
    assert_eq!(modes, [("/var/lib/k0s/pki/ca.crt", 0o644), ("/var/lib/k0s/pki/etcd/ca.key", 0o640)]);
    let secret = plan.document("/var/lib/k0s/manifests/muster-tokens/worker.yaml");
    assert_eq!(secret["metadata"]["name"], "bootstrap-token-worker");
    let data = json!({"token-id": "d29ya2Vy", "token-secret": "MDEyMzQ1Njc4OWFiY2RlZg==", "usage-bootstrap-authentication": "dHJ1ZQ=="});
    assert_eq!(secret["data"], data);
}

#[test]
fn a_single_runs_on_kine() {
    let plan = plan(Distro::K0s, Role::Single, json!({"endpoint": "lb:443"}), Entry::Resume);
    let api = json!({"address": "10.0.0.1", "port": 6443, "externalAddress": "lb:443", "sans": ["lb"]});
    let manager = json!({"extraArgs": {"kube-api-burst": "200"}});
    let expected = json!({"api": api, "controllerManager": manager, "storage": {"type": "kine"}});
    assert_eq!(plan.document(CONFIG)["spec"], expected);
    assert_eq!(plan.files.len(), 1);
}

#[test]
fn the_users_own_burst_is_kept() {
    let own = json!({"extraArgs": {"kube-api-burst": "30"}});
    for (settings, expected) in [
        (json!({"config": {"controllerManager": own}}), &own),
        (json!({"flags": ["--kube-controller-manager-extra-args=--kube-api-burst=30"]}), &Value::Null),
    ] {
        let config = plan(Distro::K0s, Role::Controller, settings, join()).document(CONFIG);
        assert_eq!(&config["spec"]["controllerManager"], expected);
    }
}

#[test]
fn each_role_has_its_command_line() {
    let settings = json!({"labels": {"a": "1", "b": ""}, "taints": ["t:NoSchedule"], "flags": ["--kubelet-extra-args=--v=2", "--debug"]});
    let (controller, token) = ("controller --config=/etc/k0s/k0s.yaml", "--token-file=/etc/k0s/k0stoken");
    let named = "--kubelet-extra-args=--v=2 --hostname-override=one";
    let kubelet = format!("--labels=a=1,b= --taints=t:NoSchedule {named} --node-ip=10.0.0.1 --debug");
    for (role, entry, expected) in [
        (Role::Single, Entry::Resume, format!("{controller} --single {kubelet}")),
        (Role::Controller, join(), format!("{controller} {token} {named} --debug")),
        (
            Role::ControllerWorker,
            join(),
            format!("{controller} --enable-worker --no-taints {token} {kubelet}"),
        ),
        (Role::Worker, join(), format!("worker {token} {kubelet}")),
    ] {
        assert_eq!(plan(Distro::K0s, role, settings.clone(), entry).arguments.join(" "), expected);
    }
}

#[test]
fn a_join_token_is_a_packed_kubeconfig_for_its_role() {
    for (role, user, token) in [
        (Role::Worker, "kubelet-bootstrap", WORKER_TOKEN),
        (Role::Controller, "controller-bootstrap", CONTROLLER_TOKEN),
    ] {
        let file = plan(Distro::K0s, role, json!({}), join()).files.pop().unwrap();
        assert_eq!((file.path.as_str(), file.mode), (TOKEN, 0o600));
        let packed = STANDARD.decode(file.content.expose()).unwrap();
        let kubeconfig: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap();
        assert_eq!(kubeconfig["users"], json!([{"name": user, "user": {"token": token}}]));
        let cluster = json!({"server": "https://[fd00::2]:9443", "certificate-authority-data": "Q0EK"});
        assert_eq!(kubeconfig["clusters"][0]["cluster"], cluster);
    }
}

#[test]
fn an_external_datastore_replaces_etcd_and_repositories_are_verified() {
    let kine = json!({"dataSource": "postgres://u:p@db/k"});
    let settings =
        json!({"config": {"storage": {"kine": kine}}, "helmRepositories": {"r": "https://r.test"}});
    let config = &plan(Distro::K0s, Role::Controller, settings, join()).document(CONFIG)["spec"];
    assert_eq!(config["storage"], json!({"type": "kine", "kine": kine}));
    let repository = json!({"name": "r", "url": "https://r.test", "insecure": false});
    assert_eq!(config["extensions"]["helm"]["repositories"], json!([repository]));
}
