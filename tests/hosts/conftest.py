from collections.abc import Iterator

import pytest

from harness.distros import DISTROS
from harness.host import Host, find_agent
from harness.lab import Lab


@pytest.fixture
def host() -> Iterator[Host]:
    """A Debian machine under systemd, still off."""
    find_agent()
    with Lab(DISTROS["k0s"]) as lab:
        yield Host(lab)
