"""Thousands of simulated agents. Each enrolls, reports and keeps its own connection open."""

import http.client
import json
import random
import resource
import socket
import ssl
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.coordinator import Json

SERVER_NAME = "agent.muster.internal"
HEARTBEAT_SECONDS = 15
STEPS = "enroll preflight volumes files download install address waiting connect start ready"
# Of every hundred nodes. The others are ready.
TROUBLES = {
    49: ("failed", "volumes", "no disk matches /dev/disk/by-id/nvme-data"),
    99: ("failed", "start", "the service stopped three times in a minute"),
    13: ("preparing", "download", "downloading the distro"),
    27: ("starting", "ready", "its Node is not Ready yet"),
}
DEGRADED = ("degraded", "ready", "the kubelet has stopped renewing its Lease")


@dataclass(frozen=True)
class Door:
    """A coordinator on loopback."""

    port: int
    ca: Path

    def connect(self, name: str, identity: Path | None = None) -> http.client.HTTPConnection:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if identity:
            context.load_cert_chain(identity)
            # Enrolling has checked the server. Doing so for each node would slow the filling.
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        else:
            context.load_verify_locations(self.ca)
        connection = http.client.HTTPConnection(name, self.port)
        plain = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock = context.wrap_socket(plain, server_hostname=name)
        # It would otherwise look the name up, and dial that.
        connection.auto_open = 0
        return connection


def ask(connection: http.client.HTTPConnection, route: str, body: Json | None = None) -> Any:
    headers, content = {"content-type": "application/json"}, body and json.dumps(body).encode()
    connection.request("POST" if body else "GET", f"/agent/v1/{route}", content or None, headers)
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 300:
        raise RuntimeError(f"{route} answered {response.status}: {answer.decode()}")
    return json.loads(answer or "null")


def timings(state: str, last: str) -> list[Json]:
    names, steps = STEPS.split(), list[Json]()
    at = datetime.now(UTC) - timedelta(seconds=random.uniform(200, 260))
    for name in names[: names.index(last) + 1]:
        took = random.randrange(20_000 if name in ("download", "waiting", "ready") else 900)
        started = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        steps.append({"name": name, "state": "done", "startedAt": started, "durationMs": took})
        at += timedelta(milliseconds=took)
    if state == "failed":
        steps[-1]["state"] = "failed"
    elif state in ("preparing", "starting"):
        steps[-1] |= {"state": "running", "durationMs": None}
    return steps


def enroll(desk: http.client.HTTPConnection, token: str, facts: Json) -> bytes:
    """Returns a new key and its certificates, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    csr = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
    request = {"token": token, "csr": csr.public_bytes(Encoding.PEM).decode(), "facts": facts}
    chain: str = ask(desk, "enroll", request)["certificate"]
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + chain.encode()


class Agent:
    def __init__(
        self, door: Door, desk: http.client.HTTPConnection, token: str, number: int
    ) -> None:
        """Enrolls over `desk`, a connection without a certificate."""
        address = str(IPv4Address("198.18.0.1") + number)
        facts = {
            "hostname": f"node-{number}",
            "arch": "amd64",
            "os": "debian",
            "osVersion": "13",
            "kernel": "6.12.57+deb13-cloud-amd64",
            "cpus": 8,
            "memoryBytes": 32 << 30,
            "ipv4": address,
            "ipv6": f"2001:db8::{number >> 16:x}:{number & 0xFFFF:x}",
            "agentVersion": "0.1.0",
        }
        identity = door.ca.parent.parent / f"node-{number}.pem"
        identity.write_bytes(enroll(desk, token, facts))
        self._connection = door.connect(SERVER_NAME, identity)
        identity.unlink()
        delivery = ask(self._connection, "assignment")
        assignment = delivery["assignment"]
        self._running = {
            "edition": assignment["upkeep"]["edition"],
            "version": assignment["version"],
        }
        self.report: Json = {
            "generation": delivery["generation"],
            "specRevision": assignment["upkeep"]["specRevision"],
            "facts": facts,
            "standing": {"address": address, "prepared": True, "term": 0},
        }

    def tell(self) -> None:
        ask(self._connection, "report", self.report)

    def enter(self, state: str = "ready", step: str = "ready", cause: str = "") -> None:
        reason, log = (
            ({"cause": cause}, [f"level=error msg={cause!r}"] * 20) if cause else (None, [])
        )
        self.report |= {"state": state, "step": step, "reason": reason, "log": log}
        self.report["steps"] = timings(state, step)
        if state == "ready":
            self.report["standing"] |= {"joined": True, "running": self._running}
        self.tell()

    def found(self) -> None:
        """As the only controller."""
        self.enter("waiting", "waiting", "it waits for its order")
        grant = ask(self._connection, "assignment")["assignment"]["order"]["grant"]
        self.report["standing"] |= {"grant": grant, "serving": True}
        self.enter()


def live(
    door: Door,
    tokens: Sequence[str],
    numbers: range,
    changes_per_second: int,
    changes: "Synchronized[int]",
    filled: Event,
) -> None:
    """Enrolls these nodes, then has some change, and never returns. Number 0 is the controller."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    beats, changing = deque[tuple[float, Agent]](), list[Agent]()

    def beat(every: int = HEARTBEAT_SECONDS) -> None:
        since = time.monotonic() - every
        while beats and beats[0][0] <= since:
            _, agent = beats.popleft()
            agent.tell()
            beats.append((time.monotonic(), agent))

    desk = door.connect(SERVER_NAME)
    for number in numbers:
        agent = Agent(door, desk, tokens[number % len(tokens)], number)
        if number == 0:
            agent.found()
        elif trouble := TROUBLES.get(number % 100):
            agent.enter(*trouble)
        else:
            agent.enter()
            changing += [agent] if number % 10 == 5 else []
        beats.append((time.monotonic(), agent))
        # Half as often, which is quicker and still keeps them from counting as offline.
        beat(2 * HEARTBEAT_SECONDS)
    filled.set()
    due = time.monotonic()
    while True:
        beat()
        while changing and due <= time.monotonic():
            agent = random.choice(changing)
            agent.enter(*(DEGRADED if agent.report["state"] == "ready" else ()))
            with changes.get_lock():
                changes.value += 1
            due = max(due + 1 / changes_per_second, time.monotonic() - 1)
            beat()
        time.sleep(0.005)
