use muster_common::secret::Secret;
use muster_common::wire::{Addons, Object, UnfinishedAddon};

use super::*;

const INVENTORY: &str = "/api/v1/namespaces/kube-system/configmaps/muster-inventory";
const OLD: &str = "/apis/db.test/v1/namespaces/default/databases/old";
const CHART: &str = "/apis/helm.k0sproject.io/v1beta1/namespaces/default/charts/old";

impl Scene {
    /// The inventory, of this revision and another node's term, has one object `old`, of this kind.
    async fn with_leftover(kind: &str, revision: u64) -> Self {
        let scene = Self::new().await;
        scene.write_kubeconfig("/var/lib/k0s/pki/admin.conf");
        let mut entries = Vec::new();
        for (version, its_kind, plural) in [
            ("db.test/v1", "Database", "databases"),
            ("apps/v1", "StatefulSet", "statefulsets"),
            ("helm.k0sproject.io/v1beta1", "Chart", "charts"),
        ] {
            let resource = json!({"kind": its_kind, "name": plural, "namespaced": true});
            scene.kubernetes(&format!("GET /apis/{version}"), json!({"resources": [resource]}));
            let entry = json!({"apiVersion": version, "kind": kind, "namespace": "default", "name": "old"});
            entries.extend((its_kind == kind).then_some(entry));
        }
        let stamp = json!({"cluster": "cluster00001", "term": 7, "epoch": 1, "revision": revision});
        let data = json!({"objects": json!(entries).to_string(), "spec": stamp.to_string()});
        for method in ["GET", "PATCH"] {
            scene.kubernetes(&format!("{method} {INVENTORY}"), json!({"data": data}));
        }
        let notes = json!({"meta.helm.sh/release-name": "old", "meta.helm.sh/release-namespace": "default"});
        scene.kubernetes(
            &format!("GET {OLD}"),
            json!({"metadata": {"uid": "database", "annotations": notes}}),
        );
        let spec = json!({"releaseName": "old", "namespace": "default"});
        scene.kubernetes(&format!("GET {CHART}"), json!({"metadata": {"uid": "chart"}, "spec": spec}));
        scene
    }

    /// What is unfinished after a round of revision 5, and whether that deleted anything.
    async fn deploy(&self, objects: Vec<Object>) -> (Vec<UnfinishedAddon>, bool) {
        let mut assignment = self.assignment(Distro::K0s, Role::Controller);
        assignment.binary = Pending::Awaited(Default::default());
        setup(&mut assignment).addons = Addons { revision: 5, objects };
        self.server.deliver(1, &assignment);
        let mut unfinished = Vec::new();
        let is_done = |report: &Report| report.addons.as_ref().is_some_and(|addons| addons.revision == 5);
        self.with_agent(async {
            unfinished = self.report("a round", is_done).await.addons.unwrap().unfinished
        })
        .await;
        (unfinished, !self.server.requests("DELETE").is_empty())
    }

    /// The Database owns a StatefulSet, which the claim's owner is if it is of that kind.
    fn claim_owned_by(&self, version: &str, kind: &str) {
        let owner = |version, kind, name, uid| json!([{"apiVersion": version, "kind": kind, "name": name, "uid": uid}]);
        let set = json!({"uid": "set", "namespace": "default", "ownerReferences": owner("db.test/v1", "Database", "old", "database")});
        self.kubernetes("GET /apis/apps/v1/namespaces/default/statefulsets/set", json!({"metadata": set}));
        let claim = json!({"name": "data", "namespace": "default", "ownerReferences": owner(version, kind, "set", "set")});
        self.kubernetes("GET /api/v1/persistentvolumeclaims", json!({"items": [{"metadata": claim}]}));
    }
}

#[tokio::test]
async fn a_claim_that_is_owned_through_others_keeps_its_object_or_chart() {
    for kind in ["Database", "Chart"] {
        let scene = Scene::with_leftover(kind, 4).await;
        scene.claim_owned_by("apps/v1", "StatefulSet");
        let (unfinished, deleted) = scene.deploy(Vec::new()).await;
        assert!(
            unfinished[0].reason.contains("PersistentVolumeClaim default/data would be"),
            "{unfinished:?}"
        );
        assert!(!deleted);
        scene.claim_owned_by("v1", "Pod");
        assert!(scene.deploy(Vec::new()).await.1);
    }
}

#[tokio::test]
async fn a_later_spec_is_left_alone_whatever_term_its_controller_is_in() {
    let (unfinished, deleted) = Scene::with_leftover("Database", 6).await.deploy(Vec::new()).await;
    assert_eq!((&*unfinished[0].reason, deleted), ("another controller has applied a later spec", false));
}

#[tokio::test]
async fn nothing_is_removed_until_its_replacement_is_in_place() {
    let scene = Scene::with_leftover("Database", 4).await;
    let new = Object {
        title: "Database new".into(),
        api_version: "db.test/v1".into(),
        kind: "Database".into(),
        name: "new".into(),
        namespace: None,
        body: Secret::new("{}"),
        hidden: Vec::new(),
        chart: None,
    };
    let (unfinished, deleted) = scene.deploy(vec![new.clone()]).await;
    assert!(unfinished[0].failed && !deleted);
    assert!(unfinished[1].reason.contains("stays until Database new is in place"), "{unfinished:?}");
    scene.kubernetes("PATCH /apis/db.test/v1/namespaces/default/databases/new", json!({}));
    assert!(scene.deploy(vec![new]).await.1);
}
