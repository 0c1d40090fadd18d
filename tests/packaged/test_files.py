"""What a release holds, and what its command refuses. These boot nothing."""

import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness.commands import run
from packaged.release import Release, package

SHARED = {
    "bin/muster",
    "lib/systemd/system/muster.service",
    "lib/sysusers.d/muster.conf",
    "share/bash-completion/completions/muster",
    "share/doc/muster/third-party-licences",
    "share/fish/vendor_completions.d/muster.fish",
}
PAGES = ["muster", "muster-serve", "muster-node-approve", "muster-agent"]


def test_the_checksums_cover_every_file(release: Release) -> None:
    checked = run(["env", "-C", release.folder, "sha256sum", "--check", "SHA256SUMS"]).stdout
    files = {file.name for file in release.folder.iterdir()} - {"SHA256SUMS"}
    assert set(checked.splitlines()) == {f"{name}: OK" for name in files}


def test_the_tarball_holds_the_manual_and_belongs_to_root(release: Release) -> None:
    with tarfile.open(release.file("*.tar.gz")) as archive:
        members = {member.name.partition("/")[2]: member for member in archive}
        page = archive.extractfile(members["share/man/man1/muster-agent.1"])
        assert page
        assert rb"\-\-token\-file <FILE>" in page.read()
    own = {"share/doc/muster/LICENSE", "share/zsh/site-functions/_muster"}
    assert members.keys() >= SHARED | own | {f"share/man/man1/{page}.1" for page in PAGES}
    assert {(member.uid, member.mode & 0o022) for member in members.values()} == {(0, 0)}


def test_the_licences_are_those_of_what_is_linked(release: Release) -> None:
    member = "*/third-party-licences"
    text = run(["tar", "-xOf", release.file("*.tar.gz"), "--wildcards", member]).stdout
    crates = set(re.findall(r"^(\S+) v\d\S*: LICENSE", text, re.MULTILINE))
    assert crates >= {"ring", "rustls", "axum", "rusqlite"}
    assert not crates & {"proptest", "clap_derive"}
    assert "Permission is hereby granted, free of charge" in text


def test_the_deb_holds_the_manual_and_nothing_below_var(release: Release) -> None:
    listing = run(["dpkg-deb", "--contents", release.file("*.deb")]).stdout
    files = {
        line.split()[-1].removeprefix("./").removeprefix("usr/") for line in listing.splitlines()
    }
    own = {"share/doc/muster/copyright", "share/zsh/vendor-completions/_muster"}
    assert files >= SHARED | own | {f"share/man/man1/{page}.1.gz" for page in PAGES}
    assert "var/" not in files


@pytest.mark.parametrize(
    ("name", "source", "refusal"),
    [
        ("muster-agent-amd64", "muster", "muster-agent-amd64 is not static"),
        ("muster-agent-arm64", "muster-agent-amd64", "muster-agent-arm64 is not a program for"),
    ],
)
def test_a_wrong_agent_is_refused(
    release: Release, tmp_path: Path, name: str, source: str, refusal: str
) -> None:
    programs = release.copy_programs(tmp_path / "programs")
    shutil.copy(programs / source, programs / name)
    built = package(programs, "--out", tmp_path / "out")
    assert (built.returncode, refusal in built.stderr) == (1, True), built.stderr
    assert not (tmp_path / "out").exists()


def test_a_missing_agent_is_named_and_fails_a_full_release(
    release: Release, tmp_path: Path
) -> None:
    programs, out = release.copy_programs(tmp_path / "programs"), tmp_path / "out"
    full = package(programs, "--out", out, "--all")
    assert full.returncode == 1
    assert "--all needs an agent for arm64" in full.stderr

    partial = package(programs, "--out", out)
    assert partial.stdout == f"{out}\n"
    assert "lacks an agent for arm64" in partial.stderr
    assert "is not an empty folder" in package(programs, "--out", out).stderr
