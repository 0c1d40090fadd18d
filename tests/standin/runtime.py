"""How the stand-in runs: its log, its child processes, its loops and its end."""

import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NoReturn, TypeVar

T = TypeVar("T")

COMPONENT_PATH = "/usr/libexec/standin/kube:/usr/libexec/standin/debian"

_children: list[subprocess.Popen[bytes]] = []
_stopping = threading.Event()


class Fatal(Exception):
    """Ends the process with status 1."""


class Failure(Exception):
    """A step failed, and the caller may try it again."""


def not_modeled(what: str) -> Fatal:
    return Fatal(f"the stand-in does not model {what}")


def log(level: str, message: object) -> None:
    if level != "debug" or "--debug" in sys.argv:
        print(f'level={level} msg="{message}"', file=sys.stderr, flush=True)


def run_main(command: Callable[[list[str]], None]) -> NoReturn:
    os.environ["PATH"] = f"{COMPONENT_PATH}:{os.environ.get('PATH', os.defpath)}"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        command(sys.argv[1:])
    except (Fatal, Failure, OSError) as error:
        log("fatal", error)
        sys.exit(1)
    finally:
        _stopping.set()
        for child in _children:
            child.kill()
            child.wait()
    sys.exit(0)


def uid_of(user: str) -> int:
    """Like k0s, falls back to root when the account is missing."""
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return 0


def as_flags(args: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in args.items()]


def supervise(program: str, args: Mapping[str, object], uid: int = 0) -> None:
    """Keeps a component running for as long as this process lives."""
    wrapper = ["setpriv", f"--reuid={uid}", "--regid=0", "--clear-groups", "--pdeathsig=KILL"]
    env = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}

    def run_once() -> None:
        child = subprocess.Popen([*wrapper, program, *as_flags(args)], env=env)
        _children.append(child)
        log("warning", f"{program} exited with status {child.wait()}")

    repeat(run_once, every=5)


def repeat(step: Callable[[], None], every: float) -> None:
    def loop() -> None:
        while not _stopping.is_set():
            try:
                step()
            except (Failure, OSError) as error:
                log("warning", error)
            _stopping.wait(every)

    threading.Thread(target=loop, daemon=True).start()


def retry(what: str, step: Callable[[], T], pauses: Iterable[float], *, quiet: bool = False) -> T:
    """Tries once more after each pause, then gives up for good."""
    for pause in pauses:
        try:
            return step()
        except Failure as error:
            log("debug" if quiet else "info", f"Waiting to {what}: {error}")
        time.sleep(pause)
    try:
        return step()
    except Failure as error:
        raise Fatal(f"failed to {what}: {error}") from error


def await_success(what: str, step: Callable[[], T], seconds: int) -> T:
    return retry(what, step, [0.25] * (seconds * 4), quiet=True)


def notify_ready() -> None:
    if target := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", "\0" + target[1:] if target[0] == "@" else target)


def serve_forever() -> NoReturn:
    while True:
        signal.pause()


def write(path: Path, content: str, mode: int = 0o600) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_text(content)
    draft.chmod(mode)
    draft.replace(path)
