use super::*;

#[tokio::test]
async fn managed_settings_become_fields_or_notes() {
    let imported = import(
        "cluster-init: true
token: SECRET
node-name: edge-1
node-ip: 2001:db8::5,10.0.0.5
node-label: [site=a]
node-taint: [edge:NoExecute]
write-kubeconfig-mode: 0644
disable: traefik
no-deploy: [servicelb]
kubelet-arg: [max-pods=50, node-labels=disk=ssd]
etcd-s3: yes
etcd-s3-secret-key: SECRET
data-dir: /srv/k3s
made-up: SECRET
",
    )
    .await;
    let expected = json!({
        "apiVersion": "muster/v1", "kind": "Cluster", "name": "imported", "distro": "k3s", "version": "stable",
        "config": {
            "write-kubeconfig-mode": "0644", "disable": ["traefik", "servicelb"], "kubelet-arg": ["max-pods=50"],
            "etcd-s3": true, "etcd-s3-secret-key": SECRET,
        },
        "pools": {"control": {
            "role": "controller+worker", "count": 1,
            "labels": {"site": "a", "disk": "ssd"}, "taints": ["edge:NoExecute"],
        }},
        "nodes": {"edge-1": {"nodeIP": {"address": "10.0.0.5"}}},
    });
    assert_eq!(imported.spec, expected);
    assert_eq!(imported.noted("left out"), ["token", "node-ip", "data-dir", "made-up"]);
    assert_says(&imported.stderr, "etcd-s3: the new cluster would prune the old one's snapshots");
    assert_eq!(imported.commands(), ["user-data imported/control --name edge-1"]);
}

#[tokio::test]
async fn the_role_follows_from_the_settings() {
    for (input, seats) in [
        ("disable: [traefik]", json!({"single": 1})),
        ("cluster-init: false\ntls-san: a", json!({"single": 1})),
        ("disable-agent: true", json!({"controller": 1})),
        ("datastore-endpoint: postgres://a:SECRET@db/k3s", json!({"controller+worker": 1})),
        ("server: https://old:6443\ntls-san: a", json!({"controller+worker": 1})),
        ("server: https://old:6443\ntoken: SECRET", json!({"controller+worker": 1, "worker": 1})),
    ] {
        let imported = import(input).await;
        assert_eq!(imported.seats(), seats, "{input}");
        assert!(!imported.text.contains("old:6443"), "{}", imported.text);
    }
}
