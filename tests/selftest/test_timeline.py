import pytest

from benchmarks.overhead import own_share
from benchmarks.timeline import instant
from harness.coordinator import Json

pytestmark = pytest.mark.ci

START = instant("2030-01-01T00:00:00Z")


def node(**spans: tuple[int, int]) -> Json:
    return {
        "steps": [
            {"name": name, "startedAt": f"2030-01-01T00:00:{a:02}Z", "durationMs": (b - a) * 1000}
            for name, (a, b) in spans.items()
        ]
    }


def test_work_during_a_download_is_not_counted() -> None:
    alone = node(download=(1, 5), files=(2, 6), ready=(7, 20))
    assert own_share(START, alone, [alone]) == 3


def test_waiting_is_counted_unless_another_node_is_at_work() -> None:
    founder = node(ready=(4, 10))
    worker = node(waiting=(1, 11), ready=(11, 20))
    assert own_share(START, worker, [founder, worker]) == 5
