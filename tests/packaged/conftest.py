import os
import subprocess
from pathlib import Path

import pytest

from packaged.release import BUILD, Release

pytest.register_assert_rewrite("packaged.machine")


@pytest.fixture(scope="session")
def release(tmp_path_factory: pytest.TempPathFactory) -> Release:
    """`MUSTER_LAB_RELEASE`, or else a fresh build."""
    if given := os.environ.get("MUSTER_LAB_RELEASE"):
        return Release(Path(given).resolve(strict=True))
    folder = tmp_path_factory.mktemp("release")
    subprocess.run([BUILD, "--out", folder], cwd=folder, check=True)
    return Release(folder)


@pytest.fixture(scope="session")
def upgrade(release: Release, tmp_path_factory: pytest.TempPathFactory) -> Release:
    return release.with_other_agents(tmp_path_factory.mktemp("upgrade"))
