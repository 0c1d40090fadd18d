use muster_common::ids::GrantId;
use serde_json::json;

use super::*;
use crate::testing::{CONTROLLER_TOKEN, WORKER_TOKEN, plan};

#[test]
fn each_role_gets_only_its_own_keys() {
    let settings = json!({"endpoint": "lb:443", "externalIp": "203.0.113.1", "labels": {"a": "1"}, "taints": ["t:NoSchedule"]});
    let hash = Sha256::of("CA\n");
    let node = json!({"node-name": "one", "node-ip": "10.0.0.1", "node-external-ip": "203.0.113.1"});
    let pods = json!({"flannel-iface": "eth1", "node-label": ["a=1"], "node-taint": ["t:NoSchedule"]});
    let server = json!({
        "token": format!("K10{hash}::server:{CONTROLLER_TOKEN}"),
        "agent-token": WORKER_TOKEN,
        "advertise-address": "10.0.0.1",
        "tls-san": ["lb", "203.0.113.1"],
    });
    let found = || Entry::Found { grant: GrantId(1), founders: &[] };
    let join = || Entry::Join("10.0.0.2:6443".parse().unwrap());
    let (url, mode) =
        (json!({"server": "https://10.0.0.2:6443"}), json!({"egress-selector-mode": "cluster"}));
    for (role, entry, pki_files, parts) in [
        (Role::Single, found(), 2, vec![&node, &pods, &server]),
        (Role::Single, Entry::Resume, 0, vec![&node, &pods, &server]),
        (
            Role::ControllerWorker,
            found(),
            2,
            vec![&node, &pods, &server, &mode, &json!({"cluster-init": true})],
        ),
        (Role::Controller, join(), 0, vec![&node, &server, &mode, &url, &json!({"disable-agent": true})]),
        (
            Role::Worker,
            join(),
            0,
            vec![&node, &pods, &url, &json!({"token": format!("K10{hash}::node:{WORKER_TOKEN}")})],
        ),
    ] {
        let expected: Map<_, _> =
            parts.into_iter().flat_map(|part| part.as_object().unwrap().clone()).collect();
        let plan = plan(Distro::K3s, role, settings.clone(), entry);
        assert_eq!((plan.document(CONFIG), plan.pki.len()), (expected.into(), pki_files), "{role}");
    }
}

#[test]
fn adds_to_what_the_user_wrote() {
    let settings = json!({"endpoint": "lb", "apiPort": 7443, "config": {"tls-san": "mine", "flannel-iface": "wg0"}, "flags": ["--debug"]});
    let plan = plan(Distro::K3s, Role::Single, settings, Entry::Resume);
    let config = plan.document(CONFIG);
    let found = ["tls-san", "flannel-iface", "https-listen-port"].map(|key| config[key].clone());
    assert_eq!(found, [json!(["mine", "lb"]), json!("wg0"), json!(7443)]);
    assert_eq!(plan.arguments, ["server", "--debug"]);
}

#[test]
fn a_server_advertises_its_external_address_only_across_networks() {
    for (settings, expected) in [
        (json!({"externalIp": "203.0.113.1", "config": {"flannel-external-ip": true}}), "203.0.113.1"),
        (json!({"externalIp": "203.0.113.1", "config": {"flannel-external-ip": false}}), "10.0.0.1"),
        (json!({"externalIp": "203.0.113.1", "flags": ["--flannel-external-ip"]}), "203.0.113.1"),
        (json!({"config": {"flannel-external-ip": true}}), "10.0.0.1"),
    ] {
        let plan = plan(Distro::K3s, Role::Controller, settings, Entry::Resume);
        assert_eq!(plan.document(CONFIG)["advertise-address"], expected);
    }
}

#[test]
fn the_supervisor_is_on_loopback_unless_it_is_bound_elsewhere() {
    for (settings, expected) in [
        (json!({}), "127.0.0.1:6443"),
        (json!({"apiPort": 7443, "config": {"bind-address": "0.0.0.0"}}), "127.0.0.1:7443"),
        (json!({"config": {"bind-address": "fd00::1"}}), "[fd00::1]:6443"),
        (
            json!({"config": {"bind-address": "fd00::1"}, "flags": ["--bind-address=10.0.0.1"]}),
            "10.0.0.1:6443",
        ),
    ] {
        assert_eq!(supervisor(&serde_json::from_value(settings).unwrap()).to_string(), expected);
    }
}

#[test]
fn with_an_external_datastore_no_server_founds_or_joins_etcd() {
    let settings = json!({"config": {"datastore-endpoint": "postgres://u:p@db/k"}});
    let found = Entry::Found { grant: GrantId(1), founders: &[] };
    for (entry, pki_files) in [(found, 2), (Entry::Join("10.0.0.2:6443".parse().unwrap()), 0)] {
        let plan = plan(Distro::K3s, Role::ControllerWorker, settings.clone(), entry);
        let config = plan.document(CONFIG);
        assert!(config["cluster-init"].is_null() && config["server"].is_null());
        assert_eq!((&plan.arguments[..], plan.pki.len()), (&["server".to_owned()][..], pki_files));
    }
}

#[test]
fn an_external_cloud_provider_replaces_the_built_in_one() {
    let settings = json!({"externalCloudProvider": true, "config": {"kubelet-arg": ["v=2"]}});
    for (role, off) in [(Role::ControllerWorker, json!(true)), (Role::Worker, Value::Null)] {
        let config = plan(Distro::K3s, role, settings.clone(), Entry::Resume).document(CONFIG);
        let found = ["kubelet-arg", "disable-cloud-controller", "node-ip"].map(|key| config[key].clone());
        assert_eq!(found, [json!(["v=2", "cloud-provider=external"]), off, json!("10.0.0.1")]);
    }
}
