//! Pre-flight and the binary's folder, in a running agent.

use super::*;

const UNIFIED: &str = "/sys/fs/cgroup/cgroup.controllers";

#[tokio::test]
async fn a_failed_check_holds_up_a_newcomer_until_a_script_cures_it_but_never_a_member() {
    let scene = Scene::new().await;
    let machine = &scene.machine;
    machine.write(UNIFIED, "cpuset cpu pids\n");
    let mut assignment = scene.assignment(Distro::K0s, Role::ControllerWorker);
    scene.order(1, &assignment, serve());
    let story = async {
        let report = scene.reason("without the memory cgroup").await;
        assert!(!report.standing.prepared && !machine.has("/usr/local/bin/k0s"));
        scene.console("cgroup_enable=memory").await;

        let cure = format!("echo cpuset cpu memory pids >'{}'", machine.root.at(UNIFIED).display());
        setup(&mut assignment).host.run = vec![muster_common::secret::Secret::new(cure)];
        scene.order(2, &assignment, serve());
        scene.started().await;
    };
    scene.with_agent(story).await;

    scene.cut_power("k0scontroller");
    machine.write(UNIFIED, "cpuset cpu pids\n");
    let story = async {
        scene.file("/k0scontroller.up").await;
        scene.report("prepared", |report| report.standing.prepared).await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn a_clock_far_from_the_coordinators_holds_up_the_install_unless_that_check_is_skipped() {
    let scene = Scene::new().await;
    scene.server.world.send_modify(|world| world.ahead = std::time::Duration::from_secs(5 * 3600));
    let mut assignment = scene.assignment(Distro::K3s, Role::Worker);
    scene.server.deliver(1, &assignment);
    let story = async {
        scene.reason("clock is wrong: it is about 5 hours behind the coordinator's").await;
        setup(&mut assignment).host.preflight.skip = vec!["clock".into()];
        scene.server.deliver(2, &assignment);
        scene.file("/usr/local/bin/k3s").await;
    };
    scene.with_agent(story).await;
}

#[tokio::test]
async fn the_binary_follows_its_folder_until_the_start_and_replaces_no_other() {
    let scene = Scene::new().await;
    let machine = &scene.machine;
    machine.write("/srv/taken/k3s", "theirs");
    let mut assignment = scene.assignment(Distro::K3s, Role::Single);
    let mut choose = |number, folder: &str, order: Option<Order>| {
        setup(&mut assignment).host.bin_dir = Some(folder.to_owned());
        scene.order(number, &assignment, order.unwrap_or(assignment.order.clone()));
    };
    let story = async {
        choose(1, "/srv/a", None);
        scene.file("/srv/a/ctr").await;
        choose(2, "/srv/taken", None);
        scene.reason("found a k3s that muster did not install").await;
        choose(
            3,
            "/srv/my 100%",
            Some(Order::Found { grant: GrantId(1), founders: vec![peer("one", "127.0.0.1")] }),
        );
        scene.started().await;
    };
    scene.with_agent(story).await;
    assert!(!machine.has("/srv/a/k3s") && !machine.has("/srv/a/ctr") && machine.has("/srv/my 100%/ctr"));
    assert_eq!(machine.root.text("/srv/taken/k3s"), "theirs");
    let unit = machine.root.text("/etc/systemd/system/k3s.service");
    assert!(unit.contains("\nExecStart=\"/srv/my 100%%/k3s\" server\n"), "{unit}");
}
