"""Seconds until every Node is Ready: by muster, by k0sctl over SSH, and started by hand."""

import os
import statistics
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.bootstrap.by_hand import ByHand
from benchmarks.bootstrap.judge import INTERVAL, Api, all_ready
from benchmarks.bootstrap.machines import Machines, Shape
from benchmarks.bootstrap.with_k0sctl import WithK0sctl, find_k0sctl
from benchmarks.bootstrap.with_muster import WithMuster
from benchmarks.options import at_least
from harness.cluster import READY_SECONDS
from harness.coordinator import Json
from harness.distros import K0S, Distro
from harness.lab import Lab
from harness.waiting import wait_for

SHAPES = {str(shape): shape for shape in (Shape(1, 0), Shape(1, 2), Shape(3, 2))}
RESTARTED = SHAPES["3+2"]
CONTENDERS = ("muster", "k0sctl", "floor")


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rounds", type=at_least(1), default=3)
    parser.add_argument(
        "--restarts", type=at_least(0), default=3, help=f"how many rounds also restart {RESTARTED}"
    )
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the nodes' journals")


def time_bootstrap(machines: Machines, work: Callable[[], None]) -> tuple[float, float]:
    """Until every Node is Ready, and until `work` has returned."""

    def timed() -> float:
        work()
        return time.monotonic()

    with closing(Api(machines)) as api, ThreadPoolExecutor() as pool:
        ready = all_ready(api, {node.name: 0 for node in machines.all})
        start, working = time.monotonic(), pool.submit(timed)

        def ready_unless_failed() -> bool:
            if working.done():
                working.result()
            return ready()

        wait_for("every Node to be Ready", ready_unless_failed, READY_SECONDS, INTERVAL)
        return time.monotonic() - start, working.result() - start


def time_restart(machines: Machines, work: Callable[[], None]) -> float:
    """Until `work` has returned, and every Node has been reported Ready by a new kubelet."""
    # A Node can be Ready before its k0s answers, and k0sctl then gives up.
    for node in machines.all:
        machines.wait_for_status(node)
    before, start = time.time(), time.monotonic()
    work()
    started = {node.name: machines.started_at(node) for node in machines.all}
    if skipped := [name for name, at in started.items() if at < int(before)]:
        raise RuntimeError(f"k0s was not restarted on {', '.join(skipped)}")
    with closing(Api(machines)) as api:
        wait_for("every Node to be back", all_ready(api, started), READY_SECONDS, INTERVAL)
    return time.monotonic() - start


def trial(
    machines: Machines, name: str, muster: Path, restarts: bool
) -> Iterator[tuple[bool, str, float]]:
    """Each figure as it comes: whether it is the restart's, its name, and its seconds."""
    contender: WithMuster | WithK0sctl | ByHand
    if name == "muster":
        contender = WithMuster(machines, muster)
    else:
        contender = WithK0sctl(machines) if name == "k0sctl" else ByHand(machines)
    # Or the contender would wait for the disk to take what setting up has written.
    os.sync()
    ready, returned = time_bootstrap(machines, contender.bootstrap)
    yield False, name, ready
    if isinstance(contender, ByHand):
        return
    yield False, f"{name}Returns", returned
    if restarts:
        yield True, name, time_restart(machines, contender.restart)


def summary(samples: dict[str, list[float]]) -> Json:
    medians = {name: round(statistics.median(seconds), 1) for name, seconds in samples.items()}
    shares = {
        f"shareOf{other.capitalize()}": round(medians["muster"] / medians[other], 2)
        for other in CONTENDERS[1:]
        if {"muster", other} <= medians.keys()
    }
    return {"medianSeconds": medians, **shares, "samples": samples}


def measure(
    distro: Distro,
    muster: Path,
    shapes: list[str],
    contenders: list[str],
    rounds: int,
    restarts: int,
    logs: Path | None,
) -> Json:
    if distro != K0S or not distro.real_binary:
        raise SystemExit(f"this needs the real k0s: set MUSTER_LAB_K0S to a {K0S.version}")
    if "k0sctl" in contenders:
        find_k0sctl()
    samples = defaultdict[str, dict[str, list[float]]](dict)
    # Round by round, so that a slow spell of the machine falls on every contender.
    for number, shape, name in (
        (n + 1, SHAPES[shape], name)
        for n in range(rounds)
        for shape in shapes
        for name in contenders
    ):
        with Lab(distro) as lab:
            machines = Machines(lab, shape)
            figures = trial(machines, name, muster, shape == RESTARTED and number <= restarts)
            try:
                for restarted, figure, seconds in figures:
                    work = f"restart {shape}" if restarted else str(shape)
                    samples[work].setdefault(figure, []).append(round(seconds, 1))
                    print(f"round {number}, {work}, {figure}: {seconds:.1f} s", file=sys.stderr)
            finally:
                if logs:
                    machines.keep_journals(logs / f"{shape}-{name}-{number}")
    return {"rounds": rounds, "works": {work: summary(found) for work, found in samples.items()}}
