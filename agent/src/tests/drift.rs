use std::time::Duration;

use muster_common::secret::Secret;
use muster_common::span::Span;
use muster_common::wire::Link;

use super::*;

#[tokio::test]
async fn drift_is_repaired_and_reported_but_a_change_of_the_spec_is_no_drift() {
    let scene = Scene::new().await;
    let (machine, link) = (&scene.machine, scene.machine.root.at("/etc/current"));
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    let host = &mut setup(&mut assignment).host;
    host.drift_interval = Some(Span(Duration::from_millis(50)));
    host.links = vec![Link { path: "/etc/current".into(), target: "one".into() }];
    host.run = vec![Secret::new(format!("echo ran >>{}", machine.root.at("/log").display()))];
    scene.order(1, &assignment, serve());
    let story = async {
        scene.started().await;
        setup(&mut assignment).host.links[0].target = "two".into();
        scene.order(2, &assignment, serve());
        let before = scene.report("the change", |report| report.generation.number == 2).await;
        let config = machine.root.text(K0S_CONFIG);

        machine.write(K0S_CONFIG, "by hand");
        eventually("the config", || (machine.root.text(K0S_CONFIG) == config).then_some(())).await;
        std::fs::remove_file(&link).unwrap();
        let after = scene.report("both repairs", |report| report.drift.repaired.len() == 2).await;
        let lines: Vec<_> = after.drift.repaired.iter().flat_map(|repair| repair.what.clone()).collect();
        assert_eq!(
            lines,
            ["the distro's /etc/k0s/k0s.yaml: written again", "link /etc/current: created, to two"]
        );
        assert_eq!((after.state, after.steps), (before.state, before.steps));
    };
    scene.with_agent(story).await;
    assert_eq!((link.read_link().unwrap().to_str(), &*machine.root.text("/log")), (Some("two"), "ran\n"));
}
