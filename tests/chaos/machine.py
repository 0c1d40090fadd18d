"""A node that boots once, and is put back to a stock machine after each bootstrap."""

import json
import shlex
import subprocess
from contextlib import suppress

from chaos import tracer
from chaos.files import Entry, Files, read_entry, read_tree
from chaos.memory_disk import MemoryDisk
from harness import paths
from harness.coordinator import Json
from harness.lab import Lab
from harness.node import enter
from harness.waiting import wait_for

KILL_AT = "/opt/lab/kill-at"
STOCK = "/opt/lab/stock"
UNITS = ["muster-agent*", "k0s*", "k3s*", "lab-*"]
INSTALL = '"$dir/muster-agent" install'
# What the system writes by itself, and what is large and never changes.
NOT_STATE = {"/tmp", "/var/log", "/var/tmp", "/var/cache", "/var/lib/systemd", "/var/lib/dpkg"}

NO_MODPROBE = "[Service]\nExecStartPre=\n"
TRACED_SERVICE = f"""\
[Service]
ExecStart=
ExecStart={KILL_AT} /run/kill-at/run /usr/local/bin/muster-agent run
RestartSec=20ms
"""


class Machine:
    def __init__(self, lab: Lab, name: str, hostname: str) -> None:
        self.hostname = hostname
        # The beginning of the agent, which user-data finds downloaded already.
        self.head_start = b""
        self.node = node = lab.add_node(name)
        node.disk.seed(hostname, "")
        node.disk.remove_own(f"{lab.distro.image_folder}/lab.tar")
        node.disk.write("/etc/systemd/system/muster-agent.service.d/lab.conf", TRACED_SERVICE)
        for unit in ("k0scontroller", "k0sworker", "k3s"):
            node.disk.write(f"/etc/systemd/system/{unit}.service.d/lab.conf", NO_MODPROBE)
        # Each would run at every reload. Without its own, cloud-init does not start.
        for generator in paths.NODE_ROOT.glob("usr/lib/systemd/system-generators/*"):
            node.disk.link(f"/etc/systemd/system-generators/{generator.name}", "/dev/null")
        node.share(tracer.PROGRAM, KILL_AT)
        node.share(paths.NODE_ROOT, STOCK)
        self.disk = MemoryDisk(lab.sandbox, node.disk.folder, megabytes=4096)

    def boot(self) -> None:
        self.node.boot()

        def has_booted() -> bool:
            state = self.node.run("systemctl", "is-system-running", check=False).stdout
            return state.strip() in ("running", "degraded")

        wait_for(f"{self.node.name} to finish booting", has_booted)
        self.tracers = {name: tracer.Tracer(self.node.root, name) for name in ("install", "run")}
        self._at_boot = self._own_files()

    def _own_files(self) -> Files:
        overlay = read_tree(self.disk.path / "changes", without=NOT_STATE)
        return overlay | read_tree(self.disk.path / "var-lib", "/var/lib", without=NOT_STATE)

    def _original(self, path: str) -> Entry | None:
        return self._at_boot.get(path) or read_entry(f"{paths.NODE_ROOT}{path}")

    def changed_files(self) -> Files:
        """Since the boot. One that has gone has the mode 0."""
        files = dict.fromkeys(self._at_boot, Entry(0)) | self._own_files()
        return {path: entry for path, entry in files.items() if entry != self._original(path)}

    def units(self) -> str:
        shown = "--property=Id,ActiveState,NeedDaemonReload"
        units = self.node.run("systemctl", "show", shown, *UNITS).stdout.strip().split("\n\n")
        return "\n".join(sorted(" ".join(unit.split()) for unit in units))

    def status(self) -> Json:
        """What `muster-agent status` is made from; empty if no agent has run."""
        with suppress(FileNotFoundError):
            return dict(json.loads((self.node.root / "run/muster/status.json").read_text()))
        return {}

    def start_user_data(self, script: str) -> subprocess.Popen[bytes]:
        assert INSTALL in script
        traced = script.replace(INSTALL, f"{KILL_AT} {self.tracers['install'].folder} {INSTALL}")
        if self.head_start:
            (self.node.root / "run/lab/head-start").write_bytes(self.head_start)
            traced = traced.replace(
                "tries=0;", "tries=0; cp /run/lab/head-start $dir/muster-agent;"
            )
        command = [*enter(self.node.name), "sh", "-c", traced]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def log(self) -> str:
        units = [f"--unit={pattern}" for pattern in UNITS]
        return self.node.run("journalctl", "-n60", "-oshort-precise", *units, check=False).stdout

    def reset(self) -> None:
        for each in self.tracers.values():
            each.clear()
        self.node.run("systemctl", "stop", *UNITS)
        changed = self.changed_files()
        new = [path for path in changed if not self._original(path)]
        commands = [["rm", "-rf", "/run/muster", *new]]
        commands += [["cp", "-aT", STOCK + path, path] for path in changed if path not in new]
        commands.append(["systemctl", "daemon-reload"])
        self.node.run("sh", "-ec", "\n".join(map(shlex.join, commands)))
        left = self.changed_files()
        assert not left, f"the reset has left {sorted(left)}"
