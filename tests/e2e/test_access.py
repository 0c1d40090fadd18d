"""Chromium signs in through OIDC, and trusts the operator's own certificate."""

from pathlib import Path

import pytest
from playwright.sync_api import Error, Page, expect

from e2e.checks import k0s_only
from harness import oidc, paths
from harness.browser import admin_token, look_at, open_page, press, sign_in
from harness.cluster import Cluster, pools
from harness.commands import run
from harness.sandbox import GATEWAY

pytestmark = k0s_only

NAME = "muster.lab.test"


def sign_in_as(page: Page, email: str) -> None:
    page.get_by_role("link", name="Sign in with your organization").click()
    press(page, email)


def test_oidc_lets_in_an_admin_and_a_reader_and_no_guest(cluster: Cluster, page: Page) -> None:
    muster = cluster.muster
    cluster.apply(pools(controllers=1, workers=0))
    oidc.start(cluster.lab.sandbox)
    muster.stop()
    muster.serve(
        *(f"--url={muster.url}", f"--oidc-issuer={oidc.ISSUER}", f"--oidc-client-id={oidc.CLIENT}"),
        *("--oidc-admin=group:platform", "--oidc-read-only=reader@example.com"),
        variables=[f"MUSTER_OIDC_CLIENT_SECRET={oidc.SECRET}"],
    )

    page.goto("/")
    sign_in_as(page, "guest@example.com")
    expect(page.get_by_role("alert")).to_contain_text("Your account has no role here")
    look_at(page, "oidc-denied")

    sign_in_as(page, "admin@example.com")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.goto("/clusters/lab/add")
    page.get_by_label("Machines").fill("3")
    press(page, "Create token")
    expect(page.get_by_role("row").filter(has_text="0 of 3")).to_be_visible()
    assert muster.get("events")[-1]["actor"] == "admin@example.com"
    look_at(page, "oidc-admin")
    press(page, "Sign out")

    sign_in_as(page, "reader@example.com")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.goto("/clusters/lab")
    expect(page.get_by_text("expected, not yet seen")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    look_at(page, "oidc-reader")
    page.goto("/clusters/lab/add")
    expect(page.get_by_role("main")).to_contain_text("this page is for admins")


def issue(name: str, *options: str) -> tuple[Path, Path]:
    """Returns the certificate and its key."""
    certificate, key = paths.RUN / f"{name}.crt", paths.RUN / f"{name}.key"
    new = ["-newkey=rsa:2048", "-nodes", f"-keyout={key}", f"-out={certificate}"]
    run(["openssl", "req", "-x509", *new, f"-subj=/CN={name}", *options])
    return certificate, key


def test_a_browser_checks_the_operators_certificate_and_an_agent_its_pin(cluster: Cluster) -> None:
    """Both use the same name, and each knows only its own CA."""
    muster, sandbox = cluster.muster, cluster.lab.sandbox
    ca, ca_key = issue("company")
    extensions = [f"-addext=subjectAltName=DNS:{NAME}", "-addext=basicConstraints=CA:FALSE"]
    certificate, key = issue(NAME, f"-CA={ca}", f"-CAkey={ca_key}", *extensions)
    sandbox.add_host_name(NAME, GATEWAY)
    url = f"https://{NAME}:{muster.port}"
    muster.stop()
    muster.serve(f"--url={url}", f"--tls-cert={certificate}", f"--tls-key={key}")
    cluster.apply({"all": {"role": "single"}})

    with open_page(sandbox, ca) as page:
        answer = page.goto(f"{url}/clusters/lab")
        shown = answer.security_details() if answer else None
        assert shown
        assert shown["issuer"] == "company"
        sign_in(page, admin_token())
        node = cluster.machine("solo", "all")
        node.boot()
        expect(page.locator("#nodes .badge.good")).to_have_count(1, timeout=300_000)
        assert NAME in node.read("/var/lib/muster/config.json")
        # By its address the coordinator shows its own CA, so this proves that the checks are on.
        with pytest.raises(Error, match="ERR_CERT_AUTHORITY_INVALID"):
            page.goto(muster.url)
