//! `muster coordinator move`.

use std::fs;

use crate::support::coordinator::outcome;
use crate::support::*;

async fn refusal_to_serve(coordinator: &Coordinator) -> String {
    outcome(coordinator.command(&["serve"]).output().await.unwrap()).unwrap_err()
}

#[tokio::test]
async fn a_store_moves_whole_and_is_never_in_two_places() {
    let mut coordinator = Coordinator::stopped().await;
    let Some(url) = coordinator.database.take() else { return };
    let (taken, command) = (Coordinator::started().await, format!("coordinator move --to {url}"));
    coordinator.start(&[]).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let mut agent = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    agent.prepare(1).await;
    agent.become_ready().await;
    let (order, token) = (agent.current().await.order, coordinator.token("demo/workers").await);
    let (nodes, events) = (coordinator.get("nodes").await, coordinator.events("founding-granted").await);

    assert_says(&coordinator.run(&command).await.unwrap_err(), "stop the coordinator first");
    coordinator.kill().await;
    for (target, refusal) in [
        (taken.database.as_deref().unwrap(), "not empty, and nothing was changed"),
        ("sqlite:other.db", "--to takes postgres://"),
        (&format!("{url}_missing"), "cannot connect to PostgreSQL"),
    ] {
        assert_says(&coordinator.run(&format!("coordinator move --to {target}")).await.unwrap_err(), refusal);
        assert!(coordinator.path("data/muster.db").exists());
    }
    assert_says(&coordinator.run(&command).await.unwrap(), "rows to PostgreSQL");
    assert_says(&refusal_to_serve(&coordinator).await, "has been moved to PostgreSQL");
    assert_says(&coordinator.run(&command).await.unwrap_err(), "moved already");

    // As if it had been cut off after the copy.
    fs::rename(coordinator.path("data/muster.db.moved"), coordinator.path("data/muster.db.moving")).unwrap();
    coordinator.database = Some(url);
    assert_says(&refusal_to_serve(&coordinator).await, "was interrupted");
    coordinator.run(&command).await.unwrap();

    coordinator.start(&[]).await;
    assert_eq!(
        (coordinator.get("nodes").await, coordinator.events("founding-granted").await),
        (nodes, events)
    );
    assert_eq!(agent.current().await.order, order);
    Agent::new(&coordinator, "w1").enroll(&token).await.unwrap();
}
