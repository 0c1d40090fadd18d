"""`cargo install --git`, which builds the last commit and not the working tree."""

import os
import subprocess
from pathlib import Path

from harness import paths
from packaged.machine import blank_machine


def test_the_one_file_that_it_installs_makes_a_node(tmp_path: Path) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "MUSTER_AGENT_FILE"}
    if build_folder := variables.get("CARGO_TARGET_DIR"):
        variables["CARGO_TARGET_DIR"] = str(paths.REPO / build_folder)
    install = ["cargo", "install", "--locked", "--git", paths.REPO.as_uri(), "muster"]
    subprocess.run([*install, "--root", tmp_path], cwd=tmp_path, env=variables, check=True)
    assert [file.name for file in (tmp_path / "bin").iterdir()] == ["muster"]

    with blank_machine() as machine:
        machine.run("install", machine.receive(tmp_path / "bin/muster"), "/usr/local/bin")
        machine.run("systemd-run", "--unit=muster", "muster", "serve")
        machine.wait_for_coordinator()
        machine.bring_up_a_node()
        assert machine.served_agents().keys() == {"amd64"}
