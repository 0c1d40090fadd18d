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
