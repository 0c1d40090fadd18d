use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_cluster_and_its_file_need_the_same_ports() {
    let mut coordinator = Coordinator::started().await;
    coordinator.apply(&spec(&format!("{POOLS}ports: {{udp: [53]}}"))).await.unwrap();
    let stored = coordinator.run("ports demo -o json").await.unwrap();
    let extra = json!({"protocol": "udp", "port": 53, "from": "clients", "to": "nodes", "purpose": "`ports` in the spec"});
    assert!(serde_json::from_str::<Vec<Value>>(&stored).unwrap().contains(&extra), "{stored}");
    assert_says(&coordinator.run("ports nowhere").await.unwrap_err(), "nowhere");
    assert_says(&coordinator.run("ports").await.unwrap_err(), "required");
    assert_says(&coordinator.run("ports demo -f spec.yaml").await.unwrap_err(), "cannot be used with");

    coordinator.kill().await;
    assert_eq!(coordinator.run("ports -f spec.yaml -o json").await.unwrap(), stored);
    assert_says(&coordinator.run("ports -f spec.yaml -o yaml").await.unwrap(), "endPort: 32767");
    let table = coordinator.run("ports -f spec.yaml").await.unwrap();
    let rows: Vec<String> =
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[0], "PROTOCOL PORT FROM TO PURPOSE");
    assert!(rows.contains(&"tcp 2380 controllers controllers etcd peers".to_owned()), "{table}");
}

#[tokio::test]
async fn set_fills_a_spec_in_and_leaves_the_rest_as_it_was_written() {
    let coordinator = Coordinator::started().await;
    let rest = "host: {files: [{path: /etc/a, source: a.txt, mode: 0644}]}\nPools:\n  control: {role: controller}\n  \
                a: &like {role: worker, count: 1}\n  b: *like\n";
    std::fs::write(coordinator.path("a.txt"), "one").unwrap();
    std::fs::write(coordinator.path("open.yaml"), spec(rest)).unwrap();
    let run = async |command: &str, more: &str| {
        let set = "--set pools.control.count=3 --set pools.a.count=null --set endpoint=[2001:db8::1]:443";
        coordinator.run(format!("{command} -f open.yaml {set} {more}").trim()).await
    };
    let outline = async || serde_json::from_str::<Value>(&run("validate", "-o json").await.unwrap()).unwrap();

    let before = outline().await;
    let counts: Vec<_> = before["pools"].as_array().unwrap().iter().map(|pool| &pool["count"]).collect();
    assert_eq!(json!(counts), json!([null, 1, 3]));
    assert_says(&run("ports", "").await.unwrap(), "etcd peers");
    run("apply", "").await.unwrap();
    run("diff", "--exit-code").await.unwrap();
    let by_hand = rest.replace("controller}", "controller, count: 3}").replace(", count: 1", "");
    let by_hand = by_hand.replace("*like", "{role: worker, count: 1}") + "endpoint: '[2001:db8::1]:443'";
    assert_says(&coordinator.apply(&spec(&by_hand)).await.unwrap(), "unchanged");

    assert_eq!(outline().await, before);
    std::fs::write(coordinator.path("a.txt"), "two").unwrap();
    assert_ne!(outline().await["digest"], before["digest"]);

    for (setting, complaint) in [
        ("pools.contrl.count=1", "unknown pool `contrl`"),
        ("pools.b.count=many", "b.count: expected a whole number"),
        ("pools.b.count=", "has no value"),
        ("endpiont=a", "unknown field `endpiont`"),
        ("name.first=a", "not a map"),
        ("pools..count=1", "keys with dots between"),
        ("endpoint", "expected PATH=VALUE"),
    ] {
        assert_says(&run("apply", &format!("--set {setting}")).await.unwrap_err(), complaint);
    }
}
