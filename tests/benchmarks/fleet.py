"""What a coordinator costs with thousands of simulated agents, as tests/fleet measures it."""

import json
import os
import subprocess
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.options import at_least
from harness import paths
from harness.coordinator import Json
from harness.distros import Distro

NODES = 10_000


def simulator(distro: Distro, muster: Path) -> list[str]:
    """The start of its command line: `MUSTER_BENCH_FLEET`, or else a fresh build."""
    if not (program := os.environ.get("MUSTER_BENCH_FLEET")):
        # Beside the coordinator, so that the two share every dependency's build.
        build = ["cargo", "build", "--release", "--package=muster", "--package=muster-fleet"]
        subprocess.run(build, cwd=paths.REPO, check=True)
        target = paths.REPO / os.environ.get("CARGO_TARGET_DIR", "target")
        program = str(target / "release" / "muster-fleet")
    return [program, f"--muster={muster}", f"--release={distro.version}"]


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--nodes", type=at_least(2), default=NODES)
    parser.add_argument("--clusters", type=at_least(1), help="how many share the nodes (default 1)")
    parser.add_argument("--phases", help="some of enroll,steady,fanout,restart,download")
    parser.add_argument(
        "--patience",
        type=at_least(1),
        help="seconds to wait for turns and held reports (default 45)",
    )
    parser.add_argument("--settle", type=at_least(1), help="seconds before `steady` (default 20)")
    parser.add_argument("--watch", type=at_least(1), help="seconds after a restart (default 55)")


def measure(distro: Distro, muster: Path, **options: int | str | None) -> Json:
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    done = subprocess.run([*simulator(distro, muster), *given], stdout=subprocess.PIPE)
    if not done.stdout:
        # It has said what is wrong with its options.
        raise SystemExit(done.returncode)
    return {"binary": "simulated", **json.loads(done.stdout)}
