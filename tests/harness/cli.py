"""`tests/lab`: a cluster to look at."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import NoReturn

from harness import coordinator, keeper, kubectl, node, paths
from harness.cluster import Cluster, pools
from harness.commands import Arg, CommandError
from harness.distros import DISTROS
from harness.lab import Lab
from harness.sandbox import Sandbox

NEXT_STEPS = """
  tests/lab kubectl get nodes
  tests/lab muster get nodes
  tests/lab shell control-1
  tests/lab down"""


def up(args: argparse.Namespace) -> None:
    if Sandbox.find():
        sys.exit("A lab is running already. `tests/lab down` removes it.")
    distro, muster = DISTROS[args.distro], coordinator.find_binary()
    print(f"Booting a {distro.name} cluster ({distro.kind}).", file=sys.stderr)
    cluster = Cluster(Lab(distro, detached=True), muster)
    cluster.apply(pools(args.controllers, args.workers))
    node.boot(
        *cluster.machines("control", args.controllers), *cluster.machines("workers", args.workers)
    )
    wait = cluster.lab.sandbox.command([*coordinator.CLI, "wait", cluster.name])
    if subprocess.run(wait).returncode != 0:
        sys.exit(f"The cluster is not ready. The lab is still up:{NEXT_STEPS}")
    cluster.kubectl()
    print(f"The cluster is ready:{NEXT_STEPS}")


def down(_: argparse.Namespace) -> None:
    if sandbox := Sandbox.find():
        sandbox.destroy()
    else:
        with keeper.take_lock():
            keeper.sweep()


def running() -> Sandbox:
    return Sandbox.find() or sys.exit("No lab is running. `tests/lab up` starts one.")


def become(argv: Sequence[Arg]) -> NoReturn:
    os.execvp(argv[0], tuple(argv))


def shell(args: argparse.Namespace) -> None:
    running()
    names = sorted(file.parent.name for file in paths.RUN.glob("nodes/*/init.pid"))
    if args.node not in names:
        sys.exit(f"No node {args.node} is on. There are: {', '.join(names)}")
    terminal = f"TERM={os.environ.get('TERM', 'dumb')}"
    become([*node.enter(args.node), terminal, *(args.command or ["bash", "--login"])])


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="tests/lab", description="A cluster of container nodes.")
    commands = top.add_subparsers(required=True)

    command = commands.add_parser("up", help="boot a coordinator and a cluster")
    command.add_argument("--distro", choices=DISTROS, default="k0s")
    command.add_argument("--controllers", type=int, default=1)
    command.add_argument("--workers", type=int, default=2)
    command.set_defaults(run=up)

    commands.add_parser("down", help="remove the lab").set_defaults(run=down)
    commands.add_parser("kubectl", help="run kubectl against the cluster")
    commands.add_parser("muster", help="run the CLI against the coordinator")

    command = commands.add_parser("shell", help="open a shell, or run a command, on a node")
    command.add_argument("node")
    command.add_argument("command", nargs=argparse.REMAINDER)
    command.set_defaults(run=shell)
    return top


def main() -> None:
    match sys.argv[1:]:
        case ["kubectl", *rest]:
            become(running().command([*kubectl.CLI, *rest]))
        case ["muster", *rest]:
            become(running().command([*coordinator.CLI, *rest]))
    args = parser().parse_args()
    try:
        args.run(args)
    except (CommandError, RuntimeError, OSError) as error:
        sys.exit(f"tests/lab: {error}\n`tests/lab down` removes what is left.")


if __name__ == "__main__":
    main()
