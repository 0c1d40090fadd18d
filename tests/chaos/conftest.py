from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from chaos import specs, tracer
from chaos.bootstrap import Bench
from chaos.machine import Machine
from e2e.conftest import cluster, distro
from harness.coordinator import find_binary
from harness.distros import K0S
from harness.lab import Lab
from harness.origin import Origin

__all__ = ["cluster", "distro"]

# A bootstrap spends most of its time in waits, so this many keep two cores busy.
BENCHES = 4


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=1, help="chooses the points of the kills")
    parser.addoption("--kills", type=int, default=200, help="of the agent, and of the coordinator")
    parser.addoption(
        "--replay", action="append", metavar="POINT", help="only the kill at this point"
    )


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for outcome in ("passed", "failed"):
        for report in terminalreporter.stats.get(outcome, []):
            for name, value in report.user_properties:
                terminalreporter.write_line(f"{name}: {value}")


@contextmanager
def booted_benches(count: int) -> Iterator[list[Bench]]:
    """In a new lab, for the distro that starts at once."""
    muster = find_binary()
    with Lab(K0S) as lab:
        tracer.build()
        origin = Origin(lab.sandbox, 8000)
        specs.write_all(origin)
        benches = [Bench(lab, muster, number, origin.url) for number in range(count)]
        with ThreadPoolExecutor() as threads:
            list(threads.map(Machine.boot, [it for bench in benches for it in bench.machines]))
        yield benches


@pytest.fixture
def benches() -> Iterator[list[Bench]]:
    with booted_benches(BENCHES) as benches:
        yield benches


@pytest.fixture
def bench() -> Iterator[Bench]:
    with booted_benches(1) as [bench]:
        yield bench
