"""The same 200 files and 5 users, by the agent and by cloud-init, each on fresh nodes."""

import json
import os
import statistics
from dataclasses import dataclass
from pathlib import Path

from harness.coordinator import Json
from harness.distros import Distro
from harness.host import AGENT, Host
from harness.lab import Lab
from harness.node import Node

ROUNDS = 5
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
USERS = [f"user{n}" for n in range(5)]
FILES = {f"/etc/bench/{n % 10}/{n}.conf": f"setting = {n}\n" * 20 for n in range(200)}
INPUT = "/root/input.json"

SECTION = {
    "files": [{"path": path, "content": text, "mode": "0640"} for path, text in FILES.items()],
    "users": [
        {"name": name, "groups": ["adm"], "sudo": True, "sshAuthorizedKeys": [KEY]}
        for name in USERS
    ],
}
CLOUD_CONFIG = {
    # The two modules alone, in one process, with the datasource that the boot has cached.
    "cloud_config_modules": [["write_files", "always"], ["users_groups", "always"]],
    "write_files": [
        {"path": path, "content": text, "permissions": "0640"} for path, text in FILES.items()
    ],
    "users": [
        {
            "name": name,
            "groups": ["adm"],
            "sudo": "ALL=(ALL:ALL) NOPASSWD: ALL",
            "ssh_authorized_keys": [KEY],
        }
        for name in USERS
    ],
}
AGENT_COMMAND = [AGENT, "apply", "-f", INPUT]
CLOUD_INIT_COMMAND = ["cloud-init", "modules", "--mode=config", f"--file={INPUT}"]

# Inside the node, so that entering it is not counted. A process starts with its parent's peak
# memory, so that is taken by busybox's `time` and not from here.
STOPWATCH = """
import json, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(
    ["busybox", "time", "-f", "%M", *sys.argv[1:]], capture_output=True, text=True
)
seconds = time.perf_counter() - start
assert done.returncode == 0, done.stdout + done.stderr
print(json.dumps([seconds, int(done.stderr.split()[-1]) * 1024, done.stdout]))
"""

OUTCOME = f"""
cat /etc/bench/*/*.conf | sha256sum
stat --format='%U %a' /etc/bench/*/*.conf | uniq --count
for user in {" ".join(USERS)}; do
  id -Gn $user
  ls -A /home/$user
  grep --count '{KEY}' /home/$user/.ssh/authorized_keys
  grep --no-filename --only-matching "^$user .*NOPASSWD: ALL" /etc/sudoers.d/*
done
"""


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    output: str


def timed(node: Node, command: list[str]) -> Run:
    # Or the agent would wait for the disk to take what others have written.
    os.sync()
    return Run(*json.loads(node.run("python3", "-c", STOPWATCH, *command).stdout))


def on_fresh_node(lab: Lab, given: Json, command: list[str]) -> tuple[Run, Run, str]:
    """A first run, a second, and what they leave."""
    host = Host(lab, f"host-{len(lab.nodes)}")
    host.node.disk.write(INPUT, json.dumps(given))
    host.boot()
    host.node.run("systemctl", "is-system-running", "--wait", check=False)
    first, second = timed(host.node, command), timed(host.node, command)
    outcome = host.node.run("sh", "-ec", OUTCOME).stdout
    host.node.power_off()
    return first, second, outcome


def medians(rounds: list[tuple[Run, Run, str]]) -> Json:
    return {
        "seconds": round(statistics.median(first.seconds for first, _, _ in rounds), 4),
        "peakBytes": statistics.median(first.peak_bytes for first, _, _ in rounds),
        "secondRunSeconds": round(statistics.median(again.seconds for _, again, _ in rounds), 4),
    }


def measure(distro: Distro, muster: Path) -> Json:
    # A release build leaves its agent there.
    if (agent_file := muster.with_name("muster-agent")).exists():
        os.environ.setdefault("MUSTER_AGENT_FILE", str(agent_file))
    ours, theirs = [], []
    with Lab(distro) as lab:
        for _ in range(ROUNDS):
            ours.append(on_fresh_node(lab, SECTION, AGENT_COMMAND))
            theirs.append(on_fresh_node(lab, CLOUD_CONFIG, CLOUD_INIT_COMMAND))
    outcomes = {outcome for _, _, outcome in ours + theirs}
    assert len(outcomes) == 1, f"the two did different work: {outcomes}"
    agent, cloud_init = medians(ours), medians(theirs)
    return {
        "files": len(FILES),
        "users": len(USERS),
        "rounds": ROUNDS,
        "agent": agent,
        "cloudInit": cloud_init,
        "timesFaster": round(cloud_init["seconds"] / agent["seconds"], 1),
        "shareOfMemory": round(agent["peakBytes"] / cloud_init["peakBytes"], 3),
        "secondRunChanges": sum(len(again.output.splitlines()) for _, again, _ in ours),
    }
