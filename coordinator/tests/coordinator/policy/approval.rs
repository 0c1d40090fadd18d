use futures_util::future::join_all;

use super::*;

async fn manual() -> (Coordinator, String) {
    let coordinator = Coordinator::with_cluster(&pools("{approval: manual}")).await;
    let token = coordinator.token("demo/edge").await;
    (coordinator, token)
}

/// Asks, and returns the code that the machine is given to show.
async fn code_of(agent: &mut Agent, token: &str) -> String {
    let refusal = agent.enroll(token).await.unwrap_err();
    assert_eq!(refusal.code, RefusalCode::NotAdmittedYet, "{refusal}");
    refusal.message.split_once("its code is ").expect(&refusal.message).1[..14].to_owned()
}

#[tokio::test]
async fn both_sides_see_one_code_and_only_that_approves() {
    let (mut coordinator, token) = manual().await;
    let mut pi = Agent::new(&coordinator, "pi");
    let code = code_of(&mut pi, &token).await;
    assert_eq!(coordinator.node("pi").await["approvalCode"], code);
    for command in ["get nodes", "describe pi", "get events"] {
        assert_says(&coordinator.run(command).await.unwrap(), &code);
    }

    for (wrong, cause) in [("0000-0000-0000", "is not the code of pi"), (&code[..9], "is not a code")] {
        assert_says(&coordinator.run(&format!("node approve pi --code {wrong}")).await.unwrap_err(), cause);
    }
    assert_eq!(code_of(&mut pi, &token).await, code);

    let typed = code.to_lowercase().replace('-', "");
    assert_eq!(
        coordinator.run(&format!("node approve demo/pi --code {typed}")).await.unwrap(),
        "node pi approved\n"
    );
    coordinator.kill().await;
    coordinator.start(&[]).await;
    assert_eq!(pi.enroll(&token).await.unwrap().name.as_str(), "pi");
    assert!(coordinator.node("pi").await["approvalCode"].is_null());
    assert_says(&coordinator.events("node-approved").await[0], &code);
    assert_says(&coordinator.run("node reject pi").await.unwrap_err(), "is no newcomer");
}

#[tokio::test]
async fn namesakes_are_told_apart_and_an_approval_stays_with_its_key() {
    let (coordinator, token) = manual().await;
    let (mut stranger, mut real) = (agent_at(&coordinator, "pi", 2), agent_at(&coordinator, "pi", 3));
    let (strangers, reals) = (code_of(&mut stranger, &token).await, code_of(&mut real, &token).await);
    let listed = &coordinator.get("nodes").await[1];
    let name = listed["name"].as_str().unwrap();
    assert_eq!((&listed["approvalCode"], &listed["source"]), (&reals.clone().into(), &"127.0.0.3".into()));

    assert_says(
        &coordinator.run("node approve pi").await.unwrap_err(),
        &format!("{name} also wants the name pi"),
    );
    let mixed_up = coordinator.run(&format!("node approve pi --code {reals}")).await.unwrap_err();
    assert_says(&mixed_up, &format!("is the code of {name}, not of pi"));

    coordinator.run(&format!("node approve {name} --code {reals}")).await.unwrap();
    assert_eq!(code_of(&mut stranger, &token).await, strangers);
    assert_ne!(code_of(&mut Agent::new(&coordinator, name), &token).await, reals);
    real.report.facts.hostname = "other".to_owned();
    assert_eq!(real.enroll(&token).await.unwrap().name.as_str(), name);
}

#[tokio::test]
async fn a_namesake_in_any_pool_calls_for_the_code() {
    let (coordinator, edge) = manual().await;
    Agent::enrolled(&coordinator, "demo/control", "first").await;
    coordinator.run("node remove first --yes").await.unwrap();
    let control = coordinator.token("demo/control").await;
    for (name, strangers, reals) in [("a", &control, &control), ("b", &control, &edge)] {
        let mut stranger = Agent::new(&coordinator, name);
        let code = code_of(&mut stranger, strangers).await;
        code_of(&mut Agent::new(&coordinator, name), reals).await;
        let refusal = coordinator.run(&format!("node approve {name}")).await.unwrap_err();
        assert_says(&refusal, &format!("also wants the name {name}"));
        assert_eq!(code_of(&mut stranger, strangers).await, code);
    }
}

#[tokio::test]
async fn a_token_of_its_own_needs_approval_too_and_a_copy_of_it_does_not_hold_the_name() {
    let (coordinator, _) = manual().await;
    let own = coordinator.token("demo/edge --name shop").await;
    let (mut thief, mut real) = (Agent::new(&coordinator, "a"), Agent::new(&coordinator, "b"));
    code_of(&mut thief, &own).await;
    let code = code_of(&mut real, &own).await;
    let name = coordinator.get("nodes").await[1]["name"].as_str().unwrap().to_owned();
    coordinator.run(&format!("node approve {name} --code {code}")).await.unwrap();
    assert_eq!(real.enroll(&own).await.unwrap().name.as_str(), "shop");
    assert_refused(&coordinator, &mut thief, &own, "is used up").await;
}

#[tokio::test]
async fn a_rejected_machine_stays_out_until_it_is_approved_with_its_code() {
    let (coordinator, token) = manual().await;
    let mut pi = Agent::new(&coordinator, "pi");
    let code = code_of(&mut pi, &token).await;
    coordinator.run("node reject pi --code 0000-0000-0000").await.unwrap_err();
    assert_eq!(coordinator.run("node reject pi").await.unwrap(), "node pi rejected\n");
    assert_says(&coordinator.events("node-rejected").await[0], &code);
    let way_back = format!("node approve pi --code {code}");
    for token in [&token, &coordinator.token("demo/workers").await] {
        assert_refused(&coordinator, &mut pi, token, &way_back).await;
    }
    assert!(coordinator.get("nodes").await.is_empty());
    coordinator.run("node approve pi").await.unwrap_err();

    let mut after_reset = Agent::new(&coordinator, "pi");
    code_of(&mut after_reset, &token).await;
    coordinator.run("node approve pi").await.unwrap();
    assert_eq!(after_reset.enroll(&token).await.unwrap().name.as_str(), "pi");
    assert_refused(&coordinator, &mut pi, &token, "an operator rejected this machine").await;

    let said = coordinator.run(&way_back).await.unwrap();
    assert_eq!(said, format!("node {} approved\n", pi.enroll(&token).await.unwrap().name));
    assert_says(&said, "node pi-");
}

#[tokio::test]
async fn a_flood_hides_no_machine_from_an_operator_who_has_its_code() {
    let (coordinator, token) = manual().await;
    join_all((0..103).map(async |_| code_of(&mut Agent::new(&coordinator, "pi"), &token).await)).await;
    assert_eq!(coordinator.get("nodes").await.len(), 100);
    let events = coordinator.events("enrollment-waiting").await;
    assert_eq!(events.iter().filter(|event| event.contains("than are listed")).count(), 1);

    let elsewhere = code_of(&mut agent_at(&coordinator, "elsewhere", 2), &token).await;
    assert_eq!(coordinator.node("elsewhere").await["approvalCode"], elsewhere);

    let mut among_them = Agent::new(&coordinator, "pi");
    let command = format!("node approve pi --code {}", code_of(&mut among_them, &token).await);
    assert_says(&among_them.enroll(&token).await.unwrap_err().message, &command);
    let asking = eventually("its admission", async || among_them.enroll(&token).await.ok());
    let (said, identity) = tokio::join!(coordinator.run(&command), asking);
    assert_eq!(said.unwrap(), format!("node {} approved\n", identity.name));
    assert_eq!(coordinator.get("nodes").await.iter().filter(|node| node["admitted"] == true).count(), 1);
}
