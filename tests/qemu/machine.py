"""A qemu machine whose only network is the lab's bridge."""

import json
import shlex
import socket
import subprocess
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from harness import paths, processes
from harness.commands import Arg, CommandError, Result, run
from harness.coordinator import Json
from harness.sandbox import BRIDGE, GATEWAY, Sandbox, address
from harness.waiting import wait_for

IMAGE = paths.CACHE / "vm"
FOLDER = paths.RUN / "vm"
SHELL_PORT = "2323"
ROOT_VOLUME_ID = "vol-0123456789abcdef0"
# For anything that the machine must do, on a busy host.
PATIENCE = 240


@dataclass(frozen=True)
class Drive:
    """A qcow2 image. qemu keeps its block map in memory until the guest flushes, so killing qemu
    loses unflushed writes to new blocks, besides all that is in the guest's page cache."""

    name: str
    device: Json

    @property
    def image(self) -> Path:
        return FOLDER / f"{self.name}.qcow2"

    @property
    def backend(self) -> Json:
        file = {"driver": "file", "filename": str(self.image)}
        return {"driver": "qcow2", "node-name": self.name, "file": file}

    @property
    def frontend(self) -> Json:
        return {**self.device, "drive": self.name}


class Machine:
    def __init__(self, sandbox: Sandbox, number: int = 10, disk: Path = IMAGE / "root.img") -> None:
        """The machine starts from the raw image `disk`, and writes to a layer of its own."""
        self.ip = address(number)
        self._sandbox = sandbox
        self._number = number
        self._qemu: subprocess.Popen[bytes] | None = None
        self._console = FOLDER / f"console{number}.log"
        self._monitor = FOLDER / f"qmp{number}"
        self._tap = tap = f"vm{number}"
        FOLDER.mkdir(exist_ok=True)
        nvme = {"driver": "nvme", "serial": ROOT_VOLUME_ID.replace("-", "")}
        self._root = Drive(f"root{number}", nvme)
        run(["qemu-img", "create", "-fqcow2", "-Fraw", "-b", disk.resolve(), self._root.image])
        sandbox.shell(f"ip tuntap add {tap} mode tap; ip link set {tap} master {BRIDGE} up")

    def new_drive(self, name: str, size: str, **device: str) -> Drive:
        drive = Drive(name, device)
        run(["qemu-img", "create", "-fqcow2", drive.image, size])
        return drive

    def boot(self, *drives: Drive, clock: datetime | None = None) -> None:
        """Returns once the machine answers over the network."""
        options = [
            "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet net.ifnames=0 mitigations=off",
            # With no commit on a timer, only a flush that was asked for saves anything.
            "rootfstype=ext4 rootflags=commit=3600 systemd.show_status=false",
            f"systemd.setenv=LAB_ADDRESS={self.ip} systemd.setenv=LAB_GATEWAY={GATEWAY}",
        ]
        argv: list[Arg] = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+rdrand"]
        argv += ["-m", "2048", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"]
        argv += ["-qmp", f"unix:{self._monitor},server,nowait", "-device", "virtio-scsi-pci"]
        card = f"model=virtio-net-pci,mac=02:77:00:00:00:{self._number:02x}"
        argv += ["-nic", f"tap,ifname={self._tap},script=no,downscript=no,{card}"]
        for drive in (self._root, *drives):
            argv += ["-blockdev", json.dumps(drive.backend), "-device", json.dumps(drive.frontend)]
        if clock:
            argv += ["-rtc", f"base={clock:%Y-%m-%dT%H:%M:%S}"]
            # systemd would move the clock on to the day that it was built.
            options.append(f"systemd.clock_usec={int(clock.timestamp()) * 1_000_000}")
        argv += ["-kernel", IMAGE / "vmlinuz", "-append", " ".join(options)]
        self._qemu = self._sandbox.spawn(argv, self._console)
        wait_for("the machine to answer", self._answers, PATIENCE, interval=1)

    def _answers(self) -> bool:
        if not self._qemu or self._qemu.poll() is not None:
            raise RuntimeError(f"qemu exited:\n{self.console()}")
        return self.succeeds("true")

    def attach(self, drive: Drive) -> None:
        """Plugs a drive into the running machine."""
        commands = [
            ("qmp_capabilities", {}),
            ("blockdev-add", drive.backend),
            ("device_add", drive.frontend),
        ]
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self._monitor))
            messages = map(json.loads, monitor.makefile())
            for command, arguments in commands:
                monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
                answer = next(m for m in messages if "return" in m or "error" in m)
                if "error" in answer:
                    raise RuntimeError(f"{command}: {answer['error']}")

    def shut_down(self) -> None:
        assert self._qemu
        self.run("systemctl --no-block poweroff", check=False)
        self._qemu.wait(PATIENCE)

    def cut_power(self) -> None:
        assert self._qemu
        [qemu] = processes.children(self._qemu.pid)
        processes.end(qemu)
        self._qemu.wait()

    def run(self, script: str, *, check: bool = True) -> Result:
        """The script's errors are part of its output."""
        request = f'sh -c {shlex.quote(script)} </dev/null 2>&1; printf "\\n%s" $?; exit\n'
        # Without a limit on connecting, TCP's own backoff would notice a booted machine late.
        client: list[Arg] = ["busybox", "nc", "-w10", self.ip, SHELL_PORT]
        answer = run(self._sandbox.command(client), check=False, stdin=request, timeout=PATIENCE)
        output, _, status = answer.stdout.rpartition("\n")
        result = Result(script, int(status) if status.isdigit() else 255, output, answer.stderr)
        if check and result.returncode != 0:
            raise CommandError(f"{script} exited {result.returncode}\n{output}{answer.stderr}")
        return result

    def succeeds(self, script: str) -> bool:
        return self.run(script, check=False).returncode == 0

    def console(self) -> str:
        return self._console.read_text(errors="replace")
