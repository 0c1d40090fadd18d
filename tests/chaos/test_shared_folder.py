import fcntl
import shutil
import subprocess
from collections.abc import Iterator

import pytest

from harness import paths, processes
from harness.coordinator import BINARY, PORT, Coordinator, find_binary
from harness.distros import K0S
from harness.lab import Lab
from harness.waiting import wait_for

REFUSAL = "another coordinator is running on"
RACES = 20


@pytest.fixture
def lab() -> Iterator[Lab]:
    with Lab(K0S) as lab:
        yield lab


def test_a_second_coordinator_is_refused_and_touches_nothing(lab: Lab) -> None:
    first = Coordinator(lab.sandbox, find_binary())
    first.start()
    # What the first may be in the middle of writing, and a start would clear away.
    for folder in (first.data, first.data / "artifacts"):
        (folder / "partial-Ab12Cd").write_text("under way")

    def files() -> dict[str, bytes]:
        return {str(path): path.read_bytes() for path in first.data.rglob("*") if path.is_file()}

    before = files()
    second = first.run("serve", f"--listen=:{PORT + 1}", check=False, timeout=20)

    assert (second.returncode, f"{REFUSAL} {first.data}" in second.stderr) == (1, True)
    assert files() == before
    assert first.get("clusters") == []


def test_of_two_that_start_at_once_on_an_empty_folder_exactly_one_serves(lab: Lab) -> None:
    muster, gate = Coordinator(lab.sandbox, find_binary()), paths.RUN / "gate"

    def race() -> None:
        started: dict[subprocess.Popen[bytes], int] = {}
        with gate.open("w") as closed:
            fcntl.flock(closed, fcntl.LOCK_EX)
            for port in (PORT, PORT + 1):
                serve = f"{BINARY} serve --data-dir={muster.data} --listen=127.0.0.1:{port}"
                script = f"echo waiting; flock --shared {gate} true; exec {serve}"
                (log := paths.RUN / f"racer-{port}.log").write_text("")
                started[lab.sandbox.spawn(["sh", "-c", script], log)] = port
                wait_for("it to wait at the gate", log.read_text, interval=0.01)

        [loser] = wait_for("one to give up", lambda: [it for it in started if it.poll()])
        assert REFUSAL in (paths.RUN / f"racer-{started.pop(loser)}.log").read_text()
        [(winner, port)] = started.items()
        log = paths.RUN / f"racer-{port}.log"
        wait_for("the other to serve", lambda: "is running." in log.read_text(), interval=0.05)
        # The token, the CA and the address in the folder are all the winner's.
        assert muster.get("clusters") == []
        assert f":{port}" in (muster.data / "urls").read_text()
        [server] = processes.children(winner.pid)
        processes.end(server)
        winner.wait()

    for _ in range(RACES):
        race()
        shutil.rmtree(muster.data)
