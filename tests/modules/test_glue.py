"""The script between OpenTofu or Pulumi and the CLI."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness import paths
from harness.commands import Result, run

CREATED = "2026-01-01T00:00:00.5Z"
AWKWARD = 'Ann\'s "$(echo x)" `echo y` \\ * ü\nsecond line\n'
# Answers as a coordinator with one cluster would, and otherwise prints its arguments.
MUSTER = """#!/bin/sh
case "$1 $2" in
  "get clusters") echo '[{"name": "demo", "createdAt": "2026-01-01T00:00:00.5Z"}]' ;;
  "get tokens") echo '[{"name": "a", "uses": 1}, {"name": "a", "uses": 0}]' ;;
  *) printf '%s\\0' "$@" ;;
esac
"""


def glue(folder: Path, step: str, request: str) -> Result:
    (folder / "muster").write_text(MUSTER)
    (folder / "muster").chmod(0o755)
    script = paths.REPO / "images/tofu/glue.sh"
    command = ["env", "-i", f"PATH={folder}:/usr/bin:/bin", "sh", str(script), step]
    return run(command, stdin=request, check=False)


def test_text_reaches_the_cli_as_it_is(tmp_path: Path) -> None:
    def arguments(step: str, **request: object) -> list[str]:
        asked = json.dumps({"cluster": "demo", "created": CREATED, **request})
        return glue(tmp_path, step, json.dumps({"request": asked})).stdout.split("\0")[:-1]

    applied = arguments("apply", spec=AWKWARD, set={"a": AWKWARD, "b": ""})
    assert applied == [
        "apply",
        "--overwrite",
        f"--set=a={AWKWARD}",
        "--set=b=",
        f"--file={AWKWARD}",
    ]
    asked = {"pool": "p", "name": "a", "format": None, "merge": AWKWARD, "vars": {"v": AWKWARD}}
    assert arguments("user-data", **asked) == [
        *("user-data", "-o", "json", "--name=a", f"--merge={AWKWARD}", f"--var=v={AWKWARD}"),
        *("--var=muster_generation=2", "--", "demo/p"),
    ]


def test_another_cluster_of_the_same_name_is_not_deleted(tmp_path: Path) -> None:
    def delete(created: str) -> str:
        return glue(tmp_path, "delete", json.dumps({"cluster": "demo", "created": created})).stdout

    assert (delete("earlier"), delete(CREATED)) == ("", "delete\0--yes\0--\0demo\0")


def test_a_kubeconfig_is_due_each_time_that_half_of_its_days_have_passed(tmp_path: Path) -> None:
    def halves() -> int:
        return (datetime.now(UTC) - datetime(2026, 1, 1, tzinfo=UTC)) // timedelta(days=5)

    before = halves()
    found = json.loads(glue(tmp_path, "find", '{"cluster": "demo", "days": 10}').stdout)
    assert int(found["period"]) in (before, halves())
    missing = json.loads(glue(tmp_path, "find", '{"cluster": "other", "days": 10}').stdout)
    assert set(missing.values()) == {""}


@pytest.mark.parametrize("text", ["", "[]", "{"])
def test_a_request_that_is_no_object_is_refused(tmp_path: Path, text: str) -> None:
    result = glue(tmp_path, "delete", text)
    assert (result.returncode, "expected a JSON object" in result.stderr) == (1, True)
