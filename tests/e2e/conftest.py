from collections.abc import Iterator

import pytest
from playwright.sync_api import Page

from harness.browser import open_page
from harness.cluster import Cluster
from harness.coordinator import find_binary
from harness.distros import DISTROS, Distro
from harness.lab import Lab

pytest.register_assert_rewrite("e2e.checks")


@pytest.fixture(params=DISTROS)
def distro(request: pytest.FixtureRequest) -> Distro:
    return DISTROS[request.param]


@pytest.fixture
def cluster(distro: Distro) -> Iterator[Cluster]:
    """A new lab whose coordinator has the distro's binary, and no spec yet."""
    muster = find_binary()
    with Lab(distro) as lab:
        yield Cluster(lab, muster)


@pytest.fixture
def page(cluster: Cluster) -> Iterator[Page]:
    with open_page(cluster.lab.sandbox) as page:
        yield page
