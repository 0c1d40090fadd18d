"""OpenTofu, moto and a coordinator, each run inside a network with no uplink."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import pytest

from harness import paths
from harness.commands import Arg, Result, run
from harness.waiting import wait_for
from modules.island import Network

TOOLS = paths.CACHE / "tofu"
MOTO_PYTHON = TOOLS / "moto/bin/python"
MOTO_PORT = 5000
REGION = "eu-central-1"
MORE_PROVIDERS = "MUSTER_LAB_PROVIDERS"
# An enrollment token or a kubeconfig.
SECRET = re.compile(r"mst1\.|client-key-data")

# Static keys, so that no SDK looks for a metadata service.
AWS_VARIABLES = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": REGION,
    "AWS_DEFAULT_REGION": REGION,
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{MOTO_PORT}",
    "AWS_EC2_METADATA_DISABLED": "true",
    # What moto cannot answer once, it never will.
    "AWS_MAX_ATTEMPTS": "3",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

# One process answers every call, since importing boto3 takes a second.
BOTO = """
import boto3, functools, json, sys
client = functools.cache(boto3.client)
for service, action, arguments in map(json.loads, sys.stdin):
    print(json.dumps(getattr(client(service), action)(**arguments), default=str), flush=True)
"""


def assignments(variables: dict[str, str]) -> list[Arg]:
    return [f"{name}={value}" for name, value in variables.items()]


def mirrors() -> list[Path]:
    more = os.environ.get(MORE_PROVIDERS)
    return [TOOLS / "mirror", *([Path(more).resolve(strict=True)] if more else [])]


def need_provider(address: str, major: int) -> None:
    """Skips the test unless a mirror has this major version of `NAMESPACE/NAME`."""
    pattern = f"registry.opentofu.org/{address}/{major}.*"
    if not any(found for mirror in mirrors() for found in mirror.glob(pattern)):
        pytest.skip(f"{MORE_PROVIDERS} names no provider mirror with {address} {major}.x")


def wait_for_port(network: Network, port: int, what: str) -> None:
    listeners = network.command(["ss", "-Hltn", f"sport = :{port}"])
    wait_for(f"{what} to listen", lambda: run(listeners).stdout, timeout=180)


class Moto:
    """A mock of AWS on the network's loopback. It boots nothing."""

    def __init__(self, network: Network, folder: Path, **settings: str) -> None:
        script = Path(__file__).with_name("moto_server.py")
        server: list[Arg] = [MOTO_PYTHON, script, "-H", "127.0.0.1", "-p", str(MOTO_PORT)]
        network.spawn([*assignments(AWS_VARIABLES | settings), *server], folder / "moto.log")
        wait_for_port(network, MOTO_PORT, "moto")
        boto = network.command([*assignments(AWS_VARIABLES), MOTO_PYTHON, "-c", BOTO])
        self._boto = Popen(boto, stdin=PIPE, stdout=PIPE, text=True)

    def call(self, service: str, action: str, **arguments: Any) -> Any:
        """As `boto3.client(service).action(**arguments)`."""
        assert self._boto.stdin
        assert self._boto.stdout
        print(json.dumps([service, action, arguments]), file=self._boto.stdin, flush=True)
        answer = self._boto.stdout.readline()
        assert answer, f"{service} {action} failed; see the captured stderr"
        return json.loads(answer)


class Muster:
    """The CLI, and the variables that let any program run it as `muster`."""

    def __init__(self, network: Network, binary: Path, folder: Path, data: Path) -> None:
        self._network = network
        (folder / "bin").mkdir()
        (folder / "bin/muster").symlink_to(binary)
        self.variables = {
            "PATH": f"{folder / 'bin'}:{TOOLS / 'bin'}:{os.environ['PATH']}",
            "MUSTER_DATA_DIR": str(data),
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def serve(self, log: Path) -> None:
        serve = ["muster", "serve", "--listen=127.0.0.1:7543", "--url=https://127.0.0.1:7543"]
        self._network.spawn([*assignments(self.variables), *serve], log)
        wait_for("the coordinator", lambda: not self.run("get", "clusters", check=False).returncode)

    def run(self, *argv: Arg, check: bool = True) -> Result:
        command = self._network.command([*assignments(self.variables), "muster", *argv])
        return run(command, check=check)

    def enroll(self, user_data: str) -> str:
        """Takes a seat with its token. Returns the node's name, or why it was refused."""
        ca = Path(self.variables["MUSTER_DATA_DIR"]) / "ca.crt"
        command = self._network.command([sys.executable, Path(__file__).with_name("enroll.py"), ca])
        return run(command, stdin=user_data).stdout.strip()

    def get(self, kind: str) -> list[dict[str, Any]]:
        return list(json.loads(self.run("get", kind, "-o", "json").stdout))


class Tofu:
    """Works on a copy of images/, so that no state or lock file lands in the checkout."""

    def __init__(self, network: Network, folder: Path, variables: dict[str, str]) -> None:
        self._network = network
        ignored = shutil.ignore_patterns(".terraform*", "*.tfstate*", "node_modules")
        shutil.copytree(paths.REPO / "images", folder / "images", ignore=ignored)
        self.modules = self.root = folder / "images/tofu"
        blocks = "".join(
            f"filesystem_mirror {{ path = {json.dumps(str(m))} }}\n" for m in mirrors()
        )
        (folder / "tofurc").write_text(f"provider_installation {{\n{blocks}}}\n")
        self.variables = AWS_VARIABLES | variables
        self.variables |= {"TF_CLI_CONFIG_FILE": str(folder / "tofurc"), "TF_IN_AUTOMATION": "1"}

    def init(self, root: str) -> None:
        """Later commands run in this folder of images/tofu."""
        self.root = self.modules / root
        self.run("init", "-input=false")

    def set(self, **inputs: Any) -> None:
        """Gives the root module's variables these values, in place of all earlier ones."""
        (self.root / "test.auto.tfvars.json").write_text(json.dumps(inputs))

    def command(self, *argv: Arg) -> list[Arg]:
        tofu: list[Arg] = [TOOLS / "bin/tofu", f"-chdir={self.root}"]
        return [*assignments(self.variables | {"TF_CLI_ARGS": "-no-color"}), *tofu, *argv]

    def run(self, *argv: Arg, check: bool = True) -> Result:
        result = run(self._network.command(self.command(*argv)), check=check, timeout=1500)
        if argv[0] in ("plan", "apply"):
            assert not SECRET.search(result.stdout + result.stderr)
        return result

    def apply(self, *argv: Arg, check: bool = True) -> Result:
        return self.run("apply", "-auto-approve", "-input=false", *argv, check=check)

    def destroy(self, *argv: Arg, check: bool = True) -> Result:
        return self.apply("-destroy", *argv, check=check)

    def assert_no_changes(self) -> None:
        plan = self.run("plan", "-input=false", "-detailed-exitcode", check=False)
        assert plan.returncode == 0, plan.stdout + plan.stderr

    def outputs(self) -> dict[str, Any]:
        listed = json.loads(self.run("output", "-json").stdout)
        return {name: output["value"] for name, output in listed.items()}
