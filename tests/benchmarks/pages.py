"""How long the dashboard's pages take with many nodes, which send heartbeats and keep changing."""

import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks import crowd
from benchmarks.options import at_least
from harness.coordinator import Json
from harness.distros import Distro
from harness.waiting import wait_for

NODES = 10_000
ROUNDS = 50
CHANGES_PER_SECOND = 100
POOLS = ("batch", "general", "storage")
PAGES = (
    "/",
    "/clusters/crowd",
    "/clusters/crowd?q=node-99&state=failed",
    "/clusters/crowd/nodes/node-5",
    "/clusters/crowd/add",
    "/events",
)


class Site:
    """A coordinator on loopback, with everything in `folder`."""

    def __init__(self, muster: Path, folder: Path, stack: ExitStack) -> None:
        # A mirror that refuses every connection, so that no distro is downloaded.
        mirror = stack.enter_context(socket.socket())
        mirror.bind(("127.0.0.1", 0))
        self._muster, self._data = muster, folder / "data"
        self._env = {"HOME": str(folder), "MUSTER_DATA_DIR": str(self._data)}
        options = ["--listen=127.0.0.1:0", f"--mirror=http://127.0.0.1:{mirror.getsockname()[1]}"]
        log, urls = folder / "log", self._data / "urls"
        output = stack.enter_context(log.open("w"))
        server = subprocess.Popen(
            [muster, "serve", *options], env=self._env, stdout=output, stderr=output
        )
        stack.enter_context(server)
        stack.callback(server.kill)
        wait_for("the coordinator", lambda: urls.exists() or server.poll() is not None)
        if server.poll() is not None:
            raise RuntimeError(f"the coordinator exited:\n{log.read_text()}")
        port = int(urls.read_text().split()[0].rpartition(":")[2])
        self.door = crowd.Door(port, self._data / "ca.crt")

    def run(self, *argv: str, stdin: str = "") -> str:
        command = [str(self._muster), *argv]
        done = subprocess.run(command, env=self._env, input=stdin, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"muster {argv[0]} failed:\n{done.stderr}")
        return done.stdout

    def token(self, pool: str) -> str:
        script = self.run("user-data", f"crowd/{pool}")
        return next(word for word in script.split() if word.startswith("mst1."))

    def sign_in(self) -> Callable[[str], float]:
        """Returns a function that fetches a page whole, and says in how many milliseconds."""
        connection = self.door.connect("127.0.0.1")
        token = (self._data / "admin.token").read_text().strip()
        origin = f"https://127.0.0.1:{self.door.port}"
        headers = {"content-type": "application/json", "origin": origin}
        connection.request("POST", "/api/v1/session", json.dumps({"token": token}), headers)
        response = connection.getresponse()
        answer, cookie = response.read(), response.getheader("set-cookie")
        if not cookie:
            raise RuntimeError(f"signing in answered {response.status}: {answer.decode()}")

        def fetch(page: str) -> float:
            start = time.perf_counter()
            connection.request("GET", page, headers={"cookie": cookie.partition(";")[0]})
            response = connection.getresponse()
            response.read()
            if response.status != 200:
                raise RuntimeError(f"{page} answered {response.status}")
            return round((time.perf_counter() - start) * 1000, 1)

        return fetch


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--nodes", type=at_least(10), default=NODES)


def measure(distro: Distro, muster: Path, nodes: int = NODES) -> Json:
    with ExitStack() as stack:
        site = Site(muster, Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)
        pools = {"control": {"role": "controller", "count": 1}}
        spec = {"apiVersion": "muster/v1", "kind": "Cluster", "name": "crowd"}
        layout = {"pools": pools | {pool: {"role": "worker"} for pool in POOLS}}
        release = {"distro": distro.name, "version": distro.version}
        site.run("apply", "-f", "-", stdin=json.dumps(spec | release | layout))

        changes, start = multiprocessing.Value("q", 0), time.monotonic()
        crowds = list[multiprocessing.Process]()

        def check() -> None:
            if not all(process.is_alive() for process in crowds):
                raise RuntimeError("the simulated agents failed")

        def enroll(tokens: list[str], *shares: range) -> None:
            filled = [multiprocessing.Event() for _ in shares]
            for share, event in zip(shares, filled, strict=True):
                rate = CHANGES_PER_SECOND // len(shares)
                arguments = (site.door, tokens, share, rate, changes, event)
                crowds.append(multiprocessing.Process(target=crowd.live, args=arguments))
                crowds[-1].start()
                stack.callback(crowds[-1].kill)
            while not all(event.wait(0.2) for event in filled):
                check()

        print(f"enrolling {nodes} nodes", file=sys.stderr)
        enroll([site.token("control")], range(1))
        # A stride that is odd, so that each process has some of the nodes that change.
        enroll([site.token(pool) for pool in POOLS], *(range(n, nodes, 3) for n in (1, 2, 3)))
        filled_after = time.monotonic() - start

        fetch, samples = site.sign_in(), {page: list[float]() for page in PAGES}
        before, start = changes.value, time.monotonic()
        for _ in range(ROUNDS):
            for page in PAGES:
                # So that each request finds changes that the last one has not seen.
                time.sleep(0.05)
                samples[page].append(fetch(page))
        rate = (changes.value - before) / (time.monotonic() - start)
        states = Counter(it["state"] for it in json.loads(site.run("get", "nodes", "-o", "json")))
        check()
    return {
        "binary": "simulated",
        "nodes": states.total(),
        "states": states,
        "fillSeconds": round(filled_after),
        "changesPerSecond": round(rate),
        "maxMs": max(max(times) for times in samples.values()),
        "pages": {
            page: {"medianMs": statistics.median_low(times), "maxMs": max(times)}
            for page, times in samples.items()
        },
    }
