"""Where the lab finds what `tests/setup` built, and where it keeps a running lab."""

import os
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
REPO = TESTS.parent
CACHE = Path(os.environ.get("MUSTER_LAB_CACHE", "/var/cache/muster-lab")).resolve()

KUBE_BIN = CACHE / "kube/bin"
NODE_ROOT = CACHE / "root/debian"
OPENRC_LAYER = CACHE / "root/openrc"
COMPONENTS = CACHE / "root/components"

LOCK = CACHE / "lab.lock"
RUN = CACHE / "run"
