from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.coordinator import find_binary
from modules.island import Island

pytest.register_assert_rewrite("modules.tools")

from modules.tools import Moto, Muster, Tofu  # noqa: E402


@pytest.fixture
def island() -> Iterator[Island]:
    island = Island()
    yield island
    island.close()


@pytest.fixture
def moto(island: Island, tmp_path: Path) -> Moto:
    return Moto(island, tmp_path)


@pytest.fixture
def muster(island: Island, tmp_path: Path) -> Muster:
    """A new coordinator at https://127.0.0.1:7543."""
    muster = Muster(island, find_binary(), tmp_path, tmp_path / "coordinator")
    muster.serve(tmp_path / "coordinator.log")
    return muster


@pytest.fixture
def tofu(island: Island, tmp_path: Path, request: pytest.FixtureRequest) -> Tofu:
    """Its commands find the coordinator, in a test that has one."""
    has_coordinator = "muster" in request.fixturenames
    variables = request.getfixturevalue("muster").variables if has_coordinator else {}
    return Tofu(island, tmp_path, variables)
