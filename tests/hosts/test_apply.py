import json

import pytest

from harness.host import Host

pytestmark = pytest.mark.ci


def test_local_apply(host: Host) -> None:
    host.boot()
    section = "host:\r\n  run:\r\n    - echo $MUSTER_VAR_SITE >>/srv/site\r\nvars: {site: a}\r\n"

    foreseen = host.apply(section, "--dry-run", "-o", "json")
    assert [change["kind"] for change in json.loads(foreseen.stdout)] == ["script"]
    assert not host.node.succeeds("test", "-e", "/var/lib/muster")

    assert host.apply(section, "--var", "site=b").stderr == "1 change made\n"
    assert host.apply(section).stderr == "no changes made\n"
    assert host.node.read("/srv/site") == "b\n"

    refused = host.apply("run: [touch /srv/early]\nfiels: []\n", check=False)
    assert refused.returncode == 1
    assert (
        "<stdin>:2:1: error: fiels: unknown field `fiels`; did you mean `files`?" in refused.stderr
    )
    assert not host.node.succeeds("test", "-e", "/srv/early")
