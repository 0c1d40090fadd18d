use muster_common::secret::Secret;
use muster_common::wire::RefusalCode;

use super::*;

#[tokio::test]
async fn a_hung_script_gives_way_to_a_correction_a_stand_down_and_removal() {
    let scene = Scene::new().await;
    let mut assignment = scene.assignment(Distro::K0s, Role::Controller);
    let starts = scene.machine.root.at("/starts");
    let hang =
        |text: &str| vec![Secret::new(format!("echo $$ >>{}; exec sleep 600 # {text}", starts.display()))];
    let start = async |number: usize| {
        eventually("the script", || scene.machine.root.text("/starts").lines().nth(number).map(str::to_owned))
            .await
    };
    let end = async |id: String| {
        let is_gone = || std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
        eventually("its end", || is_gone().then_some(())).await
    };
    setup(&mut assignment).host.run = hang("first");
    scene.order(1, &assignment, found(1));
    let story = async {
        let first = start(0).await;
        setup(&mut assignment).host.run = hang("second");
        scene.order(2, &assignment, found(1));
        end(first).await;
        start(1).await;
        scene.order(3, &assignment, Order::StandDown { grant: GrantId(1) });
        scene.report("standing down", |report| report.standing.stood_down.is_some()).await;
        let third = start(2).await;
        scene.server.world.send_modify(|world| world.refusal = Some(RefusalCode::NodeRemoved));
        scene.console("this node was removed").await;
        end(third).await;
    };
    scene.with_agent(story).await;
}
