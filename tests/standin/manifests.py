"""Applies the files of a manifests folder whenever they change."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from standin.runtime import Failure


class Applier:
    def __init__(self, kubeconfig: Path) -> None:
        self._kubeconfig = kubeconfig
        self._applied: dict[Path, str] = {}

    def sync(self, files: Iterable[Path], *, prune: bool) -> None:
        """With `prune`, the objects of a file that is gone are deleted."""
        current = {file: file.read_text() for file in sorted(files)}
        for file in self._applied.keys() - current.keys():
            if prune:
                self._kubectl(["delete", "--ignore-not-found"], self._applied[file])
            del self._applied[file]
        if changed := {f: text for f, text in current.items() if self._applied.get(f) != text}:
            self._kubectl(["apply", "--server-side"], *changed.values())
            self._applied |= changed

    def _kubectl(self, verb: list[str], *documents: str) -> None:
        # The leading separator keeps kubectl from reading the whole stream as JSON.
        result = subprocess.run(
            ["kubectl", f"--kubeconfig={self._kubeconfig}", *verb, "--filename=-"],
            input="".join(f"---\n{document}\n" for document in documents),
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise Failure(f"cannot {verb[0]} manifests: {result.stderr.strip()}")
