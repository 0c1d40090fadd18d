"""How long the dashboard's pages take with many nodes, which send heartbeats and keep changing."""

import http.client
import json
import ssl
import statistics
import subprocess
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.fleet import NODES, simulator
from benchmarks.options import at_least
from harness.coordinator import Json
from harness.distros import Distro

ROUNDS = 50
PAGES = (
    "/",
    "/clusters/crowd",
    "/clusters/crowd?q=node-99&state=failed",
    "/clusters/crowd/nodes/node-5",
    "/clusters/crowd/add",
    "/events",
)


def sign_in(data: Path, port: int) -> Callable[[str], float]:
    """Returns a function that fetches a page whole, and says in how many milliseconds."""
    trust = ssl.create_default_context(cafile=data / "ca.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=60)
    token = (data / "admin.token").read_text().strip()
    headers = {"content-type": "application/json", "origin": f"https://127.0.0.1:{port}"}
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
    command = [*simulator(distro, muster), f"--nodes={nodes}", "--phases=churn"]
    # It ends, and its coordinator with it, when its standard input does.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
        assert crowd.stdout
        site: Json = json.loads(crowd.stdout.readline())
        if site.get("wrong"):
            return site
        data = Path(site["data_dir"])
        fetch, samples = sign_in(data, site["port"]), {page: list[float]() for page in PAGES}
        for _ in range(ROUNDS):
            for page in PAGES:
                # So that each request finds changes that the last one has not seen.
                time.sleep(0.05)
                samples[page].append(fetch(page))
        env = {"HOME": str(data.parent), "MUSTER_DATA_DIR": str(data)}
        listed = subprocess.check_output([muster, "get", "nodes", "-o", "json"], env=env)
        states = Counter(node["state"] for node in json.loads(listed))
        fleet = json.loads(crowd.communicate()[0])
    return {
        "binary": "simulated",
        "nodes": states.total(),
        "states": states,
        "fillSeconds": round(fleet["fill"]["s"]),
        "changesPerSecond": fleet.get("changes_per_s"),
        "maxMs": max(max(times) for times in samples.values()),
        "pages": {
            page: {"medianMs": statistics.median_low(times), "maxMs": max(times)}
            for page, times in samples.items()
        },
        "wrong": fleet["wrong"],
    }
