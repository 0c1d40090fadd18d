import argparse
import json

from benchmarks import agent, change, gate, host, overhead, pages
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
    parser.add_argument("name", choices=[*BENCHMARKS, "pages"])
    parser.add_argument("--distro", choices=DISTROS, default="k0s")
    parser.add_argument("--nodes", type=int, default=pages.NODES, help="how many, for pages")
    args = parser.parse_args()
    if args.nodes < 10:
        parser.error("--nodes takes at least 10")
    distro, muster = DISTROS[args.distro], find_binary(release=True)
    if args.name == "pages":
        figures = pages.measure(distro, muster, args.nodes)
    else:
        figures = BENCHMARKS[args.name](distro, muster)
    print(json.dumps({"name": args.name, "distro": distro.name, "binary": distro.kind, **figures}))


if __name__ == "__main__":
    main()
