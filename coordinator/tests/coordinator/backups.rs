use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query};
use axum::http::{StatusCode, Uri};
use muster_common::digest::Sha256;
use muster_common::ids::BackupId;
use muster_common::wire::*;
use reqwest::Method;
use serde_json::Value;

use crate::support::agent::send;
use crate::support::*;

const ONE: &str = "pools:\n  control: {role: controller+worker, count: 1}\n  workers: {role: worker}\n";
const MARKER: &str = "what-etcd-holds ";

/// Several of age's chunks.
fn snapshot() -> String {
    MARKER.repeat(20_000)
}

async fn add_binary(coordinator: &Coordinator) {
    fs::write(coordinator.path("k0s"), "#!/bin/sh\n").unwrap();
    coordinator.run(&format!("artifact add k0s {K0S} k0s --arch amd64")).await.unwrap();
}

async fn prepared(coordinator: &Coordinator, user_data: &str, host: u8) -> Agent {
    let mut agent = Agent::enrolled(coordinator, user_data, &format!("c{host}")).await;
    agent.report.standing.term = Some(agent.current().await.upkeep.term);
    agent.prepare(host).await;
    agent
}

async fn found(coordinator: &Coordinator, rest: &str) -> Agent {
    coordinator.apply(&spec(&format!("{ONE}{rest}"))).await.unwrap();
    let mut controller = prepared(coordinator, "demo/control", 1).await;
    controller.become_ready().await;
    controller
}

async fn asked(controller: &mut Agent) -> (Task, BackupId) {
    let find = |assignment: &Assignment| {
        assignment.tasks.iter().find_map(|task| match &task.work {
            Work::Backup(asked) => Some((task.clone(), asked.backup.clone())),
            _ => None,
        })
    };
    find(&controller.until(|assignment| find(assignment).is_some()).await).unwrap()
}

async fn upload(agent: &Agent, id: &BackupId, snapshot: String) -> Result<(), Refusal> {
    send(agent.request(Method::PUT, &id.snapshot_route()).body(snapshot)).await.map(drop)
}

async fn download(agent: &Agent, id: &BackupId) -> Result<String, Refusal> {
    Ok(send(agent.request(Method::GET, &id.snapshot_route())).await?.text().await.unwrap())
}

async fn answer(controller: &mut Agent) -> BackupId {
    let (_, id) = asked(controller).await;
    upload(controller, &id, snapshot()).await.unwrap();
    id
}

async fn fail(controller: &mut Agent, cause: &str) {
    let (task, _) = asked(controller).await;
    controller.report.tasks = [(task.id, TaskOutcome::Failed(cause.to_owned()))].into();
    controller.tell().await;
}

pub async fn back_up(coordinator: &Coordinator, controller: &mut Agent) -> BackupId {
    let (said, id) = tokio::join!(coordinator.run("backup create demo"), answer(controller));
    assert_eq!(said.unwrap(), format!("backup {id} of demo is stored\n"));
    id
}

async fn listed(coordinator: &Coordinator) -> Vec<BackupId> {
    let list: Vec<Value> =
        serde_json::from_str(&coordinator.run("backup list -o json").await.unwrap()).unwrap();
    list.iter().map(|backup| backup["id"].as_str().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn a_backup_is_encrypted_comes_only_from_a_controller_and_is_pruned() {
    let mut coordinator = Coordinator::with_cluster(ONE).await;
    assert_says(&coordinator.run("backup create demo").await.unwrap_err(), "has not been founded");
    assert_says(&coordinator.run("backup list dmeo").await.unwrap_err(), "demo");
    let mut controller = found(&coordinator, "backup: {keep: 2}").await;
    let worker = Agent::enrolled(&coordinator, "demo/workers", "w1").await;

    let (said, first) = tokio::join!(coordinator.run("backup create demo"), async {
        let (_, id) = asked(&mut controller).await;
        assert_eq!(upload(&worker, &id, "x".into()).await.unwrap_err().code, RefusalCode::NotFound);
        assert!(upload(&controller, &BackupId::random(), "x".into()).await.is_err());
        assert_says(&upload(&controller, &id, String::new()).await.unwrap_err().message, "is empty");
        answer(&mut controller).await
    });
    said.unwrap();
    assert!(download(&controller, &first).await.is_err());
    let files: Vec<_> = fs::read_dir(coordinator.path("data/backups/demo")).unwrap().collect();
    assert_eq!(files.len(), 3);
    for file in files {
        let text = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!text.contains(MARKER) && !text.contains("PRIVATE KEY"));
    }

    let (said, ()) = tokio::join!(coordinator.run("backup create demo"), fail(&mut controller, "disk full"));
    assert_says(&said.unwrap_err(), "the backup of demo failed: disk full");
    let kept = [back_up(&coordinator, &mut controller).await, back_up(&coordinator, &mut controller).await];
    assert_eq!(listed(&coordinator).await, kept);
    assert_says(&coordinator.run(&format!("backup delete {}", kept[0])).await.unwrap_err(), "--yes");
    coordinator.run(&format!("backup delete {} --yes", kept[0])).await.unwrap();
    assert_eq!(listed(&coordinator).await, kept[1..]);

    let list: Value = serde_json::from_str(&coordinator.run("backup list -o json").await.unwrap()).unwrap();
    let taken_at: muster_common::timestamp::Timestamp = list[0]["takenAt"].as_str().unwrap().parse().unwrap();
    let line =
        format!("muster_last_backup_timestamp_seconds{{cluster=\"demo\"}} {}\n", taken_at.millis() / 1000);
    coordinator.kill().await;
    coordinator.start(&[]).await;
    let metrics = async || crate::monitoring::metrics(&coordinator).await.contains(&line).then_some(());
    eventually("the latest backup in the metrics", metrics).await;
}

#[tokio::test]
async fn the_schedule_tries_again_and_goes_by_the_store_after_a_restart() {
    let mut coordinator = Coordinator::started().await;
    let mut controller = found(&coordinator, "backup: {every: 1s}").await;
    fail(&mut controller, "disk full").await;
    assert_says(&coordinator.events("backup-failed").await[0], "disk full");
    asked(&mut controller).await;
    coordinator.apply(&spec(&format!("{ONE}backup: {{every: 6s}}"))).await.unwrap();
    answer(&mut controller).await;

    coordinator.kill().await;
    coordinator.start(&[]).await;
    answer(&mut controller).await;

    let list: Vec<Value> =
        serde_json::from_str(&coordinator.run("backup list -o json").await.unwrap()).unwrap();
    let [first, second] = [0, 1].map(|index| list[index]["takenAt"].as_str().unwrap());
    let apart = second.parse::<muster_common::timestamp::Timestamp>().unwrap().since(first.parse().unwrap());
    assert!(apart.as_secs() >= 6, "{apart:?}");
}

#[tokio::test]
async fn a_restore_names_all_that_is_missing_and_changes_nothing() {
    let coordinator = Coordinator::started().await;
    let mut controller = found(&coordinator, "").await;
    assert_says(&coordinator.run("restore demo --yes").await.unwrap_err(), "has no backup of it");
    let (whole, damaged) =
        (back_up(&coordinator, &mut controller).await, back_up(&coordinator, &mut controller).await);
    let part = |part: &str| coordinator.path(&format!("data/backups/demo/{damaged}.{part}"));
    fs::remove_file(part("definition.age")).unwrap();
    let mut bytes = fs::read(part("snapshot.age")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(part("snapshot.age"), bytes).unwrap();

    for command in [format!("backup verify {damaged}"), "restore demo --yes".to_owned()] {
        let refusal = coordinator.run(&command).await.unwrap_err();
        assert_says(&refusal, "is missing, with the CAs, the tokens and the spec");
        assert_says(&refusal, "the snapshot of the datastore, cannot be decrypted");
    }
    let restore = format!("restore demo --from {whole}");
    assert_says(&coordinator.run(&restore).await.unwrap_err(), "muster artifact add k0s");
    add_binary(&coordinator).await;
    let question = coordinator.run(&restore).await.unwrap_err();
    assert_says(&question, "must be off");
    assert_says(&question, "Add --yes");
    fs::write(part("json"), r#"{"format": 2}"#).unwrap();
    assert_says(&coordinator.run("restore demo --yes").await.unwrap_err(), "from a later muster");
    assert!(matches!(controller.current().await.order, Order::Serve { .. }));

    coordinator.run("delete demo --yes").await.unwrap();
    coordinator.apply(&spec(ONE)).await.unwrap();
    assert_says(&coordinator.run(&format!("{restore} --yes")).await.unwrap_err(), "other CAs and tokens");
    assert!(coordinator.events("restore-begun").await.is_empty());
}

#[tokio::test]
async fn the_store_and_the_master_key_bring_a_cluster_back_on_a_new_coordinator() {
    let old = Coordinator::started().await;
    let mut controller = found(&old, "").await;
    let id = back_up(&old, &mut controller).await;
    let store = old.path("data/backups");
    let options = ["--backup-store", store.to_str().unwrap()];

    let mut keyless = Coordinator::stopped().await;
    keyless.start(&options).await;
    assert_says(&keyless.run("restore demo --yes").await.unwrap_err(), "another master key");
    assert!(keyless.get("clusters").await.is_empty());

    let mut new = Coordinator::stopped().await;
    fs::create_dir(new.path("data")).unwrap();
    fs::copy(old.path("data/master.key"), new.path("data/master.key")).unwrap();
    new.start(&options).await;
    add_binary(&new).await;
    new.run("restore demo --yes").await.unwrap();
    new.kill().await;
    new.start(&options).await;

    let mut founder = prepared(&new, "demo/control", 2).await;
    let order = founder.until(|assignment| matches!(assignment.order, Order::Found { .. })).await;
    assert_eq!(order.credentials, controller.current().await.credentials);
    assert_eq!(order.upkeep.restore.unwrap().snapshot.unwrap().sha256, Sha256::of(snapshot()));
    assert_eq!(download(&founder, &id).await.unwrap(), snapshot());
    assert!(download(&Agent::enrolled(&new, "demo/workers", "w1").await, &id).await.is_err());
    assert_says(&new.run(&format!("backup delete {id} --yes")).await.unwrap_err(), "is being restored");
}

#[tokio::test]
async fn a_backup_says_that_it_leaves_an_external_datastore_out() {
    let coordinator = Coordinator::started().await;
    let config = "config: {storage: {type: kine, kine: {dataSource: 'postgres://u:p@db.test/demo'}}}";
    let mut controller = found(&coordinator, config).await;
    let mut create = coordinator.command(&["backup", "create", "demo", "-o", "json"]);
    let (output, ()) = tokio::join!(create.output(), async {
        let (_, id) = asked(&mut controller).await;
        upload(&controller, &id, String::new()).await.unwrap();
    });
    let output = output.unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), "leaves out the external datastore");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["snapshot"], Value::Null);
}

#[tokio::test]
async fn a_rollout_goes_on_after_its_own_backup_which_has_the_running_version() {
    let coordinator = Coordinator::started().await;
    add_binary(&coordinator).await;
    let mut controller = found(&coordinator, "").await;
    let edition = controller.current().await.upkeep.edition.unwrap();
    controller.report.standing.running = Some(Running { edition, version: K0S.parse().unwrap() });
    controller.tell().await;
    let next = "v1.34.10+k0s.0";
    coordinator.run(&format!("artifact add k0s {next} k0s --arch amd64")).await.unwrap();
    coordinator.apply(&spec(ONE).replace(K0S, next)).await.unwrap();
    controller.report.standing.staged = controller.current().await.upkeep.edition;
    controller.tell().await;

    asked(&mut controller).await;
    assert_eq!(controller.current().await.upkeep.turn, None);
    answer(&mut controller).await;
    controller.until(|assignment| assignment.upkeep.turn.is_some()).await;
    assert_says(&coordinator.events("backup-taken").await[0], &format!("(rollout) of {K0S}"));
}

#[tokio::test]
async fn a_rollout_whose_backup_fails_pauses_until_it_is_told_to_skip_it() {
    let coordinator = Coordinator::started().await;
    add_binary(&coordinator).await;
    let mut controller = found(&coordinator, "").await;
    let edition = controller.current().await.upkeep.edition.unwrap();
    controller.report.standing.running = Some(Running { edition, version: K0S.parse().unwrap() });
    controller.tell().await;
    coordinator.apply(&spec(&format!("{ONE}host: {{environment: {{A: b}}}}"))).await.unwrap();
    controller.report.standing.staged = controller.current().await.upkeep.edition;
    controller.tell().await;

    fail(&mut controller, "the disk is full").await;
    let said = coordinator.run("wait demo --timeout 90s").await.unwrap_err();
    assert_says(&said, "is paused: the backup failed");
    assert_says(&said, "the disk is full");
    assert_eq!(controller.current().await.upkeep.turn, None);
    coordinator.run("rollout resume --skip-backup").await.unwrap();
    assert!(controller.current().await.upkeep.turn.is_some());
}

#[tokio::test]
async fn the_backup_from_before_an_upgrade_is_not_pruned() {
    let coordinator = Coordinator::started().await;
    add_binary(&coordinator).await;
    let mut controller = found(&coordinator, "backup: {keep: 1}").await;
    let edition = controller.current().await.upkeep.edition.unwrap();
    controller.report.standing.running = Some(Running { edition, version: K0S.parse().unwrap() });
    controller.tell().await;
    let next = "v1.35.1+k0s.0";
    coordinator.run(&format!("artifact add k0s {next} k0s --arch amd64")).await.unwrap();
    coordinator.apply(&spec(&format!("{ONE}backup: {{keep: 1}}")).replace(K0S, next)).await.unwrap();
    let edition = controller.current().await.upkeep.edition.unwrap();
    controller.report.standing.staged = Some(edition);
    controller.tell().await;
    let before = answer(&mut controller).await;

    controller.report.standing.running = Some(Running { edition, version: next.parse().unwrap() });
    controller.tell().await;
    back_up(&coordinator, &mut controller).await;
    let latest = back_up(&coordinator, &mut controller).await;
    assert_eq!(listed(&coordinator).await, [before, latest]);
}

#[tokio::test]
async fn a_restore_names_the_addons_that_go_again_and_keeps_what_is_fixed() {
    let coordinator = Coordinator::started().await;
    add_binary(&coordinator).await;
    let chart = "charts: [{name: shop, chart: 'oci://registry.test/shop', version: 1.0.0}]";
    let mut controller = found(&coordinator, chart).await;
    back_up(&coordinator, &mut controller).await;
    assert!(!coordinator.run("restore demo").await.unwrap_err().contains("REMOVED AGAIN"));
    coordinator.apply(&spec(ONE)).await.unwrap();
    let question = coordinator.run("restore demo").await.unwrap_err();
    assert_says(&question, "REMOVED AGAIN as soon as they are back: chart shop. To keep");
    assert_says(&question, "is waited for, until you run `muster node remove NAME`");

    coordinator.run("restore demo --yes").await.unwrap();
    let kine = "config: {storage: {type: kine, kine: {dataSource: 'postgres://u:p@db.test/demo'}}}";
    for (text, refusal) in [
        (spec(&format!("{ONE}{kine}")), "this changes the datastore"),
        (spec(&format!("{ONE}config: {{network: {{podCIDR: 10.9.0.0/16}}}}")), "once demo is founded"),
        (spec(ONE).replace(K0S, "v1.35.1+k0s.0"), "is being restored at v1.34.3+k0s.0"),
    ] {
        assert_says(&coordinator.apply(&text).await.unwrap_err(), refusal);
    }
    coordinator.apply(&spec(&format!("{ONE}{chart}"))).await.unwrap();
}

/// Lists one key a page, and refuses what is not signed with the key `good`.
async fn mock_bucket() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, objects) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(BTreeMap::new())));
    let serve = async move |method: Method,
                            uri: Uri,
                            Query(query): Query<BTreeMap<String, String>>,
                            body: Bytes| {
        let error = |status, code: &str| (status, format!("<Error><Code>{code}</Code>{uri}</Error>").into());
        if !query["X-Amz-Credential"].starts_with("good/") {
            return error(StatusCode::FORBIDDEN, "InvalidAccessKeyId");
        }
        let (mut objects, key) = (objects.lock().unwrap(), uri.path()["/vault/".len()..].replace("%20", " "));
        match method {
            Method::PUT => drop(objects.insert(key, body)),
            Method::DELETE => drop(objects.remove(&key)),
            _ if key.is_empty() => {
                let after = query.get("continuation-token");
                let next = objects.keys().find(|key| key.starts_with(&query["prefix"]) && Some(*key) > after);
                let page = next.map(|key| {
                    format!("<Contents><Key>{key}</Key></Contents><NextContinuationToken>{key}</NextContinuationToken>")
                });
                let open = r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#;
                return (
                    StatusCode::OK,
                    format!("{open}{}</ListBucketResult>", page.unwrap_or_default()).into(),
                );
            }
            _ => {
                let found = objects.get(&key).map(|bytes: &Bytes| (StatusCode::OK, bytes.clone()));
                return found.unwrap_or_else(|| error(StatusCode::NOT_FOUND, "NoSuchKey"));
            }
        }
        (StatusCode::OK, Bytes::new())
    };
    let router = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn with_bucket(endpoint: &str, key: &str) -> (Coordinator, tokio::process::Child) {
    let mut coordinator = Coordinator::stopped().await;
    let store = format!("s3://vault/site {}/", muster_common::random_text(6));
    let mut serve = coordinator.command(&["serve", "--backup-store", &store, "--backup-endpoint", endpoint]);
    serve.env("AWS_ACCESS_KEY_ID", key);
    let refusal = crate::support::coordinator::outcome(serve.output().await.unwrap()).unwrap_err();
    assert_says(&refusal, "needs AWS_SECRET_ACCESS_KEY");
    let process =
        serve.env("AWS_SECRET_ACCESS_KEY", "secret").stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let urls =
        eventually("the coordinator", async || fs::read_to_string(coordinator.path("data/urls")).ok()).await;
    coordinator.port = urls.lines().next().unwrap().rsplit(':').next().unwrap().parse().unwrap();
    (coordinator, process.unwrap())
}

/// `MUSTER_TEST_S3` names a server with the bucket `vault`, to be used in place of the mock.
#[tokio::test]
async fn a_bucket_keeps_backups_and_its_refusal_is_named() {
    let mock = mock_bucket().await;
    let (coordinator, _process) =
        with_bucket(&std::env::var("MUSTER_TEST_S3").unwrap_or(mock.clone()), "good").await;
    let mut controller = found(&coordinator, "backup: {keep: 1}").await;
    back_up(&coordinator, &mut controller).await;
    let id = back_up(&coordinator, &mut controller).await;
    assert_eq!(listed(&coordinator).await, std::slice::from_ref(&id));
    assert_says(&coordinator.run(&format!("backup verify {id}")).await.unwrap(), "is whole");
    assert!(!coordinator.path("data/backups").exists());

    let (coordinator, _process) = with_bucket(&mock, "bad").await;
    let refusal = coordinator.run("backup list").await.unwrap_err();
    assert_says(&refusal, "403 Forbidden (InvalidAccessKeyId)");
    assert!(!refusal.contains("X-Amz"));
}
