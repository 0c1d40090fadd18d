//! What each release has stored or handed out still works. tests/released holds it.

use std::fs;
use std::path::{Path, PathBuf};

use muster_common::wire::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::store::{all_cells, sql};
use crate::support::agent::send;
use crate::support::*;

fn releases() -> Vec<PathBuf> {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released")).unwrap();
    let mut found: Vec<_> =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.join("coordinator").is_dir()).collect();
    assert!(!found.is_empty());
    found.sort();
    found
}

pub fn latest() -> PathBuf {
    releases().pop().unwrap()
}

fn read(release: &Path, name: &str) -> String {
    fs::read_to_string(release.join(name)).unwrap()
}

fn document(release: &Path, name: &str) -> Value {
    serde_json::from_str(&read(release, name)).unwrap()
}

/// A running coordinator on a copy of the release's folder.
pub async fn opened(release: &Path) -> Coordinator {
    let (mut coordinator, folder) = (Coordinator::stopped().await, release.join("coordinator"));
    for file in files_below(&folder) {
        let copy = coordinator.path("data").join(file.strip_prefix(&folder).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    if has_postgres() {
        coordinator.run("coordinator move").await.unwrap();
        fs::remove_file(coordinator.path("data/muster.db.moved")).unwrap();
    }
    start(&mut coordinator, release).await;
    coordinator
}

/// Under the URL of that time, which is part of user-data. Nothing dials it.
pub async fn start(coordinator: &mut Coordinator, release: &Path) {
    let url = document(release, "nodes/controller/config.json")["content"]["urls"][0].take();
    fs::write(coordinator.path("muster-agent-amd64"), "#!/bin/sh\n").unwrap();
    coordinator.start(&["--agent-dir", ".", "--url", url.as_str().unwrap()]).await;
}

/// Everything in `old` is in `new`, which may have more fields.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, &new[name], &format!("{path}.{name}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, path))
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

async fn assert_holds_it_all(coordinator: &Coordinator, release: &Path) {
    for (command, printed) in document(release, "printed.json").as_object().unwrap() {
        let now = coordinator.run(command).await.unwrap();
        match printed {
            Value::String(text) => assert_eq!(*text, now, "{command}"),
            _ => assert_kept(printed, &serde_json::from_str(&now).unwrap(), command),
        }
    }
}

/// With that release's key and certificate, which by now may have expired.
async fn node(coordinator: &Coordinator, release: &Path, name: &str) -> Agent {
    let mut agent = Agent::new(coordinator, name);
    agent.key = rcgen::KeyPair::from_pem(&read(release, &format!("nodes/{name}/node.key"))).unwrap();
    let identity = document(release, &format!("nodes/{name}/identity.json"))["content"].take();
    agent.identity = Some(serde_json::from_value(identity).unwrap());
    agent
}

#[tokio::test]
async fn a_data_folder_opens_whole_and_its_nodes_are_told_what_they_have() {
    for release in releases() {
        let coordinator = opened(&release).await;
        assert_holds_it_all(&coordinator, &release).await;
        for name in ["controller", "everything"] {
            let mut agent = node(&coordinator, &release, name).await;
            agent.renew().await;
            let held =
                document(&release, &format!("nodes/{name}/assignment.json"))["content"]["assignment"].take();
            let now = json!(agent.current().await);
            // Another edition would restart every node at the coordinator's upgrade.
            for part in [
                "/cluster",
                "/name",
                "/role",
                "/version",
                "/setup",
                "/credentials",
                "/order",
                "/upkeep/edition",
            ] {
                assert_kept(held.pointer(part).unwrap(), now.pointer(part).unwrap(), part);
            }
        }
        let backups: Value =
            serde_json::from_str(&coordinator.run("backup list -o json").await.unwrap()).unwrap();
        send(
            coordinator.api(Method::POST, &format!("backups/{}/verify", backups[0]["id"].as_str().unwrap())),
        )
        .await
        .unwrap();
        for name in ["everything", "talos"] {
            let spec = release.join(format!("specs/{name}.yaml"));
            coordinator.run(&format!("diff --exit-code -f {}", spec.display())).await.unwrap();
        }
    }
}

#[tokio::test]
async fn user_data_still_enrolls_and_an_agents_messages_are_taken() {
    for release in releases() {
        let (coordinator, messages) = (opened(&release).await, document(&release, "wire.json"));
        let script = document(&release, "printed.json")["user-data lab/workers --format sh"].take();
        let token =
            script.as_str().unwrap().split_whitespace().find(|word| word.starts_with("mst1.")).unwrap();
        assert_says(script.as_str().unwrap(), &coordinator.ca().to_string());
        let (mut agent, mut enroll) = (Agent::new(&coordinator, "x"), messages["Enroll"][0].clone());
        (enroll["token"], enroll["csr"]) = (json!(token), json!(agent.csr()));
        let identity = send(agent.request(Method::POST, "/agent/v1/enroll").json(&enroll)).await.unwrap();
        agent.identity = Some(identity.json().await.unwrap());
        for report in messages["Report"].as_array().unwrap() {
            send(agent.request(Method::POST, "/agent/v1/report").json(report)).await.unwrap();
            assert_eq!(coordinator.node("recorded").await["step"], report["step"]);
        }
        let controller = node(&coordinator, &release, "controller").await;
        let back = json!({"voucher": controller.identity.as_ref().unwrap().voucher, "report": messages["Report"][0]});
        send(controller.request(Method::POST, "/agent/v1/return").json(&back)).await.unwrap();
    }
}

#[test]
fn every_message_is_read_and_written_with_nothing_lost() {
    fn again<T: serde::Serialize + serde::de::DeserializeOwned>(message: &Value) -> Value {
        json!(serde_json::from_value::<T>(message.clone()).unwrap())
    }
    for release in releases() {
        for (kind, messages) in document(&release, "wire.json").as_object().unwrap() {
            let again = match kind.as_str() {
                "Clock" => again::<Clock>,
                "Enroll" => again::<Enroll>,
                "LogBatch" => again::<LogBatch>,
                "LogRequest" => again::<LogRequest>,
                "Order" => again::<Order>,
                "Refusal" => again::<Refusal>,
                "Renew" => again::<Renew>,
                "Report" => again::<Report>,
                "Upkeep" => again::<Upkeep>,
                "Usage" => again::<Usage>,
                "Work" => again::<Work>,
                other => panic!("no message is called {other}"),
            };
            messages
                .as_array()
                .unwrap()
                .iter()
                .for_each(|message| assert_kept(message, &again(message), kind));
        }
    }
}

#[tokio::test]
async fn a_coordinators_backup_is_restored() {
    for release in releases() {
        let mut coordinator = Coordinator::stopped().await;
        let restore = format!(
            "coordinator restore {0}/coordinator.age --passphrase-file {0}/passphrase",
            release.display()
        );
        coordinator.run(&restore).await.unwrap();
        start(&mut coordinator, &release).await;
        let printed = document(&release, "printed.json");
        for command in ["user-data lab/workers --format sh", "user-data talos/control --format talos"] {
            assert_eq!(coordinator.run(command).await.unwrap(), printed[command]);
        }
        assert_eq!(coordinator.get("clusters").await.len(), 3);
        assert_eq!(
            node(&coordinator, &release, "controller").await.renew().await.name.as_str(),
            "controller"
        );
    }
}

#[tokio::test]
async fn a_later_releases_store_is_refused_untouched() {
    let mut coordinator = opened(&latest()).await;
    coordinator.kill().await;
    sql(&coordinator.database_url(), "INSERT INTO muster_schema VALUES (999)").await;
    let everything = async || {
        let cells = all_cells(&coordinator).await;
        let mut files = files_below(&coordinator.path("data"));
        files.sort();
        (cells, files.into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect::<Vec<_>>())
    };
    let before = everything().await;
    for line in ["serve", "coordinator rotate master-key", "coordinator rotate issuer"] {
        assert_says(&coordinator.run(line).await.unwrap_err(), "version 999, from a later muster");
        assert!(everything().await == before, "{line} changed something");
    }
}
