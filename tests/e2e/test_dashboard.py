"""The dashboard in Chromium, against a real coordinator and real agents."""

import json
import re

import pytest
from playwright.sync_api import Page, expect

from e2e.checks import k0s_only
from harness import paths
from harness.browser import admin_token, look_at, press, sign_in
from harness.cluster import Cluster, offline_spec, pools
from harness.coordinator import Json
from harness.kubectl import Kubectl
from harness.node import boot
from harness.waiting import wait_for

pytestmark = [k0s_only, pytest.mark.ci]

MARKUP = "<img src=x id=planted><script>alert(1)</script>"


def follow(page: Page, name: str) -> None:
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def confirm(page: Page) -> None:
    page.get_by_role("dialog").get_by_role("button").last.click()


def test_a_cluster_comes_up_a_device_is_approved_and_a_failure_explained(
    cluster: Cluster, page: Page
) -> None:
    failing = f"echo '{MARKUP}'; echo 'mkdir: No space left on device' >&2; exit 1"
    edge: dict[str, Json] = {
        "shops": {"role": "worker", "enrollment": {"approval": "manual"}},
        "storage": {"role": "worker", "count": 2, "host": {"run": [failing]}},
    }
    cluster.apply(pools(controllers=1, workers=0) | edge)
    page.goto("/clusters/lab")
    sign_in(page, admin_token())
    expect(page.get_by_text("expected, not yet seen")).to_have_count(3)
    page.evaluate("window.notReloaded = true")

    device = cluster.machine("shop-12", "shops")
    boot(cluster.machine("control-1", "control"), device, cluster.machine("storage-1", "storage"))

    code = wait_for("a code", lambda: re.search(r"its code is ([0-9A-Z-]{14})", device.console()))
    approve = page.get_by_role("button", name="Approve")
    approve.focus()
    expect(page.locator("#pool-storage")).to_contain_text("failed")
    expect(approve).to_be_focused()
    assert page.evaluate("window.notReloaded")
    follow(page, "Fleet")
    expect(page.locator("#attention .name")).to_have_text(["shop-12", "storage-1"])
    look_at(page, "fleet")
    approve.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(code[1])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#attention .name")).to_have_text(["storage-1"])

    follow(page, "storage-1")
    failed = cluster.muster.node("storage-1")
    expect(page.locator("#reason .cause")).to_have_text(failed["reason"].replace("`", ""))
    expect(page.locator("#reason .fix")).to_contain_text(failed["fix"].replace("`", ""))
    expect(page.get_by_label("Last log lines")).to_contain_text(MARKUP)
    page.get_by_label("Whose logs").select_option("commands")
    expect(page.get_by_label("Log lines", exact=True)).to_contain_text(MARKUP)
    expect(page.locator("#planted")).to_have_count(0)
    expect(page.get_by_label("Memory")).to_be_visible()
    look_at(page, "node")

    follow(page, "lab")
    expect(page.locator("#nodes .badge.good")).to_have_count(2, timeout=300_000)
    for phase in ("enroll", "download", "waiting", "start", "ready"):
        expect(page.locator(f"#pool-shops rect.phase-{phase}").first).to_be_attached()
    look_at(page, "cluster")
    page.get_by_role("searchbox").fill(device.ip)
    expect(page.locator("#nodes .name")).to_have_text(["shop-12"])
    page.goto("/clusters/lab?state=failed")
    expect(page.locator("#nodes .name")).to_have_text(["storage-1"])
    with page.expect_download() as download:
        press(page, "Kubeconfig")
    kubectl = Kubectl(cluster.lab.sandbox, download.value.path().read_text())
    assert kubectl.readiness() == {"control-1": True, "shop-12": True}

    follow(page, "storage-1")
    press(page, "Remove")
    confirm(page)
    expect(page.get_by_text("expected, not yet seen")).to_have_count(2)
    follow(page, "Events")
    expect(page.get_by_role("row").filter(has_text="node approved")).to_contain_text("admin")
    look_at(page, "events")
    page.get_by_label("kind").select_option("Problems")
    expect(page.locator("#events")).not_to_contain_text("node approved")
    expect(page.locator("#events")).to_contain_text("node failed")

    cluster.muster.stop()
    expect(page.get_by_text("may be out of date")).to_be_visible()


def test_from_no_cluster_to_user_data_and_a_reader(cluster: Cluster, page: Page) -> None:
    answer = page.goto("/")
    assert answer
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("token is wrong")
    look_at(page, "login")
    sign_in(page, admin_token())
    look_at(page, "first")

    follow(page, "New cluster")
    spec = "# Grüße\n" + json.dumps(offline_spec(cluster.distro, pools(1, 2)), indent=2)
    apply = page.get_by_role("button", name="Apply")
    page.get_by_label("Spec").fill(spec.replace('"count": 2', '"cuont": 2'))
    press(page, "Review")
    expect(page.locator("#review")).to_contain_text("cuont")
    expect(apply).to_be_disabled()
    page.get_by_label("Spec").fill(spec)
    press(page, "Review")
    apply.click()

    page.wait_for_url("**/clusters/lab/add")
    form = page.locator("[data-form=user-data]")
    form.get_by_label("Pool").select_option("workers")
    for name in ("ignition", "one-liner"):
        form.get_by_label("Format").select_option(name)
        press(page, "Show")
        wanted = cluster.user_data("workers", f"--format={name}")
        expect(form.locator("pre")).to_have_text(wanted)
    press(page, "Copy")
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == wanted
    page.get_by_label("Machines").fill("3")
    press(page, "Create token")
    limited = page.get_by_role("row").filter(has_text="0 of 3")
    expect(form.locator("pre")).to_contain_text(limited.locator("code").inner_text())
    look_at(page, "add")
    limited.get_by_role("button", name="Revoke").click()
    confirm(page)
    expect(limited).to_contain_text("revoked")

    other = spec.replace('"name": "lab"', '"name": "prod"')
    (paths.RUN / "prod.yaml").write_text(other)
    cluster.muster.run("apply", "-f", paths.RUN / "prod.yaml")
    page.goto("/clusters/lab/spec")
    expect(page.get_by_label("Spec")).to_have_value(spec)
    page.get_by_label("Spec").fill(other.replace('"count": 2', '"count": 9'))
    press(page, "Review")
    expect(page.locator("#review")).to_contain_text("this is the spec of prod")
    expect(apply).to_be_disabled()
    changed = spec.replace('"count": 2', '"count": 5, "labels": {"tier": "web"}')
    page.get_by_label("Spec").fill(changed)
    press(page, "Review")
    expect(page.locator("#review")).to_contain_text("tier")
    look_at(page, "spec")
    apply.click()
    expect(page.get_by_text("5 empty seats")).to_be_visible()

    cluster.muster.run("rollout", "pause", "lab")
    press(page, "Resume")
    expect(page.locator("#rollout")).to_have_count(0)

    follow(page, "Access")
    page.get_by_label("Name").fill("wallboard")
    press(page, "Create token")
    token = page.locator("output pre").inner_text()
    expect(page.get_by_role("row").filter(has_text="wallboard")).to_contain_text("read-only")
    look_at(page, "access")
    press(page, "Sign out")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    sign_in(page, token)
    page.goto("/clusters/lab")
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    page.goto("/clusters/lab/add")
    expect(page.get_by_role("main")).to_contain_text("this page is for admins")
    page.goto("/clusters/lba")
    expect(page.get_by_role("main")).to_contain_text("lab")
