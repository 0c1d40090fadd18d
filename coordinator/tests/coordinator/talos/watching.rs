use super::site::{POOLS, *};
use crate::support::assert_says;

#[tokio::test]
async fn wait_names_one_bootstrap_and_none_once_the_cluster_has_answered() {
    let (mut site, [mut first, mut second]) = (Site::with(POOLS).await, [(); 2].map(|()| Machine::new()));
    let (control, name) = (site.arguments("control").await, first.name("control"));
    control.fetch(&first).await.unwrap();
    control.fetch(&second).await.unwrap();
    let command = format!("talosctl bootstrap --nodes {0} --endpoints {0}", first.ip);

    // The second is up sooner, and is not named for that.
    second.boot();
    site.node_saying(&second.name("control"), "port 50000 is open").await;
    let early = site.run("wait demo --until-bootstrap --timeout 0s").await.unwrap_err();
    assert_says(&early, &format!("once {name} is up: unless you have done so, run this once: {command}"));
    assert!(!early.contains(&format!("--nodes {} ", second.ip)), "{early}");
    first.boot();
    assert_eq!(site.run("wait demo --until-bootstrap").await.unwrap(), format!("{command}\n"));

    first.serve_api(&site.authority, 500).await;
    assert_eq!(site.node_saying(&name, "/readyz gives 500").await["state"], "starting");
    first.stop_api().await;
    site.coordinator.kill().await;
    site.start().await;
    site.run(&format!("node remove {name} --yes")).await.unwrap();
    let later = site.run("wait demo --timeout 0s").await.unwrap_err();
    assert!(!later.contains("talosctl bootstrap"), "{later}");
    assert_says(&later, &format!("at the endpoint {}, port {API_PORT} is closed", first.ip));
    assert_eq!(site.run("wait demo --until-bootstrap").await.unwrap(), "");
}

#[tokio::test]
async fn another_is_named_only_once_the_first_is_removed_and_with_a_warning() {
    let (site, [first, second]) = (Site::with(POOLS).await, [(); 2].map(|()| Machine::new()));
    let (control, name) = (site.arguments("control").await, first.name("control"));
    control.fetch(&first).await.unwrap();
    control.fetch(&second).await.unwrap();
    assert_says(&site.run(&format!("node remove {name}")).await.unwrap_err(), "Make sure that it is off");
    site.run(&format!("node remove {name} --yes")).await.unwrap();
    let said = site.run("wait demo --timeout 0s").await.unwrap_err();
    assert_says(&said, &format!("or bootstrapped {name}, which was named before"));
    assert_says(&said, &format!("--nodes {} ", second.ip));
}

#[tokio::test]
async fn a_machine_is_said_to_be_no_further_than_it_was_seen() {
    let site = Site::with(&POOLS.replace("count: 2", "count: 1")).await;
    let [mut controller, mut worker] = [(); 2].map(|()| Machine::new());
    site.arguments("control").await.fetch(&controller).await.unwrap();
    site.arguments("workers").await.fetch(&worker).await.unwrap();
    let name = controller.name("control");
    let check = async |reason, state, evidence| {
        let node = site.node_saying(&name, reason).await;
        assert_eq!([&node["state"], &node["talos"]["evidence"]], [state, evidence]);
    };
    check("port 50000 is closed", "preparing", "config-fetched").await;
    assert_says(&site.run(&format!("logs {name}")).await.unwrap_err(), "use `talosctl logs`");
    controller.boot();
    worker.boot();
    controller.serve_api(&authority(), 200).await;
    check("not as this cluster", "waiting", "talos-port-open").await;
    assert_eq!(site.cluster().await["founded"], false);
    assert_eq!(site.node_saying(&worker.name("workers"), "has not answered yet").await["state"], "waiting");
    controller.serve_api(&site.authority, 401).await;
    check("/readyz needs credentials", "ready", "api-answers").await;
    controller.serve_api(&site.authority, 200).await;
    check("/readyz passes", "ready", "readyz-passes").await;
    let ready = site.run("wait demo").await.unwrap();
    assert_says(&ready, "ready as far as muster can see");
    assert_says(&ready, "port 50000 is open, and no more can be seen of a worker");
}

#[tokio::test]
async fn a_machine_with_its_config_as_user_data_is_looked_for_at_the_endpoint() {
    let mut machine = Machine::new();
    let pools = POOLS.replace("count: 2", "count: 1");
    let site = Site::with(&pools).await;
    let refusal = site.run("user-data demo/control --format talos-config").await.unwrap_err();
    assert_says(&refusal, "set `endpoint`");
    site.run(&format!("apply -f spec.yaml --set endpoint={}", machine.ip)).await.unwrap();
    assert!(site.coordinator.get("nodes").await.is_empty());

    for pool in ["demo/control", "demo/workers"] {
        let arguments = ["user-data", pool, "--format", "talos-config", "--platform", "aws"];
        let output = site.coordinator.command(&arguments).output().await.unwrap();
        assert_says(str::from_utf8(&output.stderr).unwrap(), "warning: this user-data holds secrets");
        assert_eq!(
            endpoint_in(str::from_utf8(&output.stdout).unwrap()),
            format!("https://{}:{API_PORT}", machine.ip)
        );
    }
    machine.boot();
    assert_says(&site.run("wait demo --until-bootstrap").await.unwrap(), &format!("--nodes {} ", machine.ip));
    machine.serve_api(&site.authority, 401).await;
    assert_says(&site.run("wait demo").await.unwrap(), "workers: 1 not looked at");

    site.write_configs(SECRET, &format!("  padding: {}\n", "x".repeat(17_000)));
    site.run(&format!("apply -f spec.yaml --set endpoint={}", machine.ip)).await.unwrap();
    assert_says(
        &site.run("user-data demo/control --format talos-config --platform aws").await.unwrap_err(),
        "16384",
    );
}
