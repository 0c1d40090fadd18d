"""Running a command so that a failure says what it printed."""

import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

Arg = str | Path
Result = subprocess.CompletedProcess[str]


class CommandError(Exception):
    pass


def run(
    argv: Sequence[Arg], *, check: bool = True, stdin: str = "", timeout: float = 120
) -> Result:
    result = subprocess.run(
        argv, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout
    )
    if check and result.returncode != 0:
        command = shlex.join(map(str, argv))
        raise CommandError(f"{command} exited {result.returncode}\n{result.stdout}{result.stderr}")
    return result
