"""The subcommands."""

import os
import sys
from pathlib import Path

from standin import release
from standin.flags import parse
from standin.k3s import agent, config, known_flags, server, snapshots
from standin.runtime import not_modeled, run_main


def dispatch(argv: list[str]) -> None:
    match argv:
        case ["--version" | "-v"]:
            print(f"{Path(sys.argv[0]).name} version {release.version()} (00000000)")
            print("go version go1.24.11")
        case ["server", *args]:
            flags = config.load(args, known_flags.SERVER)
            if flags.is_on("cluster-reset") or flags.text("cluster-reset-restore-path"):
                snapshots.reset(flags)
            else:
                server.run(flags)
        case ["etcd-snapshot", "save", *args]:
            snapshots.save(parse(args, known_flags.SNAPSHOT, known_flags.SHORT, config.UNKNOWN))
        case ["agent", *args]:
            agent.run(config.load(args, known_flags.AGENT))
        case ["kubectl", *_]:
            os.environ.setdefault("KUBECONFIG", server.ADMIN_KUBECONFIG)
            os.execvp("kubectl", argv)
        case _:
            raise not_modeled(f"the command `k3s {' '.join(argv)}`")


def main() -> None:
    run_main(dispatch)
