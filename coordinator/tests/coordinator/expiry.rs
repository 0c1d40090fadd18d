//! What lapses, and what is done about it.

mod older_agent;

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use muster_common::spec::yaml_as_json;
use muster_common::timestamp::Timestamp;
use muster_common::wire::{Certificates, RefusalCode, Renew, route};
use reqwest::Method;
use serde_json::Value;

use crate::support::agent::send;
use crate::support::coordinator::outcome;
use crate::support::{Agent, Coordinator, POOLS, assert_says, eventually, spec};

const DAY: Duration = Duration::from_secs(86_400);

fn with_endpoint() -> String {
    format!("endpoint: api.example.test\n{POOLS}")
}

fn days_until(time: &Value) -> u64 {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    (time.since(Timestamp::now()) + DAY / 2).as_secs() / DAY.as_secs()
}

async fn worker_whose_certificates_last(coordinator: &Coordinator, name: &str, days: u32) -> Agent {
    let mut agent = Agent::enrolled(coordinator, "demo/workers", name).await;
    let expire = Timestamp::now() + DAY * days;
    agent.report.standing.certificates = Some(Certificates { expire, renewal_due: false });
    agent.tell().await;
    agent
}

#[tokio::test]
async fn the_whole_fleets_dates_are_listed_soonest_first() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    worker_whose_certificates_last(&coordinator, "w1", 100).await;
    let listed = coordinator.get("certificates").await;
    let row = |it: &Value| {
        format!("{} {} {}", it["kind"], it["name"], days_until(&it["expiresAt"])).replace('"', "")
    };
    let mut rows: Vec<_> = listed.iter().map(row).collect();
    rows[2..6].sort();
    let expected = [
        "distro w1 100",
        "agent w1 365",
        "cluster-ca ca 7300",
        "cluster-ca etcd/ca 7300",
        "cluster-ca front-proxy-ca 7300",
        "coordinator-ca issuer 7300",
        "coordinator-ca root 18250",
    ];
    assert_eq!(rows, expected);
    assert_eq!(coordinator.get("certificates --cluster demo").await.len(), 5);
    assert_says(&coordinator.run("get certs").await.unwrap(), "99d");
}

#[tokio::test]
async fn what_is_about_to_lapse_is_warned_of_once() {
    let mut coordinator = Coordinator::with_cluster(POOLS).await;
    let create = async |lifetime: &str| {
        let created =
            coordinator.run(&format!("token create demo/workers --expires {lifetime} -o json")).await;
        serde_json::from_str::<Value>(&created.unwrap()).unwrap()["id"].as_str().unwrap().to_owned()
    };
    let (revoked, short, _long) = (create("1s").await, create("1s").await, create("1h").await);
    coordinator.run(&format!("token revoke {revoked}")).await.unwrap();
    worker_whose_certificates_last(&coordinator, "w1", 100).await;
    let has_expired = |token: &Value| token["state"] == "expired";
    eventually("its end", async || coordinator.get("tokens").await.iter().any(has_expired).then_some(()))
        .await;

    // It looks when it starts, and otherwise only once a minute.
    let warnings_after_restart = async |coordinator: &mut Coordinator, count: usize| {
        coordinator.kill().await;
        coordinator.start(&[]).await;
        let enough = async || Some(coordinator.events("expiry-near").await).filter(|all| all.len() >= count);
        eventually("the warnings", enough).await
    };
    let first = warnings_after_restart(&mut coordinator, 1).await;
    assert_eq!(first.len(), 1);
    assert_says(&first[0], &format!("token {short} of pool workers is valid only until"));

    worker_whose_certificates_last(&coordinator, "w2", 20).await;
    let second = warnings_after_restart(&mut coordinator, 2).await;
    assert_eq!(second.len(), 2);
    assert_says(&second[1], "a certificate of the distro is valid only until");
}

#[tokio::test]
async fn a_removed_node_cannot_renew() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    let renew = || send(agent.request(Method::POST, route::RENEW).json(&Renew { csr: agent.csr() }));
    renew().await.unwrap();
    coordinator.run("node remove w1 --yes").await.unwrap();
    assert_eq!(renew().await.unwrap_err().code, RefusalCode::NodeRemoved);
}

#[tokio::test]
async fn a_kubeconfig_lasts_a_day_unless_told_otherwise() {
    use base64::Engine;
    let coordinator = Coordinator::with_cluster(&with_endpoint()).await;
    for (option, days) in [("", 1), (" --expires 30d", 30)] {
        let text = coordinator.run(&format!("kubeconfig demo{option}")).await.unwrap();
        let config = yaml_as_json(text.as_bytes()).unwrap();
        let data = config["users"][0]["user"]["client-certificate-data"].as_str().unwrap();
        let pem = base64::engine::general_purpose::STANDARD.decode(data).unwrap();
        let pem = x509_parser::pem::parse_x509_pem(&pem).unwrap().1;
        let end = Timestamp::from_millis(pem.parse_x509().unwrap().validity().not_after.timestamp() * 1000);
        assert_eq!(days_until(&end.to_string().into()), days);
    }
}

/// Runs the plugin as kubectl would, in an environment that knows no coordinator.
async fn run_plugin(coordinator: &Coordinator, kubeconfig: &str) -> Result<Value, String> {
    let config = yaml_as_json(kubeconfig.as_bytes()).unwrap();
    let exec = &config["users"][0]["user"]["exec"];
    let (text, list) = (|it: &Value| it.as_str().unwrap().to_owned(), |name| exec[name].as_array().unwrap());
    let mut command = tokio::process::Command::new(text(&exec["command"]));
    command.args(list("args").iter().map(text)).env_clear().env("HOME", coordinator.home.path());
    command.envs(list("env").iter().map(|it| (text(&it["name"]), text(&it["value"]))));
    Ok(serde_json::from_str(&outcome(command.output().await.unwrap())?).unwrap())
}

#[tokio::test]
async fn the_plugin_asks_once_and_keeps_the_answer_private() {
    let mut coordinator = Coordinator::with_cluster(&with_endpoint()).await;
    let kubeconfig = coordinator.run("kubeconfig demo --exec").await.unwrap();
    assert!(
        !kubeconfig.contains("client-key") && !kubeconfig.contains(coordinator.data("admin.token").trim())
    );
    let first = run_plugin(&coordinator, &kubeconfig).await.unwrap();
    assert_eq!(days_until(&first["status"]["expirationTimestamp"]), 1);
    assert_eq!(run_plugin(&coordinator, &kubeconfig).await.unwrap(), first);
    assert_eq!(coordinator.events("kubeconfig-issued").await.len(), 1);

    let cached =
        std::fs::read_dir(coordinator.path(".cache/muster/kube")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(cached.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let age = || {
        let mut kept: Value = serde_json::from_slice(&std::fs::read(&cached).unwrap()).unwrap();
        kept["expiresAt"] = (Timestamp::now() + DAY / 24).to_string().into();
        std::fs::write(&cached, kept.to_string()).unwrap();
    };
    let key = async |coordinator: &Coordinator| {
        run_plugin(coordinator, &kubeconfig).await.unwrap()["status"]["clientKeyData"].clone()
    };
    age();
    let renewed = key(&coordinator).await;
    assert_ne!(renewed, first["status"]["clientKeyData"]);
    age();
    coordinator.kill().await;
    assert_eq!(key(&coordinator).await, renewed);
}

#[tokio::test]
async fn the_plugin_takes_no_other_cluster_or_coordinator_of_the_same_name() {
    let coordinator = Coordinator::with_cluster(&with_endpoint()).await;
    let kubeconfig = coordinator.run("kubeconfig demo --exec").await.unwrap();

    let other = Coordinator::with_cluster(&with_endpoint()).await;
    let mut misled = yaml_as_json(kubeconfig.as_bytes()).unwrap();
    misled["users"][0]["user"]["exec"]["env"][0]["value"] = other.path("data").to_str().into();
    assert_says(
        &run_plugin(&other, &misled.to_string()).await.unwrap_err(),
        "not logged in to this cluster's",
    );

    coordinator.run("delete demo --yes").await.unwrap();
    coordinator.apply(&spec(&with_endpoint())).await.unwrap();
    assert_says(&run_plugin(&coordinator, &kubeconfig).await.unwrap_err(), "an earlier cluster named demo");
}

#[tokio::test]
async fn deleting_can_be_repeated_and_points_out_a_typo() {
    let coordinator = Coordinator::with_cluster(POOLS).await;
    let typo = coordinator.command(&["delete", "dmeo", "--yes"]).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&typo.stderr), "demo");
    assert_says(&outcome(typo).unwrap(), "nothing was deleted");
    assert_eq!(coordinator.run("delete demo --yes").await.unwrap(), "cluster demo deleted\n");
    assert_says(&coordinator.run("delete demo").await.unwrap(), "nothing was deleted");
    assert_eq!(coordinator.events("cluster-deleted").await.len(), 1);
}
