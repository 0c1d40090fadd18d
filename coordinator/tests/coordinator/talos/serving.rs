use std::fs;

use futures_util::future::join_all;

use super::site::{POOLS, *};
use crate::support::{assert_says, postgres};

#[tokio::test]
async fn a_machine_gets_its_config_once_unless_an_operator_allows_another() {
    let (mut site, first, worker) = (Site::with(POOLS).await, Machine::new(), Machine::new());
    let (control, workers) = (site.arguments("control").await, site.arguments("workers").await);
    assert_eq!(site.arguments("control").await.url, control.url);
    assert_eq!(workers.fetch(&worker).await.unwrap_err(), "503 muster: no controller yet");
    site.node_saying(&worker.name("workers"), "needs the address of the first controller").await;

    assert_eq!(control.client(&first).head(control.url_for(&first)).send().await.unwrap().status(), 405);
    let (config, name) = (control.fetch(&first).await.unwrap(), first.name("control"));
    assert_eq!(endpoint_in(&config), format!("https://{}:{API_PORT}", first.ip));
    assert_eq!(endpoint_in(&workers.fetch(&worker).await.unwrap()), endpoint_in(&config));
    // A worker that reads the controllers' URL is still the same machine.
    assert_eq!(control.fetch(&worker).await.unwrap_err(), "409 muster: served once already");

    site.coordinator.kill().await;
    site.start().await;
    for _ in 0..3 {
        assert_eq!(control.fetch(&first).await.unwrap_err(), "409 muster: served once already");
    }
    assert_eq!(site.coordinator.events("enrollment-refused").await.len(), 2);
    assert_says(&site.run(&format!("describe {name}")).await.unwrap(), &format!("muster node retry {name}"));
    site.run(&format!("node retry {name}")).await.unwrap();
    site.node_saying(&name, "when it next asks").await;
    assert_eq!(control.fetch(&first).await.unwrap(), config);
    control.fetch(&first).await.unwrap_err();
}

#[tokio::test]
async fn no_more_machines_are_served_than_there_are_seats() {
    let (site, machines) = (Site::with(POOLS).await, [(); 6].map(|()| Machine::new()));
    let control = site.arguments("control").await;
    let answers = join_all(machines.iter().map(|machine| control.fetch(machine))).await;
    let (served, refused): (Vec<_>, Vec<_>) =
        machines.iter().zip(answers).partition(|(_, answer)| answer.is_ok());
    assert_eq!(served.len(), 2);
    assert!(refused.iter().all(|(_, answer)| *answer == Err("409 muster: the pool is full".to_owned())));
    assert_eq!(site.node_saying(&refused[0].0.name("control"), "is full").await["admitted"], false);
    for (changed, refusal) in [
        (POOLS.replace("count: 2", "count: 1"), "would have 2 machines, but `count` is 1"),
        (POOLS.replace("control:", "renamed:"), "while it has machines"),
    ] {
        assert_says(&site.coordinator.apply(&talos_spec(&changed)).await.unwrap_err(), refusal);
    }

    site.run(&format!("node remove {} --yes", served[0].0.name("control"))).await.unwrap();
    for (machine, _) in &refused[..2] {
        site.run(&format!("node approve {}", machine.name("control"))).await.unwrap();
    }
    control.fetch(refused[0].0).await.unwrap();
    assert_eq!(control.fetch(refused[1].0).await.unwrap_err(), "409 muster: the pool is full");
}

#[tokio::test]
async fn once_the_controllers_have_been_full_their_url_alone_gets_no_secrets() {
    let site = Site::with(&POOLS.replace("count: 2", "count: 1")).await;
    let [first, mut pod, second, listed, worker, successor] = [(); 6].map(|()| Machine::new());
    let (control, workers) = (site.arguments("control").await, site.arguments("workers").await);
    control.fetch(&first).await.unwrap();
    let grown = POOLS.replace("count: 2", &format!("count: 3, addresses: [{}]", listed.ip));
    site.coordinator.apply(&talos_spec(&grown)).await.unwrap();
    let (name, unapproved) = (second.name("control"), Err("409 muster: it needs approval".to_owned()));
    assert_eq!(control.fetch(&second).await, unapproved);
    let fix = site.node_saying(&name, "has been full").await["fix"].to_string();
    assert_says(&fix, &second.uuid);
    assert_says(&fix, &format!("muster node approve {name}"));
    for (line, refusal) in [
        (format!("node approve {name} --code 0000-0000-0000"), "shows no code"),
        (format!("node reject {name}"), "`muster token revoke`"),
        (format!("node retry {name}"), "has fetched no config"),
        (format!("node approve {}", first.name("control")), "needs no approval"),
    ] {
        assert_says(&site.run(&line).await.unwrap_err(), refusal);
    }

    // An approval does not follow a UUID to another address.
    site.run(&format!("node approve {name}")).await.unwrap();
    pod.uuid = second.uuid.clone();
    assert_eq!(control.fetch(&pod).await, unapproved);
    assert_eq!(control.fetch(&second).await, unapproved);
    site.run(&format!("node approve {name}")).await.unwrap();
    site.node_saying(&name, "when it next asks").await;
    assert_says(&control.fetch(&second).await.unwrap(), SECRET);
    control.fetch(&listed).await.unwrap();

    workers.fetch(&worker).await.unwrap();
    let replace = ["node", "replace", &worker.name("workers"), "--yes"];
    let advice = site.coordinator.command(&replace).output().await.unwrap().stderr;
    assert_says(&String::from_utf8_lossy(&advice), "muster user-data demo/workers --format talos");
    workers.fetch(&successor).await.unwrap();
}

#[tokio::test]
async fn a_listed_address_keeps_its_seat_for_the_machine_there() {
    let (listed, stranger) = (Machine::new(), Machine::new());
    let pool = format!("{{role: controller, count: 1, machineConfig: cp.yaml, addresses: [{}]}}", listed.ip);
    let site = Site::with(&format!("rewriteEndpoint: false\npools: {{control: {pool}}}")).await;
    let control = site.arguments("control").await;
    assert_eq!(control.fetch(&stranger).await.unwrap_err(), "409 muster: the pool is full");
    let fix = site.node_saying(&stranger.name("control"), "is full").await["fix"].to_string();
    assert_says(&fix, &format!("kept for {}; if that is this machine, write {}", listed.ip, stranger.ip));
    let removal = site.run(&format!("node remove {} --yes", listed.name("control"))).await;
    assert_says(&removal.unwrap_err(), "change `pools.control.addresses`");
    assert_eq!(
        control.fetch(&listed).await.unwrap(),
        fs::read_to_string(site.coordinator.path("cp.yaml")).unwrap()
    );
}

#[tokio::test]
async fn the_mac_tells_machines_apart_where_the_uuid_is_bogus() {
    let (site, mut machine) = (Site::with(&POOLS.replace("count: 2", "count: 7")).await, Machine::new());
    let (control, real) = (site.arguments("control").await, machine.uuid.clone());
    for (uuid, mac, expected) in [
        ("${uuid}", "${mac}", Err("400 muster: no usable uuid or mac")),
        ("00000000-0000-0000-0000-000000000000", "02:00:00:00:00:01", Ok(())),
        ("00000000-0000-0000-0000-000000000000", "02:00:00:00:00:02", Ok(())),
        ("03000200-0400-0500-0006-000700080009", "02:00:00:00:00:03", Ok(())),
        ("03000200-0400-0500-0006-000700080009", "02:00:00:00:00:04", Ok(())),
        ("", "02-00-00-00-00-01", Err("409 muster: served once already")),
        (&real, "02:00:00:00:00:05", Ok(())),
        (&real.to_uppercase(), "02:00:00:00:00:06", Err("409 muster: served once already")),
    ] {
        (machine.uuid, machine.mac) = (uuid.to_owned(), mac.to_owned());
        assert_eq!(control.fetch(&machine).await.map(drop), expected.map_err(str::to_owned), "{uuid} {mac}");
    }
}

#[tokio::test]
async fn a_url_ends_with_its_token_or_its_cluster() {
    let (site, machine) = (Site::with(POOLS).await, Machine::new());
    let (old, mut wrong) = (site.arguments("control").await, site.arguments("control").await);
    let end = wrong.url.find("&uuid").unwrap();
    wrong.url.replace_range(end - 8..end, "00000000");
    assert_eq!(wrong.fetch(&machine).await.unwrap_err(), "403 muster: unknown token");

    let id = site.coordinator.get("tokens").await[0]["id"].as_str().unwrap().to_owned();
    site.run(&format!("token revoke {id}")).await.unwrap();
    for _ in 0..2 {
        assert_eq!(old.fetch(&machine).await.unwrap_err(), "403 muster: this URL is revoked");
    }
    assert_eq!(site.coordinator.events("enrollment-refused").await.len(), 1);

    let new = site.arguments("control").await;
    new.fetch(&machine).await.unwrap();
    site.run("delete demo --yes").await.unwrap();
    site.coordinator.apply(&talos_spec(POOLS)).await.unwrap();
    assert_eq!(new.fetch(&machine).await.unwrap_err(), "403 muster: unknown token");
}

#[tokio::test]
async fn a_restored_coordinator_serves_nothing_until_it_is_accepted() {
    let (mut site, before, after) = (Site::with(POOLS).await, Machine::new(), Machine::new());
    let control = site.arguments("control").await;
    control.fetch(&before).await.unwrap();
    fs::write(site.coordinator.path("phrase"), "correct horse battery").unwrap();
    assert_says(
        &site.run("coordinator backup b.age --passphrase-file phrase").await.unwrap(),
        "the cluster demo",
    );
    site.coordinator.kill().await;
    fs::remove_dir_all(site.coordinator.path("data")).unwrap();
    site.coordinator.database = postgres().await;
    site.run("coordinator restore b.age --passphrase-file phrase").await.unwrap();
    site.start().await;

    assert_eq!(control.fetch(&after).await.unwrap_err(), "503 muster: held after a restore");
    let held = site.cluster().await;
    assert_says(held["reason"].as_str().unwrap(), "muster coordinator accept demo");
    assert!(held["bootstrap"].is_null());
    site.run("coordinator accept demo --yes").await.unwrap();
    assert_eq!(control.fetch(&before).await.unwrap_err(), "409 muster: served once already");
    assert_says(&control.fetch(&after).await.unwrap(), SECRET);
    assert_eq!(site.cluster().await["bootstrap"]["node"], before.name("control"));
}
