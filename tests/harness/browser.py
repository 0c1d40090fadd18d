"""Debian's Chromium, headless, inside the lab's network."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, ViewportSize, expect, sync_playwright

from harness import coordinator, paths
from harness.commands import run
from harness.sandbox import Sandbox

SCREENSHOTS = paths.CACHE / "screenshots"
DESKTOP: ViewportSize = {"width": 1280, "height": 720}
PHONE: ViewportSize = {"width": 375, "height": 700}
PATIENCE_MILLIS = 60_000


def _trust(home: Path, ca: Path) -> None:
    store = home / ".pki/nssdb"
    store.mkdir(parents=True)
    run(["certutil", "-d", f"sql:{store}", "-N", "--empty-password"])
    run(["certutil", "-d", f"sql:{store}", "-A", "-n", "lab", "-t", "C,,", "-i", ca])


@contextmanager
def open_page(sandbox: Sandbox, ca: Path | None = None) -> Iterator[Page]:
    """Fails if a script throws, or if the content security policy has blocked anything.

    Certificates are checked only if there is a `ca` to trust.
    """
    chromium = shutil.which("chromium")
    assert chromium
    launcher = paths.RUN / "chromium"
    command = [chromium]
    if ca:
        _trust(paths.RUN / "browser", ca)
        command.insert(0, f"HOME={paths.RUN / 'browser'}")
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, sandbox.command(command)))} "$@"\n')
    launcher.chmod(0o755)
    expect.set_options(timeout=PATIENCE_MILLIS)
    said: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=launcher, args=["--no-proxy-server"])
        page = browser.new_page(
            base_url=f"https://{coordinator.ADDRESS}", ignore_https_errors=not ca, viewport=DESKTOP
        )
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.set_default_timeout(PATIENCE_MILLIS)
        page.on("pageerror", lambda error: said.append(error.message))
        page.on("console", lambda it: said.append(it.text) if it.type == "error" else None)
        try:
            yield page
        finally:
            print("The browser's console:", said)
            browser.close()
    # Chromium logs each refusal, and the scenarios cause some.
    assert [it for it in said if not it.startswith("Failed to load resource")] == []


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.wait_for_load_state()


def admin_token() -> str:
    return (coordinator.DATA / "admin.token").read_text().strip()


def look_at(page: Page, name: str) -> None:
    """Keeps screenshots for a person, and checks that the page fits a phone and a desktop."""
    for size, is_dark in ((PHONE, True), (DESKTOP, False)):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme="dark" if is_dark else "light")
        file = SCREENSHOTS / f"{name}-{size['width']}.png"
        page.screenshot(path=file, full_page=True, caret="initial")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], file
