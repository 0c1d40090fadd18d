//! `muster coordinator rotate`.

use std::collections::HashSet;
use std::fs;

use muster_common::wire::*;
use reqwest::Method;

use crate::recovery::{back_up, come_back, join, lose_and_restore, running};
use crate::store::{all_cells, sql};
use crate::support::*;
use crate::{backups, released};

async fn sealed_cells(coordinator: &Coordinator) -> HashSet<String> {
    all_cells(coordinator).await.into_iter().filter(|cell| cell.starts_with("v1:")).collect()
}

/// PostgreSQL takes a moment to notice that a killed coordinator is gone.
async fn rotate(coordinator: &Coordinator, key: &str) -> String {
    let line = format!("coordinator rotate {key}");
    eventually("the rotation", async || {
        coordinator.run(&line).await.inspect_err(|refusal| assert_says(refusal, "stop them all")).ok()
    })
    .await
}

fn keep_only(coordinator: &Coordinator, key: &str) {
    fs::write(coordinator.path("data/master.key"), key).unwrap();
}

#[tokio::test]
async fn after_a_rotation_the_new_key_alone_opens_everything_and_the_old_one_nothing() {
    // It has a row of every kind.
    let mut coordinator = released::opened(&released::latest()).await;
    let (old_key, user_data) =
        (coordinator.data("master.key"), coordinator.run("user-data lab/workers").await);
    assert_says(
        &coordinator.run("coordinator rotate master-key").await.unwrap_err(),
        "stop the coordinator first",
    );
    coordinator.kill().await;
    let before = sealed_cells(&coordinator).await;

    let said = rotate(&coordinator, "master-key").await;
    assert_eq!(said, format!("encrypted {} records under a new master key\n", before.len()));
    for file in files_below(&coordinator.path("data")) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(before.iter().all(|sealed| !text.contains(&sealed[..40])), "{}", file.display());
    }
    assert!(sealed_cells(&coordinator).await.is_disjoint(&before));

    let keys = coordinator.data("master.key");
    assert_eq!(&keys[65..], old_key);
    keep_only(&coordinator, &old_key);
    for line in ["serve", "coordinator rotate master-key"] {
        assert_says(&coordinator.run(line).await.unwrap_err(), "after a rotation, copy master.key");
    }
    assert_eq!(coordinator.data("master.key"), old_key);
    keep_only(&coordinator, &keys[..65]);
    // Each value is opened for this.
    assert_eq!(rotate(&coordinator, "master-key").await, said);
    released::start(&mut coordinator, &released::latest()).await;
    assert_eq!(coordinator.run("user-data lab/workers").await, user_data);
    assert_eq!(coordinator.events("key-rotated").await.len(), 2);
}

#[tokio::test]
async fn nodes_user_data_and_backups_outlast_both_rotations() {
    let (mut coordinator, mut c1, mut w1) = running().await;
    let (root, token, before) =
        (coordinator.ca(), coordinator.token("demo/workers").await, w1.current().await);
    c1.report.standing.term = Some(Default::default());
    c1.tell().await;
    let earlier = backups::back_up(&coordinator, &mut c1).await;
    let issuer = |agent: &Agent| {
        agent.identity.as_ref().unwrap().certificate.rsplit("BEGIN").next().unwrap().to_owned()
    };
    let mut issuers = HashSet::from([issuer(&w1)]);
    for _ in 0..2 {
        coordinator.kill().await;
        rotate(&coordinator, "issuer").await;
        rotate(&coordinator, "master-key").await;
        coordinator.start_with_tiny_agent().await;
        let now = w1.current().await;
        assert_eq!(
            (coordinator.ca(), &now.credentials, &now.order),
            (root, &before.credentials, &before.order)
        );
        w1.renew().await;
        assert!(issuers.insert(issuer(&w1)));
    }
    let mut newcomer = Agent::new(&coordinator, "w2");
    newcomer.enroll(&token).await.unwrap();
    assert_eq!(issuer(&newcomer), issuer(&w1));
    for backup in [earlier, backups::back_up(&coordinator, &mut c1).await] {
        let verified =
            coordinator.api(Method::POST, &format!("backups/{backup}/verify")).send().await.unwrap();
        assert_eq!(verified.status(), 200);
    }
    back_up(&coordinator).await;
    let keys = coordinator.data("master.key");
    lose_and_restore(&mut coordinator).await;
    assert_eq!((keys.lines().count(), coordinator.data("master.key")), (3, keys.clone()));
}

#[tokio::test]
async fn a_rotation_that_fails_halfway_loses_nothing_and_a_returned_node_outlasts_one() {
    let (mut coordinator, _c1, _w1) = running().await;
    back_up(&coordinator).await;
    let late = join(&coordinator, "workers", "late", 3).await;
    lose_and_restore(&mut coordinator).await;
    come_back(&late).await;
    coordinator.kill().await;

    // It comes after other rows, which are encrypted anew before it is found.
    let url = coordinator.database_url();
    sql(&url, "UPDATE tokens SET sealed_user_data = sealed_user_data || '!'").await;
    let before = sealed_cells(&coordinator).await;
    let failure = async || {
        coordinator.run("coordinator rotate master-key").await.err().filter(|it| !it.contains("stop them"))
    };
    assert_says(&eventually("the failure", failure).await, "nothing is lost");
    assert_eq!(sealed_cells(&coordinator).await, before);
    sql(&url, "UPDATE tokens SET sealed_user_data = replace(sealed_user_data, '!', '')").await;
    coordinator.start_with_tiny_agent().await;
    come_back(&late).await;

    coordinator.kill().await;
    rotate(&coordinator, "master-key").await;
    keep_only(&coordinator, &coordinator.data("master.key")[..65]);
    coordinator.start_with_tiny_agent().await;
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert_eq!(coordinator.node("late").await["pool"], "workers");
    late.request(Method::POST, route::REPORT)
        .json(&late.report)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
}

#[tokio::test]
async fn a_rotation_needs_a_store_that_no_coordinator_uses() {
    let mut coordinator = Coordinator::stopped().await;
    assert_says(&coordinator.run("coordinator rotate issuer").await.unwrap_err(), "there is no folder");
    fs::create_dir(coordinator.path("data")).unwrap();
    assert_says(
        &coordinator.run("coordinator rotate issuer").await.unwrap_err(),
        "holds no coordinator's store",
    );
    assert!(files_below(&coordinator.path("data")).is_empty());
    if has_postgres() {
        coordinator.start(&[]).await;
        let (_other, key) = (coordinator.beside().await, coordinator.data("master.key"));
        coordinator.kill().await;
        assert_says(
            &coordinator.run("coordinator rotate master-key").await.unwrap_err(),
            "stop them all first",
        );
        assert_eq!(coordinator.data("master.key"), key);
    }
}
