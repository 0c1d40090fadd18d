"""Says which distro binaries a run used, and shows the lab's logs when a scenario fails."""

import re
import shutil
from collections.abc import Generator

import pytest

from harness import diagnostics, paths
from harness.cluster import Cluster
from harness.distros import DISTROS


def distro_kinds() -> str:
    return ", ".join(f"{distro.name}: {distro.kind}" for distro in DISTROS.values())


def pytest_report_header() -> str:
    return distro_kinds()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    terminalreporter.write_line(distro_kinds())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    cluster = getattr(item, "funcargs", {}).get("cluster")
    if report.when == "call" and report.failed and isinstance(cluster, Cluster):
        folder = paths.CACHE / "failures" / re.sub(r"\W+", "-", item.name).strip("-")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for title, text in diagnostics.logs(cluster):
            (folder / f"{title}.log").write_text(text)
            report.sections.append((title, diagnostics.tail(text)))
        report.sections.append(("full logs", str(folder)))
    return report
