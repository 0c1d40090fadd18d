"""A benchmark is a module with `measure`, and with `add_options` if it takes any of its own.

`measure` is given the distro, the `muster` binary, and each of those options by name.
"""

import argparse
import json
from types import ModuleType

from benchmarks import agent, bootstrap, change, fleet, gate, host, overhead, pages
from harness.coordinator import find_binary
from harness.distros import DISTROS

BENCHMARKS: dict[str, ModuleType] = {
    "agent": agent,
    "bootstrap": bootstrap,
    "change": change,
    "fleet": fleet,
    "gate": gate,
    "host": host,
    "overhead": overhead,
    "pages": pages,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench")
    commands = parser.add_subparsers(dest="name", required=True)
    for name, module in BENCHMARKS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("--distro", choices=DISTROS, default="k0s")
        if hasattr(module, "add_options"):
            module.add_options(command)
    options = vars(parser.parse_args())
    name, distro = options.pop("name"), DISTROS[options.pop("distro")]
    figures = BENCHMARKS[name].measure(distro, find_binary(release=True), **options)
    print(json.dumps({"name": name, "distro": distro.name, "binary": distro.kind, **figures}))
    if figures.get("wrong"):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
