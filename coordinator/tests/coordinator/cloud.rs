use muster_common::wire::{Assignment, Cloud, CloudFacts, Pending};

use crate::support::*;

fn openstack() -> CloudFacts {
    CloudFacts { instance_id: Some("d8e0".to_owned()), ..CloudFacts::of(Cloud::OpenStack) }
}

#[tokio::test]
async fn a_node_is_woken_when_its_floating_ip_comes() {
    let coordinator = Coordinator::started().await;
    coordinator.apply(&spec(&format!("{POOLS}externalIP: auto"))).await.unwrap();
    let mut agent = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    agent.report.facts.cloud = Some(openstack());
    agent.tell().await;
    let Pending::Awaited(reason) = agent.current().await.setup else { panic!("it does not wait") };
    assert_says(&reason.cause, "waits for openstack to give this machine a public IPv4 address");
    assert_says(&reason.fix.unwrap(), "attach one to the machine, or set `nodes.c1.externalIP`");

    let floating = [203, 0, 113, 9];
    agent.report.facts.cloud = Some(CloudFacts { public_ipv4: Some(floating.into()), ..openstack() });
    agent.tell().await;
    let Assignment { setup: Pending::Ready(setup), .. } = agent.next().await.unwrap() else {
        panic!("it still waits")
    };
    assert_eq!(setup.settings.external_ip, Some(floating.into()));
}

#[tokio::test]
async fn a_newcomer_that_is_named_after_its_instance_waits_for_the_id() {
    let coordinator = Coordinator::started().await;
    let pools = POOLS.replace("count: 2", "count: 2, nodeName: 'w-{{ facts.instanceId }}'");
    coordinator.apply(&spec(&pools)).await.unwrap();
    let (mut agent, token) = (Agent::new(&coordinator, "host"), coordinator.token("demo/workers").await);
    agent.report.facts.cloud = Some(CloudFacts::of(Cloud::OpenStack));
    assert_says(&agent.enroll(&token).await.unwrap_err().to_string(), "waits for the metadata service");
    agent.report.facts.cloud = Some(openstack());
    assert_eq!(agent.enroll(&token).await.unwrap().name.as_str(), "w-d8e0");
}

#[tokio::test]
async fn the_facts_are_shown_as_harmless_text() {
    let coordinator = Coordinator::started().await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let mut agent = Agent::enrolled(&coordinator, "demo/workers", "w1").await;
    agent.report.facts.cloud = Some(CloudFacts {
        zone: Some("a\x1b[2J\nb".to_owned()),
        public_ipv4: Some([203, 0, 113, 9].into()),
        trouble: Some("x".repeat(5000)),
        ..openstack()
    });
    agent.tell().await;
    let cloud = &coordinator.node("w1").await["facts"]["cloud"];
    assert_eq!(
        [&cloud["name"], &cloud["zone"], &cloud["publicIPv4"]],
        ["openstack", "a [2J b", "203.0.113.9"]
    );
    assert_eq!(cloud["trouble"].as_str().unwrap().chars().count(), 601);
    let described = coordinator.run("describe w1").await.unwrap();
    assert_says(&described, "openstack, instance d8e0, zone a [2J b, public 203.0.113.9\n");
    assert_says(&described, "cannot be read: xxx");
}
