"""The manual's links lead somewhere, and it names every command."""

import re
from pathlib import Path

import pytest

from harness import paths
from harness.commands import run
from harness.coordinator import find_binary

pytestmark = pytest.mark.ci


def git(*arguments: str) -> list[str]:
    return run(["git", "-C", paths.REPO, *arguments]).stdout.splitlines()


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    found: set[str] = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchor, repeats = slug, 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def test_relative_links_resolve() -> None:
    links = [
        (name, link)
        for name in git("ls-files", "*.md")
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(paths.REPO / name))
    ]
    assert links
    assert [(name, link) for name, link in links if not resolves(paths.REPO / name, link)] == []


def test_pages_that_the_source_names_exist() -> None:
    mentions = git("grep", "-I", "--only-matching", "-E", r"docs/[A-Za-z0-9_-]+\.md")
    assert [it for it in mentions if not (paths.REPO / it.rpartition(":")[2]).exists()] == []


def test_the_cli_page_has_every_command() -> None:
    listing = run([find_binary(), "--help"]).stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = set(re.findall(r"(?m)^  (\S+)", listing)) - {"help"}
    assert "serve" in commands
    page = (paths.REPO / "docs/cli.md").read_text()
    assert commands - set(re.findall(r"`muster ([a-z-]+)", page)) == set()
