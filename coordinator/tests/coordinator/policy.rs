mod approval;
mod aws;

use muster_common::wire::RefusalCode;

use crate::support::*;

/// With the open pool `edge`.
fn pools(enrollment: &str) -> String {
    format!("{POOLS}  edge: {{role: worker, enrollment: {enrollment}}}\n")
}

fn agent_at(coordinator: &Coordinator, hostname: &str, host: u8) -> Agent {
    let mut agent = Agent::new(coordinator, hostname);
    agent.source = Some([127, 0, 0, host].into());
    agent
}

/// The machine and the operator are both told the cause.
async fn assert_refused(coordinator: &Coordinator, agent: &mut Agent, token: &str, cause: &str) {
    let refusal = agent.enroll(token).await.unwrap_err();
    assert_says(&refusal.message, cause);
    assert_eq!(refusal.code, RefusalCode::TokenRefused);
    assert_says(&coordinator.events("enrollment-refused").await.join("\n"), &refusal.message);
}

#[tokio::test]
async fn only_the_pools_sources_may_enroll_and_members_may_move() {
    let coordinator =
        Coordinator::with_cluster(&pools("{sources: [127.0.0.8/30, '::ffff:127.0.0.20']}")).await;
    let token = coordinator.token("demo/edge").await;
    let mut outside = agent_at(&coordinator, "outside", 12);
    assert_refused(&coordinator, &mut outside, &token, "admits no machine from 127.0.0.12").await;
    let own = coordinator.token("demo/edge --name mine").await;
    assert_refused(&coordinator, &mut outside, &own, "admits no machine from 127.0.0.12").await;
    assert!(coordinator.get("nodes").await.is_empty());

    agent_at(&coordinator, "mapped", 20).enroll(&token).await.unwrap();
    let mut inside = agent_at(&coordinator, "inside", 11);
    inside.enroll(&token).await.unwrap();
    inside.source = outside.source;
    assert_eq!(inside.current().await.name.as_str(), "inside");
    assert_eq!(coordinator.node("inside").await["source"], "127.0.0.11");

    coordinator.apply(&spec(&pools("{sources: [127.0.0.0/24]}"))).await.unwrap();
    outside.enroll(&token).await.unwrap();
}
