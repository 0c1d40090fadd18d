use muster_common::wire::{Cloud, CloudFacts, Reason};

use super::*;
use crate::testing::Metadata;

const K0S_UNIT: &str = "/etc/systemd/system/k0scontroller.service";
const ZONE: &str = "topology.kubernetes.io/zone";

impl Scene {
    async fn cloud_facts(&self, fits: impl Fn(&CloudFacts) -> bool) -> CloudFacts {
        let report =
            self.report("the cloud's facts", |report| report.facts.cloud.as_ref().is_some_and(&fits));
        report.await.facts.cloud.unwrap()
    }

    /// Founds a cluster with these settings once the cloud has answered.
    async fn start_in_cloud(&self, distro: Distro, settings: Value) {
        let mut assignment = self.assignment(distro, Role::ControllerWorker);
        let mut all = json!(setup(&mut assignment).settings);
        all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        setup(&mut assignment).settings = serde_json::from_value(all).unwrap();
        let story = async {
            self.cloud_facts(|facts| facts.provider_id.is_some()).await;
            self.order(1, &assignment, found(1));
            self.started().await;
        };
        self.with_agent(story).await;
    }
}

async fn in_cloud(cloud: Cloud) -> (Scene, Metadata) {
    let scene = Scene::new().await;
    let metadata = Metadata::start(&scene.machine, cloud).await;
    (scene, metadata)
}

#[tokio::test]
async fn a_late_address_is_reported_and_then_outlasts_an_outage_and_a_restart() {
    for &cloud in Cloud::ALL {
        let (scene, metadata) = in_cloud(cloud).await;
        metadata.set_public_ipv4("");
        let mut assignment = scene.assignment(Distro::K0s, Role::Worker);
        assignment.setup = Pending::Awaited(Reason::new("no address"));
        scene.server.deliver(1, &assignment);
        let late = Some([203, 0, 113, 9].into());
        let story = async {
            assert_eq!(scene.cloud_facts(|facts| facts.instance_id.is_some()).await.public_ipv4, None);
            metadata.set_public_ipv4("203.0.113.9");
            scene.cloud_facts(|facts| facts.public_ipv4 == late).await;
        };
        scene.with_agent(story).await;
        metadata.set_outage(Some(503));
        let story = async {
            assert_eq!(scene.cloud_facts(|facts| facts.trouble.is_some()).await.public_ipv4, late, "{cloud}");
        };
        scene.with_agent(story).await;

        scene.machine.write("/sys/class/dmi/id/product_uuid", "another instance");
        let story = async {
            let has_nothing = |facts: &CloudFacts| facts.instance_id.is_none() && facts.public_ipv4.is_none();
            scene.cloud_facts(has_nothing).await;
        };
        scene.with_agent(story).await;
    }
}

#[tokio::test]
async fn off_any_cloud_nothing_is_asked() {
    let (scene, metadata) = in_cloud(Cloud::Hetzner).await;
    scene.machine.write("/sys/class/dmi/id/sys_vendor", "QEMU");
    scene.order(1, &scene.assignment(Distro::K0s, Role::ControllerWorker), found(1));
    scene.with_agent(scene.started()).await;
    assert_eq!(metadata.requests(), 0);
}

#[tokio::test]
async fn k3s_gets_the_provider_id_and_labels_unless_the_spec_has_its_own() {
    let (id, size) = ("provider-id=openstack:///d8e0-2d56", "node.kubernetes.io/instance-type=m1.small--SSD");
    let labels = json!([size, format!("{ZONE}=Hall-2")]);
    for (settings, expected) in [
        (json!({}), json!([[id], labels])),
        (
            json!({"labels": {ZONE: "mine"}, "config": {"kubelet-arg": "provider-id=mine"}}),
            json!([["provider-id=mine"], [size, format!("{ZONE}=mine")]]),
        ),
        (json!({"flags": ["--kubelet-arg=--provider-id="]}), json!([null, labels])),
        (json!({"externalCloudProvider": true}), json!([["cloud-provider=external", id], null])),
    ] {
        let (scene, _metadata) = in_cloud(Cloud::OpenStack).await;
        scene.start_in_cloud(Distro::K3s, settings).await;
        let config: Value =
            serde_json::from_str(&scene.machine.root.text("/etc/rancher/k3s/config.yaml")).unwrap();
        assert_eq!(json!([config["kubelet-arg"], config["node-label"]]), expected);
    }
}

#[tokio::test]
async fn k0s_gets_the_provider_id_unless_the_spec_has_its_own() {
    for (flag, expected) in [("--v=2", "hcloud://4711"), ("--v=2 --provider-id mine", "mine")] {
        let (scene, _metadata) = in_cloud(Cloud::Hetzner).await;
        scene.start_in_cloud(Distro::K0s, json!({"flags": [format!("--kubelet-extra-args={flag}")]})).await;
        let unit = scene.machine.root.text(K0S_UNIT);
        let given: Vec<_> = unit.split("--provider-id").skip(1).collect();
        assert!(given.len() == 1 && given[0][1..].starts_with(expected), "{unit}");
        assert!(
            unit.contains(&format!("--labels=topology.kubernetes.io/region=fsn1,{ZONE}=fsn1-dc14")),
            "{unit}"
        );
    }
}

#[tokio::test]
async fn a_dead_service_holds_a_node_up_only_briefly_and_its_return_restarts_nothing() {
    let (scene, metadata) = in_cloud(Cloud::Aws).await;
    metadata.set_outage(Some(403));
    let assignment = scene.assignment(Distro::K0s, Role::ControllerWorker);
    scene.order(1, &assignment, found(1));
    let story = async {
        scene.started().await;
        metadata.set_outage(None);
        scene.cloud_facts(|facts| facts.trouble.is_none()).await;
        scene.order(2, &assignment, serve());
        scene.report("the new order", |report| report.generation.number == 2).await;
    };
    scene.with_agent(story).await;
    assert!(scene.machine.root.text(K0S_UNIT).contains(&format!("{ZONE}=eu-west-1a")));
    assert!(scene.machine.calls("systemctl stop").is_empty());
}

#[tokio::test]
async fn a_member_from_before_the_agent_knew_clouds_is_left_as_it_is() {
    let scene = Scene::new().await;
    let assignment = scene.assignment(Distro::K0s, Role::ControllerWorker);
    scene.order(1, &assignment, serve());
    scene.with_agent(scene.started()).await;
    let unit = scene.machine.root.text(K0S_UNIT);

    let _metadata = Metadata::start(&scene.machine, Cloud::Aws).await;
    let story = async {
        scene.cloud_facts(|facts| facts.provider_id.is_some()).await;
        let mut later = assignment.clone();
        later.upkeep.spec_revision += 1;
        scene.order(2, &later, serve());
        scene.report("the new generation", |report| report.generation.number == 2).await;
    };
    scene.with_agent(story).await;
    assert_eq!(scene.machine.root.text(K0S_UNIT), unit);
    assert!(scene.machine.calls("systemctl stop").is_empty());
}
