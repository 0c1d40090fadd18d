import argparse
import json

from benchmarks import agent, change, gate, host, overhead
from harness.coordinator import find_binary
from harness.distros import DISTROS

BENCHMARKS = {
    "agent": agent.measure,
    "change": change.measure,
    "gate": gate.measure,
    "host": host.measure,
    "overhead": overhead.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench")
    parser.add_argument("name", choices=BENCHMARKS)
    parser.add_argument("--distro", choices=DISTROS, default="k0s")
    args = parser.parse_args()
    distro = DISTROS[args.distro]
    figures = BENCHMARKS[args.name](distro, find_binary(release=True))
    print(json.dumps({"name": args.name, "distro": distro.name, "binary": distro.kind, **figures}))


main()
