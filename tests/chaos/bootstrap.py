"""One bootstrap of two machines from an empty data folder, with at most one kill."""

import json
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from chaos import comparison
from chaos.comparison import State
from chaos.files import Files
from chaos.machine import Machine
from chaos.quick_coordinator import QuickCoordinator
from chaos.specs import Shape
from chaos.tracer import Tracer
from harness import processes
from harness.commands import Arg, CommandError
from harness.distros import DISTROS
from harness.lab import Lab
from harness.waiting import wait_for

COORDINATOR = "coordinator"
PHASE_AFTER = {"founded": "joining", "founding-granted": "founding", "enrolled": "preparing"}
# Others depend on timing, such as a node's having been seen to wait.
COUNTED_EVENTS = ("enrolled", "founding-granted", "founded", "join-admitted", "node-offline")


class Bench:
    """A coordinator and two machines. A program on it is `coordinator`, or like `first.install`."""

    def __init__(self, lab: Lab, muster: Path, number: int, mirror: str) -> None:
        self.sandbox = lab.sandbox
        self.coordinator = QuickCoordinator(lab.sandbox, muster, 7600 + number, mirror)
        self.machines = [Machine(lab, f"{name}-{number}", name) for name in ("first", "second")]

    def tracers(self) -> dict[str, Tracer]:
        return {COORDINATOR: self.coordinator.tracer} | {
            f"{machine.hostname}.{command}": tracer
            for machine in self.machines
            for command, tracer in machine.tracers.items()
        }

    def machine_of(self, program: str) -> Machine:
        return next(each for each in self.machines if program.startswith(each.hostname))

    def files_of(self, program: str) -> Files:
        if program == COORDINATOR:
            return self.coordinator.files()
        return self.machine_of(program).changed_files()

    def reset(self) -> None:
        for machine in self.machines:
            machine.reset()
        self.coordinator.reset()

    def logs(self) -> str:
        logs = [(each.hostname, each.log()) for each in self.machines]
        logs.append((COORDINATOR, self.coordinator.log()))
        logs.append(("clusters", json.dumps(self.coordinator.ask("clusters"))))
        return "\n".join(f"== {name}\n{log}" for name, log in logs)


@dataclass
class Kill:
    step: str
    # The change that it came after.
    change: str
    files: Files


@dataclass
class Bootstrap:
    bench: Bench
    shape: Shape
    # Which programs are traced, and after how many changes each is killed.
    plan: dict[str, int] = field(default_factory=dict)
    # Seconds, for each wait.
    patience: float = 60
    kill: Kill | None = None
    # Of each traced program, until the nodes were ready.
    changes: dict[str, list[str]] = field(default_factory=dict)
    acknowledged: set[str] = field(default_factory=set)
    _kinds: set[str] = field(default_factory=set)
    _doing: str = "start"
    _ended: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        self.bench.reset()
        tracers = {name: it for name, it in self.bench.tracers().items() if name in self.plan}
        for name, tracer in tracers.items():
            tracer.arm(self.plan[name])
        self.bench.coordinator.launch()
        with ThreadPoolExecutor() as thread:
            watching = thread.submit(self._watch, tracers)
            try:
                self._operate()
            finally:
                self._ended.set()
                watching.result()
        for tracer in tracers.values():
            tracer.release()
        self.changes = {name: tracer.changes() for name, tracer in tracers.items()}

    def _watch(self, tracers: dict[str, Tracer]) -> None:
        while not self._ended.wait(0.02):
            for program, tracer in tracers.items():
                if tracer.has_killed():
                    files = self.bench.files_of(program)
                    self.kill = Kill(self._step_of(program), tracer.changes()[-1], files)
                    tracer.release()
                    if program == COORDINATOR:
                        self.bench.coordinator.launch()
                    return

    def _step_of(self, program: str) -> str:
        if program == COORDINATOR:
            return next(
                (it for kind, it in PHASE_AFTER.items() if kind in self._kinds), self._doing
            )
        if program.endswith(".install"):
            return "user-data"
        return str(self.bench.machine_of(program).status().get("step", "enroll"))

    def _command(self, *argv: Arg) -> str:
        """Repeated only if the coordinator was killed, as an operator would."""
        for is_last_try in (False, True):
            wait_for("the coordinator", self._note_events, self.patience, interval=0.02)
            result = self.bench.coordinator.run(*argv, check=is_last_try)
            if result.returncode == 0:
                break
            if not self._ended.is_set() and COORDINATOR in self.plan:
                wait_for(f"the kill that explains: {result.stderr}", lambda: self.kill, 10, 0.02)
            else:
                raise CommandError(f"muster {argv[0]} failed: {result.stderr}")
        return result.stdout

    def _note_events(self) -> bool:
        """What the API has shown counts as acknowledged."""
        events = self.bench.coordinator.ask("events")
        self.acknowledged.update(f"the event {json.dumps(event)}" for event in events or [])
        self._kinds.update(event["kind"] for event in events or [])
        return events is not None

    def _operate(self) -> None:
        shape, version = self.shape, DISTROS[self.shape.distro].version
        wait_for("the coordinator", self._note_events, self.patience, interval=0.02)
        self._doing = "artifact add"
        self._command("artifact", "add", shape.distro, version, shape.binary)
        self._doing = "apply"
        self._command("apply", "-f", shape.spec)
        self._doing = "user-data"
        scripts = {
            pool: self._command("user-data", f"lab/{pool}") for pool in set(shape.their_pools)
        }
        if COORDINATOR in self.plan:
            self._doing = "token"
            self._issue_tokens()
        self._bring_up([scripts[pool] for pool in shape.their_pools])

    def _issue_tokens(self) -> None:
        command = ("token", "create", "lab/control", "-o", "json")
        kept, revoked = (json.loads(self._command(*command))["id"] for _ in range(2))
        self._command("token", "revoke", revoked)
        self.acknowledged |= {f"token {kept}, active", f"token {revoked}, revoked"}

    def _bring_up(self, scripts: list[str]) -> None:
        first, second = self.bench.machines
        self._doing = "enrolling"
        with ThreadPoolExecutor() as thread:
            installed = thread.submit(self._install, first, scripts[0])
            # Of two controllers, whichever is prepared first would found.
            if self.shape.their_pools[1] == "control":
                installed.result()
                wait_for(
                    "the grant", lambda: self._has_seen("founding-granted"), self.patience, 0.1
                )
            self._install(second, scripts[1])
            installed.result()
        wait_for("the nodes to be ready", self._is_ready, self.patience, interval=0.1)

    def _install(self, machine: Machine, script: str) -> None:
        for _ in range(2):
            with machine.start_user_data(script) as process:
                try:
                    if process.wait(self.patience) == 0:
                        return
                except subprocess.TimeoutExpired:
                    for shell in processes.children(process.pid):
                        processes.end(shell)
                    raise
            # cloud-init runs user-data once, so here the cure is a person's.
            assert machine.tracers["install"].has_killed(), "user-data failed by itself"

    def _has_seen(self, kind: str) -> bool:
        self._note_events()
        return kind in self._kinds

    def _is_ready(self) -> bool:
        if COORDINATOR in self.plan:
            self._note_events()
        if any(machine.status().get("state") != "ready" for machine in self.bench.machines):
            return False
        return bool((self.bench.coordinator.ask("clusters/lab") or {}).get("ready"))

    def settle(self) -> None:
        """Has each agent go through all its steps once more, and say so. It gives them no work."""
        self._command("apply", "-f", self.shape.amended_spec)
        wait_for("the nodes to catch up", self._is_ready, self.patience, interval=0.1)

    def losses(self) -> list[str]:
        ask = self.bench.coordinator.ask
        stored = [f"the event {json.dumps(event)}" for event in ask("events")]
        stored += [f"token {token['id']}, {token['state']}" for token in ask("tokens")]
        return comparison.lost(self.acknowledged, stored)

    def state(self) -> State:
        coordinator = self.bench.coordinator
        nodes, events = (
            coordinator.ask("nodes"),
            Counter(e["kind"] for e in coordinator.ask("events")),
        )
        fields = ("name", "id", "pool", "state", "admitted", "joined", "nodeIP", "version")
        # One whose making was not acknowledged may be there or not.
        used = [token for token in coordinator.ask("tokens") if token["uses"]]
        state = comparison.describe(COORDINATOR, coordinator.files()) | {
            "nodes": "\n".join(sorted(str([node[name] for name in fields]) for node in nodes)),
            "tokens": "\n".join(sorted(f"{token['pool']}: {token['uses']} uses" for token in used)),
            "events": "\n".join(f"{kind}: {events[kind]}" for kind in COUNTED_EVENTS),
        }
        names = {node["id"]: f"id of {node['name']}" for node in nodes}
        names[f":{coordinator.port}"] = "port"
        for machine in self.bench.machines:
            files = machine.changed_files()
            state |= comparison.describe(machine.hostname, files)
            state[f"{machine.hostname} units"] = machine.units()
            names |= {machine.node.ip: f"address of {machine.hostname}"} | _random_words(files)
        return comparison.normalize(state, names)


def _random_words(files: Files) -> dict[str, str]:
    """Those that no pattern could tell from other words."""
    assignment = json.loads(files["/var/lib/muster/assignment.json"].content)["content"][
        "assignment"
    ]
    credentials = assignment["credentials"]
    tokens = {"worker token": credentials["workerToken"]}
    if credentials.get("controller"):
        tokens["controller token"] = credentials["controller"]["token"]
    hardware = json.loads(files["/var/lib/muster/hardware.json"].content)["content"]
    words = {assignment["cluster"]: "cluster", str(hardware): "hardware"}
    for name, token in tokens.items():
        words |= {token: name, token.partition(".")[0]: f"{name}'s id"}
    return words
