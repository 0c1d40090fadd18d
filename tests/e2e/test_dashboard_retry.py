"""The dashboard's Retry button, on a controller that has failed to join."""

from playwright.sync_api import Page, expect

from e2e.checks import assert_works, k0s_only
from harness.browser import admin_token, look_at, press, sign_in
from harness.cluster import Cluster, pools
from harness.waiting import wait_for


@k0s_only
def test_retry_lets_a_stalled_controller_join(cluster: Cluster, page: Page) -> None:
    spec = pools(controllers=2, workers=0)
    cluster.apply(spec, rollout={"readyTimeout": "75s"}, founding="alone")
    first, stuck = nodes = cluster.machines("control", 2)
    drop_in = stuck.disk.stall_service(cluster.distro.units[0])
    first.boot()
    wait_for("the founder", lambda: cluster.muster.events("founding-granted"), timeout=240)
    stuck.boot()
    wait_for("the joiner", lambda: cluster.muster.node(stuck.name))
    page.goto(f"/clusters/lab/nodes/{stuck.name}")
    sign_in(page, admin_token())
    retry, state = page.get_by_role("button", name="Retry"), page.locator("h1 .badge")
    expect(retry).to_have_count(0)

    expect(retry).to_be_visible(timeout=300_000)
    expect(page.locator("#reason .cause")).to_contain_text("did not finish joining in time")
    look_at(page, "retry")
    wait_for("its distro to be stopped", lambda: cluster.main_pid(stuck) == 0)
    stuck.run("rm", drop_in)
    press(page, "Retry")

    expect(page.get_by_text(f"{stuck.name} may try again.")).to_be_visible()
    expect(state).to_have_text("ready", timeout=300_000)
    expect(retry).to_have_count(0)
    look_at(page, "retried")
    assert_works(cluster, nodes, nodes)
