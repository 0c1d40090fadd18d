"""A machine with the agent on it and no coordinator, for `muster-agent apply` and `check`."""

import json
import os
from functools import cache
from pathlib import Path

from harness import paths
from harness.commands import Arg, Result
from harness.coordinator import Json, find_binary
from harness.lab import Lab

AGENT = "/opt/lab/muster-agent"


@cache
def find_agent() -> Path:
    """`MUSTER_AGENT_FILE`, or else the static agent that the coordinator's build made."""
    if given := os.environ.get("MUSTER_AGENT_FILE"):
        return Path(given).resolve(strict=True)
    find_binary()
    target = paths.REPO / os.environ.get("CARGO_TARGET_DIR", "target")
    return max(target.glob("static-agent/*/agent/muster-agent"), key=os.path.getmtime)


class Host:
    """Off until `boot`, so that a test can prepare `node.disk` first."""

    def __init__(self, lab: Lab, name: str = "host") -> None:
        self.lab = lab
        self.node = lab.add_node(name)
        self.node.share(find_agent(), AGENT)

    def boot(self) -> None:
        self.node.boot()
        self.node.wait_for_user_data()

    def agent(self, *argv: Arg, check: bool = True, stdin: str = "") -> Result:
        return self.node.run(AGENT, *argv, check=check, stdin=stdin)

    def apply(self, section: Json | str, *options: str, check: bool = True) -> Result:
        text = section if isinstance(section, str) else json.dumps(section)
        return self.agent("apply", "-f", "-", *options, check=check, stdin=text)

    def converge(self, section: Json | str) -> list[str]:
        """Applies `section`, and holds it to what every resource promises. Returns the changes."""
        foreseen = self.apply(section, "--dry-run").stdout
        assert self.apply(section, "--dry-run").stdout == foreseen, "a dry run changed something"
        made = self.apply(section).stdout.splitlines()
        assert bool(foreseen) == bool(made), f"foreseen:\n{foreseen}\nmade:\n{made}"
        again = self.apply(section).stdout
        assert not again, f"a second run changed:\n{again}"
        return made
