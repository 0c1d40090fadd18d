mod serving;
mod site;
mod watching;

use std::fs;

use site::{Machine, POOLS, SECRET, Site, talos_spec};

use crate::support::{self, assert_says};

#[tokio::test]
async fn a_config_is_in_no_diff_event_log_or_file() {
    let (site, machine) = (Site::with(POOLS).await, Machine::new());
    let control = site.arguments("control").await;
    control.fetch(&machine).await.unwrap();
    assert_says(&site.run("diff -f spec.yaml").await.unwrap(), "no changes");
    assert_says(&site.run("apply -f spec.yaml").await.unwrap(), "cluster demo unchanged (talos)");
    let (text, revision) = crate::editing::read_back(&site.coordinator, "demo").await;
    assert_eq!(text, talos_spec(POOLS));
    assert_eq!(
        crate::editing::post(&site.coordinator, "clusters", &text, revision).await.unwrap(),
        "unchanged"
    );

    site.write_configs(SECRET, &format!("  token: {SECRET}\n"));
    fs::write(site.coordinator.path("spec.yaml"), talos_spec(&POOLS.replace("count: 1", "count: 4")))
        .unwrap();
    let mut said = site.run("diff -f spec.yaml").await.unwrap();
    assert_says(&said, "~ machineConfig control: secret;");
    assert_says(&said, "~ pool workers: 1 worker from worker.yaml -> 4 worker from worker.yaml");
    assert_says(&site.run("apply -f spec.yaml --if-revision 7").await.unwrap_err(), "is at revision 1");
    for line in [
        "diff -f spec.yaml",
        "validate -f spec.yaml",
        "get events",
        "get nodes",
        "get tokens",
        "describe demo",
    ] {
        said += &site.run(&format!("{line} -o json")).await.unwrap();
    }
    assert_says(
        &site.run("apply -f spec.yaml").await.unwrap(),
        "revision 2 replaces revision 1, applied by admin",
    );
    let files = fs::read_dir(site.coordinator.path("data")).unwrap().map(|entry| entry.unwrap().path());
    for bytes in files.chain([site.coordinator.path("log")]).filter_map(|path| fs::read(path).ok()) {
        said += &String::from_utf8_lossy(&bytes);
    }
    let token = control.url.split(['.', '&']).find(|part| part.len() == 32).unwrap();
    assert!(!said.contains(SECRET) && !said.contains(token));

    site.write_configs("regenerated", "");
    assert_says(&site.run("apply -f spec.yaml").await.unwrap_err(), "they are for another cluster");
}

#[tokio::test]
async fn commands_that_need_an_agent_say_what_to_use() {
    let site = Site::with(POOLS).await;
    for (line, expected) in [
        ("kubeconfig demo", "`talosctl kubeconfig`"),
        ("backup create demo", "`talosctl etcd snapshot`"),
        ("rollout status", "`talosctl upgrade`"),
        ("token create demo/control", "--format talos"),
        ("user-data demo/control", "Use `--format talos`"),
        ("user-data demo/control --format talos --name a", "--name does not apply"),
        ("user-data demo/control --format talos-config --embed-agent", "--embed-agent does not apply"),
        ("user-data demo/control --format talos --platform aws", "a cloud needs `--format talos-config`"),
        ("user-data demo/contrl --format talos", "did you mean `control`?"),
        ("wait dmeo", "did you mean `demo`?"),
    ] {
        assert_says(&site.run(line).await.unwrap_err(), expected);
    }
    assert_eq!(site.run("ports demo").await, site.run("ports -f spec.yaml").await);
    assert_says(&site.run("ports demo").await.unwrap(), "trustd");
    assert_says(&site.run("describe demo").await.unwrap(), "control: 2 not enrolled");
}

#[tokio::test]
async fn a_name_is_one_clusters_whatever_its_distro() {
    let Site { coordinator, .. } = Site::with(POOLS).await;
    let k0s = support::spec(support::POOLS);
    assert_says(
        &coordinator.apply(&k0s).await.unwrap_err(),
        "demo is a talos cluster, and `distro` cannot change",
    );
    coordinator.apply(&k0s.replace("demo", "alpha")).await.unwrap();
    let other = coordinator.apply(&talos_spec(POOLS).replace("demo", "alpha")).await;
    assert_says(&other.unwrap_err(), "alpha is a k0s cluster");
    assert_says(&coordinator.run("wait alpha --until-bootstrap").await.unwrap_err(), "is for Talos");
    let listed = coordinator.get("clusters").await;
    assert_eq!(listed.iter().map(|cluster| &cluster["distro"]).collect::<Vec<_>>(), ["k0s", "talos"]);

    coordinator.run("delete demo --yes").await.unwrap();
    coordinator.apply(&k0s).await.unwrap();
}

#[tokio::test]
async fn serve_applies_a_talos_spec_and_says_so() {
    let mut site = Site { coordinator: support::Coordinator::stopped().await, authority: site::authority() };
    site.write_configs(SECRET, "");
    fs::write(site.coordinator.path("talos.yaml"), talos_spec(POOLS)).unwrap();
    let screen = site.coordinator.start(&["-f", "talos.yaml"]).await;
    assert!(screen.contains("created") && !screen.contains("not applied"), "{screen}");
    assert_eq!(site.cluster().await["distro"], "talos");
}
