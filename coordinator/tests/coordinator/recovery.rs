use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use muster::server::archive::{self, Contents};
use muster::store::recovery::Tenant;
use muster_common::digest::Sha256;
use muster_common::ids::Term;
use muster_common::secret::Secret;
use muster_common::wire::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::agent::send;
use crate::support::*;

const PASSPHRASE: &str = "correct horse battery";
const RESTORE: &str = "coordinator restore backup.age --passphrase-file passphrase";
const ACCEPT_CURRENT: &str = "coordinator accept demo -f spec.yaml --yes";

fn with_motd(text: &str) -> String {
    spec(&format!(
        "{POOLS}host: {{files: [{{path: /etc/motd, content: '{text} {{{{ vars.rack }}}}', template: true}}]}}"
    ))
}

fn motd(assignment: &Assignment) -> String {
    let Pending::Ready(setup) = &assignment.setup else { panic!("{:?}", assignment.setup) };
    String::from_utf8(setup.host.files[0].content.0.clone()).unwrap()
}

async fn started() -> Coordinator {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.start_with_tiny_agent().await;
    coordinator
}

async fn with_cluster() -> Coordinator {
    let coordinator = started().await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    coordinator
}

pub async fn join(coordinator: &Coordinator, pool: &str, name: &str, host: u8) -> Agent {
    let mut agent = Agent::enrolled(coordinator, &format!("demo/{pool} --var rack=r{host}"), name).await;
    agent.prepare(host).await;
    agent.become_ready().await;
    agent.report.standing.joined = true;
    catch_up(&mut agent).await;
    agent
}

async fn catch_up(agent: &mut Agent) -> Assignment {
    let assignment = agent.current().await;
    agent.tell().await;
    assignment
}

/// A controller and a worker, whose file says `old`.
pub async fn running() -> (Coordinator, Agent, Agent) {
    let coordinator = started().await;
    coordinator.apply(&with_motd("old")).await.unwrap();
    let c1 = join(&coordinator, "control", "c1", 1).await;
    let w1 = join(&coordinator, "workers", "w1", 2).await;
    (coordinator, c1, w1)
}

pub async fn back_up(coordinator: &Coordinator) {
    fs::write(coordinator.path("passphrase"), format!("{PASSPHRASE}\r\n")).unwrap();
    coordinator.run("coordinator backup backup.age --passphrase-file passphrase").await.unwrap();
}

async fn lose(coordinator: &mut Coordinator) {
    coordinator.kill().await;
    fs::remove_dir_all(coordinator.path("data")).unwrap();
    coordinator.database = postgres().await;
}

pub async fn lose_and_restore(coordinator: &mut Coordinator) {
    lose(coordinator).await;
    coordinator.run(RESTORE).await.unwrap();
    coordinator.start_with_tiny_agent().await;
}

async fn reason(coordinator: &Coordinator) -> String {
    coordinator.get("clusters").await[0]["reason"].as_str().unwrap().to_owned()
}

/// An assignment that is due comes at once, so a short wait shows that none is.
async fn assert_withheld(agent: &Agent) {
    let asked = send(agent.request(Method::GET, route::ASSIGNMENT));
    assert!(tokio::time::timeout(Duration::from_millis(700), asked).await.is_err(), "it was answered");
}

async fn show(agent: &Agent, voucher_of: &Agent) -> Result<(), Refusal> {
    let voucher = voucher_of.identity.clone().unwrap().voucher.unwrap();
    let request = Return { voucher, report: agent.report.clone() };
    send(agent.request(Method::POST, RETURN_ROUTE).json(&request)).await.map(drop)
}

pub async fn come_back(agent: &Agent) {
    assert_eq!(show(agent, agent).await.unwrap_err().code, RefusalCode::NotAdmittedYet);
}

/// Writes the backup anew, with its manifest and its store changed.
fn rewrite(coordinator: &Coordinator, change: impl FnOnce(&mut Value, &mut Value)) {
    let (path, passphrase) = (coordinator.path("backup.age"), Secret::new(PASSPHRASE));
    let mut contents = Contents::read(&path, &passphrase).unwrap();
    let (mut manifest, mut store) = (json!(contents.manifest), json!(contents.store));
    change(&mut manifest, &mut store);
    contents.manifest = serde_json::from_value(manifest).unwrap();
    contents.store = serde_json::from_value(store).unwrap();
    let mut output = archive::encrypt(fs::File::create(&path).unwrap(), &passphrase).unwrap();
    contents.pack(&coordinator.path("data"), &mut output).unwrap();
    output.finish().unwrap();
}

#[tokio::test]
async fn where_nothing_differs_the_cluster_carries_on_by_itself() {
    let (mut coordinator, mut c1, mut w1) = running().await;
    let user_data = coordinator.run("user-data demo/workers").await.unwrap();
    let (admin, before) = (coordinator.data("admin.token"), w1.current().await);
    back_up(&coordinator).await;
    // The cluster's revision moves, which is no difference.
    c1.report.standing.serving = false;
    c1.tell().await;
    c1.report.standing.serving = true;
    c1.tell().await;
    catch_up(&mut c1).await;

    for _ in 0..2 {
        let earlier = w1.report.generation;
        lose_and_restore(&mut coordinator).await;
        w1.tell().await;
        assert_withheld(&w1).await;
        assert_says(&reason(&coordinator).await, "waits up to a minute");
        assert_eq!(coordinator.node("c1").await["state"], "pending");
        c1.tell().await;
        assert_eq!(catch_up(&mut w1).await.credentials, before.credentials);
        assert!(matches!(catch_up(&mut c1).await.order, Order::Serve { .. }));
        assert!(w1.report.generation.epoch > earlier.epoch);
    }
    assert_eq!(reason(&coordinator).await, "workers: 1 not enrolled");
    assert_eq!(coordinator.data("admin.token"), admin);
    assert_eq!(coordinator.run("user-data demo/workers").await.unwrap(), user_data);
    assert_says(&coordinator.run(ACCEPT_CURRENT).await.unwrap_err(), "only its tokens wait");
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert_says(&coordinator.run(ACCEPT_CURRENT).await.unwrap_err(), "nothing to accept");
}

#[tokio::test]
async fn a_token_from_before_the_restore_admits_nobody_until_it_is_confirmed() {
    let (mut coordinator, c1, mut w1) = running().await;
    let (leaked, good) =
        (coordinator.token("demo/workers").await, coordinator.token("demo/workers --var rack=a").await);
    let id = |token: &str| token.parse::<muster_common::token::EnrollmentToken>().unwrap().id;
    back_up(&coordinator).await;
    lose(&mut coordinator).await;
    let restored = coordinator.command(&RESTORE.split(' ').collect::<Vec<_>>()).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&restored.stderr), &format!("{} (demo/workers)", id(&leaked)));
    coordinator.start_with_tiny_agent().await;
    c1.tell().await;
    w1.tell().await;
    w1.current().await;

    let mut w2 = Agent::new(&coordinator, "w2");
    assert_says(&w2.enroll(&good).await.unwrap_err().message, "until `muster coordinator accept demo`");
    assert_says(&coordinator.run("coordinator accept demo").await.unwrap_err(), id(&leaked).as_str());
    assert_eq!(w2.enroll(&good).await.unwrap_err().code, RefusalCode::NotAdmittedYet);
    coordinator.run(&format!("token revoke {}", id(&leaked))).await.unwrap();
    assert_says(&coordinator.run("coordinator accept demo --yes").await.unwrap(), "are confirmed");
    assert_eq!(
        Agent::new(&coordinator, "w3").enroll(&leaked).await.unwrap_err().code,
        RefusalCode::TokenRefused
    );
    w2.enroll(&good).await.unwrap();
}

#[tokio::test]
async fn a_newer_spec_and_a_newer_node_are_kept() {
    let (mut coordinator, mut c1, mut w1) = running().await;
    let token = coordinator.token("demo/workers").await;
    back_up(&coordinator).await;
    coordinator.apply(&with_motd("new")).await.unwrap();
    let mut w2 = join(&coordinator, "workers", "w2", 3).await;
    catch_up(&mut c1).await;
    catch_up(&mut w1).await;

    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    w1.tell().await;
    assert_eq!(w2.next().await.unwrap_err().code, RefusalCode::UnknownNode);
    assert_eq!(show(&w2, &c1).await.unwrap_err().code, RefusalCode::UnknownNode);
    come_back(&w2).await;
    let held = reason(&coordinator).await;
    assert_says(&held, "a newer spec was applied (c1, w1, w2), and a node enrolled (w2)");
    assert_says(&held, "muster coordinator accept demo -f FILE");
    let newcomer = Agent::new(&coordinator, "w3").enroll(&token).await;
    assert_eq!(newcomer.unwrap_err().code, RefusalCode::NotAdmittedYet);

    assert_says(&coordinator.run("apply -f spec.yaml").await.unwrap_err(), "older than the cluster");
    assert_says(&coordinator.run("node remove w1 --yes").await.unwrap_err(), "older than the cluster");

    let asked = coordinator.run("coordinator accept demo").await.unwrap_err();
    assert_says(&asked, "THE NEWER SPEC IS UNDONE");
    assert_says(&asked, "w2 carries on in pool workers");
    fs::write(coordinator.path("other.yaml"), with_motd("new").replace("demo", "other")).unwrap();
    let other = coordinator.run("coordinator accept demo -f other.yaml --yes").await;
    assert_says(&other.unwrap_err(), "the spec is for other");
    coordinator.kill().await;
    coordinator.start_with_tiny_agent().await;
    assert_withheld(&w1).await;

    let (first, accepted) = tokio::join!(w1.current(), coordinator.run(ACCEPT_CURRENT));
    accepted.unwrap();
    assert_eq!(motd(&first), "new r2");
    assert_eq!(coordinator.node("w1").await["upToDate"], false);
    show(&w2, &w2).await.unwrap();
    w2.tell().await;
    assert_eq!(motd(&catch_up(&mut w2).await), "new r3");
    assert_eq!(coordinator.node("w2").await["id"], json!(w2.identity.as_ref().unwrap().id));
    w1.tell().await;
    catch_up(&mut c1).await;
    assert_eq!(reason(&coordinator).await, "");
    coordinator.apply(&with_motd("newest")).await.unwrap();
    assert_eq!(motd(&w2.next().await.unwrap()), "newest r3");
}

#[tokio::test]
async fn a_silent_node_needs_an_operator_and_so_does_an_offline_one_that_returns() {
    let (mut coordinator, mut c1, mut w1) = running().await;
    back_up(&coordinator).await;
    lose_and_restore(&mut coordinator).await;
    let silence_is_noted = async {
        while reason(&coordinator).await.contains("waits up to a minute") {
            c1.tell().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    // A node counts as offline only after most of the usual patience.
    tokio::time::timeout(PATIENCE * 3, silence_is_noted).await.unwrap();
    assert_says(&reason(&coordinator).await, "a node is silent, and needs --gone if it was removed (w1)");
    assert_withheld(&c1).await;
    assert_says(&coordinator.run("coordinator accept demo").await.unwrap_err(), "if they return: w1");
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert_eq!(motd(&catch_up(&mut c1).await), "old r1");

    // This backup has it as offline.
    back_up(&coordinator).await;
    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    assert_eq!(motd(&catch_up(&mut c1).await), "old r1");
    w1.tell().await;
    assert_says(&reason(&coordinator).await, "was offline is back, and needs --gone if it was removed (w1)");
    assert_withheld(&w1).await;
    coordinator.run("coordinator accept demo --gone w1 --yes").await.unwrap();
    assert_eq!(w1.next().await.unwrap_err().code, RefusalCode::NodeRemoved);
}

#[tokio::test]
async fn a_node_that_was_accepted_while_silent_is_compared_when_it_returns() {
    let (mut coordinator, c1, mut w1) = running().await;
    back_up(&coordinator).await;
    coordinator.apply(&with_motd("new")).await.unwrap();
    catch_up(&mut w1).await;
    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert_withheld(&w1).await;

    w1.tell().await;
    assert_says(&reason(&coordinator).await, "a newer spec was applied (w1)");
    assert_withheld(&w1).await;
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert_eq!(motd(&w1.current().await), "old r2");
}

#[tokio::test]
async fn a_cluster_that_was_founded_since_is_never_founded_again() {
    let mut coordinator = started().await;
    let two = with_motd("old").replace("count: 1", "count: 2");
    coordinator.apply(&two).await.unwrap();
    let token = coordinator.token("demo/control --var rack=r1").await;
    back_up(&coordinator).await;
    let mut c1 = join(&coordinator, "control", "c1", 1).await;
    let w1 = join(&coordinator, "workers", "w1", 2).await;

    lose_and_restore(&mut coordinator).await;
    assert_says(&reason(&coordinator).await, "may have been founded since");
    let mut c2 = Agent::new(&coordinator, "c2");
    assert_eq!(c2.enroll(&token).await.unwrap_err().code, RefusalCode::NotAdmittedYet);
    come_back(&w1).await;
    coordinator.run(ACCEPT_CURRENT).await.unwrap();
    c2.enroll(&token).await.unwrap();
    c2.prepare(3).await;
    assert!(matches!(c2.current().await.order, Order::Wait { .. }));

    come_back(&c1).await;
    coordinator.run(ACCEPT_CURRENT).await.unwrap();
    c1.tell().await;
    assert!(matches!(c1.current().await.order, Order::Serve { .. }));
    assert!(matches!(c2.current().await.order, Order::Join { servers } if servers[0].name.as_str() == "c1"));
    assert_eq!(coordinator.events("founding-granted").await, [""; 0]);
}

#[tokio::test]
async fn a_cluster_that_was_never_founded_may_be_once_an_operator_says_so() {
    let mut coordinator = with_cluster().await;
    let mut c1 = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    back_up(&coordinator).await;
    lose_and_restore(&mut coordinator).await;
    c1.prepare(1).await;
    assert_withheld(&c1).await;
    assert_says(&coordinator.run("coordinator accept demo").await.unwrap_err(), "MAY NOW BE FOUNDED");
    coordinator.run("coordinator accept demo --yes").await.unwrap();
    assert!(matches!(c1.current().await.order, Order::Found { .. }));
}

#[tokio::test]
async fn a_removal_is_not_repeated_on_the_node_that_has_the_name_now() {
    let (mut coordinator, mut c1, w1) = running().await;
    Agent::enrolled(&coordinator, "demo/workers", "w2").await;
    coordinator.run("node remove w2 --yes").await.unwrap();
    c1.until(|assignment| !assignment.tasks.is_empty()).await;
    back_up(&coordinator).await;
    assert!(matches!(c1.finish_tasks().await[..], [Work::Forget { .. }]));
    join(&coordinator, "workers", "w2", 3).await;

    lose_and_restore(&mut coordinator).await;
    c1.report.tasks.clear();
    c1.tell().await;
    w1.tell().await;
    assert_eq!(c1.current().await.tasks, []);
    assert_says(&coordinator.events("store-outdated").await[0], "is not repeated");
}

#[tokio::test]
async fn a_drain_that_was_under_way_is_called_off() {
    let (mut coordinator, mut c1, w1) = running().await;
    let _removal =
        coordinator.command(&["node", "remove", "w1", "--yes"]).stderr(Stdio::null()).spawn().unwrap();
    let drains = |task: &Task| matches!(task.work, Work::Drain { .. });
    c1.until(|assignment| assignment.tasks.iter().any(drains)).await;
    back_up(&coordinator).await;

    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    w1.tell().await;
    assert!(matches!(c1.finish_tasks().await[..], [Work::Uncordon { .. }]));
    assert_eq!(c1.current().await.tasks, []);
    assert_eq!(coordinator.node("w1").await["state"], "ready");
}

#[tokio::test]
async fn nodes_that_were_replaced_or_removed_since_stay_out() {
    let (mut coordinator, mut c1, mut w1) = running().await;
    let roomy = with_motd("old").replace("count: 2", "count: 3");
    coordinator.apply(&roomy).await.unwrap();
    let mut replaced = Agent::enrolled(&coordinator, "demo/workers", "w2").await;
    let mut removed = Agent::enrolled(&coordinator, "demo/workers", "w3").await;
    back_up(&coordinator).await;
    for name in ["w2", "w3"] {
        coordinator.run(&format!("node remove {name} --yes")).await.unwrap();
        c1.finish_tasks().await;
    }
    let w2 = join(&coordinator, "workers", "w2", 3).await;
    coordinator.apply(&with_motd("new")).await.unwrap();
    catch_up(&mut w1).await;

    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    w1.tell().await;
    come_back(&w2).await;
    assert_says(&coordinator.run(ACCEPT_CURRENT).await.unwrap_err(), "with --gone");
    let ambiguous = coordinator.run(&format!("{ACCEPT_CURRENT} --gone w2")).await;
    assert_says(&ambiguous.unwrap_err(), "several nodes are named w2");
    coordinator.run(&format!("{ACCEPT_CURRENT} --gone w3")).await.unwrap();
    for agent in [&mut replaced, &mut removed] {
        assert_eq!(agent.next().await.unwrap_err().code, RefusalCode::NodeRemoved);
    }
    assert_eq!(coordinator.node("w2").await["id"], json!(w2.identity.unwrap().id));
    assert!(c1.current().await.tasks.iter().all(|task| !matches!(task.work, Work::Forget { .. })));
}

#[tokio::test]
async fn a_later_term_or_release_is_not_undone() {
    let (mut coordinator, c1, mut w1) = running().await;
    back_up(&coordinator).await;
    lose_and_restore(&mut coordinator).await;
    let (edition, version) = (Edition(Sha256::of("later")), "v1.35.1+k0s.0".parse().unwrap());
    w1.report.standing.running = Some(Running { edition, version });
    w1.report.standing.term = Some(Term(1));
    c1.tell().await;
    w1.tell().await;
    assert_says(&reason(&coordinator).await, "a node was disabled, or its cluster restored (w1)");
    assert_says(&coordinator.run(ACCEPT_CURRENT).await.unwrap_err(), "cannot go back to v1.34.3+k0s.0");
    assert_withheld(&w1).await;

    fs::write(coordinator.path("spec.yaml"), with_motd("old").replace(K0S, "v1.35.1+k0s.0")).unwrap();
    coordinator.run(ACCEPT_CURRENT).await.unwrap();
    let assignment = w1.current().await;
    assert_eq!((assignment.version.minor(), assignment.upkeep.term), (35, Term(1)));
}

#[tokio::test]
async fn a_database_that_was_copied_back_leads_to_the_same_accept() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.database = None;
    coordinator.start_with_tiny_agent().await;
    coordinator.apply(&with_motd("old")).await.unwrap();
    let mut c1 = join(&coordinator, "control", "c1", 1).await;
    coordinator.kill().await;
    let files = ["data/muster.db", "data/muster.db-wal"].map(|name| coordinator.path(name));
    let copy = files.map(|path| (fs::read(&path).unwrap(), path));
    coordinator.start_with_tiny_agent().await;
    coordinator.apply(&with_motd("new")).await.unwrap();
    catch_up(&mut c1).await;
    coordinator.kill().await;
    copy.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    coordinator.start_with_tiny_agent().await;

    c1.tell().await;
    assert_says(&reason(&coordinator).await, "a newer spec was applied (c1)");
    assert_withheld(&c1).await;
    let held = c1.report.generation;
    coordinator.run(ACCEPT_CURRENT).await.unwrap();
    assert_eq!(motd(&c1.current().await), "new r1");
    assert!(c1.report.generation > held);
}

#[tokio::test]
async fn a_coordinator_that_nodes_have_left_for_a_later_one_takes_them_back_only_after_a_restart() {
    let (mut coordinator, mut c1, _) = running().await;
    c1.report.generation.epoch = 7;
    c1.tell().await;
    assert_says(&coordinator.run(ACCEPT_CURRENT).await.unwrap_err(), "restart every coordinator");
    coordinator.kill().await;
    coordinator.start_with_tiny_agent().await;
    coordinator.run(ACCEPT_CURRENT).await.unwrap();
    c1.current().await;
    assert!(c1.report.generation.epoch > 7);
}

#[tokio::test]
async fn a_cluster_that_was_created_since_is_pointed_out_and_left_alone() {
    let mut coordinator = started().await;
    back_up(&coordinator).await;
    coordinator.apply(&spec(POOLS)).await.unwrap();
    let c1 = Agent::enrolled(&coordinator, "demo/control", "c1").await;
    lose_and_restore(&mut coordinator).await;
    for _ in 0..2 {
        assert_eq!(show(&c1, &c1).await.unwrap_err().code, RefusalCode::UnknownNode);
    }
    let events = coordinator.events("store-outdated").await;
    assert!(matches!(&events[..], [event] if event.contains("a cluster demo")), "{events:?}");
}

/// With PostgreSQL at hand, this goes from SQLite to it and back.
#[tokio::test]
async fn a_backup_is_private_holds_uploads_and_moves_between_databases() {
    let mut coordinator = Coordinator::stopped().await;
    coordinator.database = None;
    coordinator.start_with_tiny_agent().await;
    fs::write(coordinator.path("images.tar"), "layers").unwrap();
    coordinator.apply(&spec(&format!("{POOLS}images: [{{source: images.tar}}]"))).await.unwrap();
    coordinator.token("demo/control").await;
    let agent = fs::read_dir(coordinator.path("data/agents")).unwrap().next().unwrap().unwrap().path();
    let key = coordinator.data("master.key");
    for database in [postgres().await, None] {
        back_up(&coordinator).await;
        let mut bytes = Vec::new();
        let mut file = fs::File::open(coordinator.path("backup.age")).unwrap();
        file.read_to_end(&mut bytes).unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!String::from_utf8_lossy(&bytes).contains(key.trim()));
        lose(&mut coordinator).await;
        coordinator.database = database;
        assert_says(&coordinator.run(RESTORE).await.unwrap(), "with the cluster demo");
        assert!(agent.is_file());
        assert_eq!(coordinator.data(&format!("artifacts/{}", Sha256::of("layers"))), "layers");
        assert_eq!(coordinator.data("master.key"), key);
        coordinator.start_with_tiny_agent().await;
        assert_eq!(coordinator.get("tokens").await.len(), 1);
    }
    assert_eq!(coordinator.events("coordinator-restored").await.len(), 2);
}

#[tokio::test]
async fn a_backup_needs_a_fair_passphrase_and_overwrites_no_other_file() {
    let coordinator = with_cluster().await;
    assert_says(&coordinator.run("coordinator backup b").await.unwrap_err(), "a passphrase is needed");
    for (file, passphrase, complaint) in [
        ("b", "short", "at least 12"),
        ("spec.yaml", PASSPHRASE, "is no backup"),
        ("no/b", PASSPHRASE, "cannot write"),
    ] {
        let mut command = coordinator.command(&["coordinator", "backup", file]);
        let output = command.env("MUSTER_PASSPHRASE", passphrase).output().await.unwrap();
        assert_says(&coordinator::outcome(output).unwrap_err(), complaint);
    }
    assert!(!coordinator.path("b").exists());
}

#[tokio::test]
async fn restore_checks_everything_before_it_writes() {
    let mut coordinator = with_cluster().await;
    back_up(&coordinator).await;
    coordinator.kill().await;
    let (path, fresh) = (coordinator.path("backup.age"), format!("{RESTORE} --data-dir fresh"));
    let whole = fs::read(&path).unwrap();
    assert_says(&coordinator.run(RESTORE).await.unwrap_err(), "data is not empty");
    let in_use = coordinator.database.take().unwrap_or("sqlite:data/muster.db".to_owned());
    let refused = coordinator.run(&format!("{fresh} --database {in_use}")).await;
    assert_says(&refused.unwrap_err(), "the database is not empty");

    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, complaint) in
        [(&whole[..whole.len() - 1], "cut short"), (&flipped[..], "damaged"), (b"", "no backup")]
    {
        fs::write(&path, bytes).unwrap();
        assert_says(&coordinator.run(&fresh).await.unwrap_err(), complaint);
    }
    type Change = fn(&mut Value, &mut Value);
    let changes: [(Change, _); 4] = [
        (|manifest, _| manifest["release"] = json!("99.0.0"), "from a later muster (99.0.0"),
        (|manifest, _| manifest["format"] = json!(99), "format 99"),
        (|_, store| store["schema"] = json!(99), "version 99, from a later muster"),
        (|manifest, _| manifest["takenAt"] = json!("2999-01-01T00:00:00Z"), "set the clock"),
    ];
    for (change, complaint) in changes {
        fs::write(&path, &whole).unwrap();
        rewrite(&coordinator, change);
        assert_says(&coordinator.run(&fresh).await.unwrap_err(), complaint);
    }
    fs::write(coordinator.path("passphrase"), "another passphrase").unwrap();
    assert_says(&coordinator.run(&fresh).await.unwrap_err(), "the passphrase does not open");
    assert!(!coordinator.path("fresh").exists());
}

#[tokio::test]
async fn a_backup_of_the_first_schema_is_migrated() {
    let (mut coordinator, c1, mut w1) = running().await;
    back_up(&coordinator).await;
    rewrite(&coordinator, |_, store| {
        let first = include_str!("../../migrations/0001_initial.sql");
        store["schema"] = json!(1);
        store["tables"].as_array_mut().unwrap().retain_mut(|table| {
            let Some((_, rest)) = first.split_once(&format!("TABLE {} (", table["name"].as_str().unwrap()))
            else {
                return false;
            };
            let (declared, columns) =
                (rest.split(';').next().unwrap(), table["columns"].as_array_mut().unwrap());
            columns.retain(|column| declared.contains(column.as_str().unwrap()));
            let width = columns.len();
            let rows = table["rows"].as_array_mut().unwrap();
            rows.iter_mut().for_each(|row| row.as_array_mut().unwrap().truncate(width));
            true
        });
    });
    lose_and_restore(&mut coordinator).await;
    c1.tell().await;
    w1.tell().await;
    assert_eq!(motd(&w1.current().await), "old r2");
}

#[tokio::test]
async fn an_interrupted_restore_serves_nothing_and_is_finished_by_the_same_command() {
    let mut coordinator = with_cluster().await;
    back_up(&coordinator).await;
    lose(&mut coordinator).await;
    // It fails at its last step, since the database's folder is not there.
    coordinator.database = Some("sqlite:later/muster.db".to_owned());
    assert_says(&coordinator.run(RESTORE).await.unwrap_err(), "cannot open later/muster.db");
    assert_says(&coordinator.run("serve").await.unwrap_err(), "was interrupted");
    let mut underway: Value = serde_json::from_str(&coordinator.data("restoring")).unwrap();
    fs::create_dir(coordinator.path("later")).unwrap();
    coordinator.run(RESTORE).await.unwrap();

    // As if it had been cut off just after it filled the database.
    let database =
        coordinator.database.as_ref().unwrap().replace("later", coordinator.path("later").to_str().unwrap());
    let tenant = Tenant::of(&database.parse().unwrap()).await.unwrap();
    let Tenant::Coordinator { epoch } = tenant else { panic!("{tenant:?}") };
    underway["epoch"] = json!(epoch);
    fs::write(coordinator.path("data/restoring"), underway.to_string()).unwrap();
    coordinator.run(RESTORE).await.unwrap();
    coordinator.start_with_tiny_agent().await;
    assert_eq!(coordinator.events("coordinator-restored").await.len(), 1);
}
