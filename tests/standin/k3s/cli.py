"""The subcommands."""

import os
import sys
from pathlib import Path

from standin.k3s import agent, config, known_flags, server
from standin.runtime import not_modeled, run_main

VERSION = "v1.34.3+k3s1"


def dispatch(argv: list[str]) -> None:
    match argv:
        case ["--version" | "-v"]:
            print(f"{Path(sys.argv[0]).name} version {VERSION} (00000000)\ngo version go1.24.11")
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
