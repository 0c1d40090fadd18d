"""The subcommands."""

import os
import sys
from pathlib import Path

from standin import release
from standin.k3s import agent, config, known_flags, server
from standin.runtime import not_modeled, run_main


def dispatch(argv: list[str]) -> None:
    match argv:
        case ["--version" | "-v"]:
            print(f"{Path(sys.argv[0]).name} version {release.version()} (00000000)")
            print("go version go1.24.11")
        case ["server", *args]:
            server.run(config.load(args, known_flags.SERVER))
        case ["agent", *args]:
            agent.run(config.load(args, known_flags.AGENT))
        case ["kubectl", *_]:
            os.environ.setdefault("KUBECONFIG", server.ADMIN_KUBECONFIG)
            os.execvp("kubectl", argv)
        case _:
            raise not_modeled(f"the command `k3s {' '.join(argv)}`")


def main() -> None:
    run_main(dispatch)
