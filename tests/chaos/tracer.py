"""The harness's side of `kill_at.c`."""

from pathlib import Path

from harness import paths
from harness.commands import run

PROGRAM = paths.RUN / "kill-at"
NEVER = 0


def build() -> None:
    source = Path(__file__).with_name("kill_at.c")
    run(["gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", PROGRAM, source])


class Tracer:
    """For one program. `root` is where this process finds that program's `/`."""

    def __init__(self, root: Path, name: str) -> None:
        self.folder = f"/run/kill-at/{name}"
        here = root / self.folder.lstrip("/")
        here.mkdir(parents=True)
        self._plan, self._log = here / "at", here / "changes"

    def clear(self) -> None:
        self.release()
        self._log.unlink(missing_ok=True)

    def arm(self, change: int) -> None:
        """For the program's next start."""
        self._plan.write_text(str(change))

    def release(self) -> None:
        """No kill comes after this, and a program that was killed can be started again."""
        self._plan.unlink(missing_ok=True)

    def _lines(self) -> list[str]:
        return self._log.read_text().splitlines() if self._log.exists() else []

    def changes(self) -> list[str]:
        """Each a verb and a path."""
        return [line for line in self._lines() if line != "killed"]

    def has_killed(self) -> bool:
        return self._lines()[-1:] == ["killed"]
