"""One cgroup per node in every hierarchy, so that the nodes' init systems do not meet."""

import errno
from pathlib import Path

from harness.waiting import wait_for

ROOT = Path("/sys/fs/cgroup")
NAME = "muster-lab"


def is_unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def lab_groups() -> list[Path]:
    """The groups that a lab started by this process would have."""
    if is_unified():
        # A group that holds processes cannot hand controllers down, so ours will not do.
        return [ROOT / NAME]
    groups = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        hierarchy = ROOT / (controllers.removeprefix("name=") or "unified")
        if hierarchy.is_dir():
            groups.append(hierarchy / own.lstrip("/") / NAME)
    return groups


def create(group: Path) -> None:
    group.mkdir(exist_ok=True)
    if is_unified():
        if group.name == NAME:
            available = (group / "cgroup.controllers").read_text().split()
            (group / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in available))
        return
    # A new cpuset is empty and admits no process.
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (group / name).exists():
            (group / name).write_text((group.parent / name).read_text())


def remove(group: Path) -> None:
    """Removes the group and all below it, waiting for their killed processes to go."""

    def gone() -> bool:
        try:
            for folder in sorted(group.glob("**/"), reverse=True):
                folder.rmdir()
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise
        return not group.exists()

    wait_for(f"{group} to empty", gone, interval=0.05)
