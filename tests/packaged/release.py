"""A folder that `images/release/build` has filled."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import paths
from harness.commands import Arg, Result, run

BUILD = paths.REPO / "images/release/build"
ELF_MACHINES = {"arm64": 183, "arm": 40}


@dataclass(frozen=True)
class Release:
    folder: Path

    def file(self, pattern: str) -> Path:
        [found] = self.folder.glob(pattern)
        return found

    @property
    def agents(self) -> dict[str, bytes]:
        files = self.folder.glob("muster-agent-*")
        return {file.name.removeprefix("muster-agent-"): file.read_bytes() for file in files}

    def copy_programs(self, folder: Path) -> Path:
        """Those for amd64, as `--prebuilt` takes them."""
        folder.mkdir()
        shutil.copy(self.file("muster-amd64"), folder / "muster")
        shutil.copy(self.file("muster-agent-amd64"), folder)
        return folder

    def with_other_agents(self, folder: Path) -> "Release":
        """Its agents for arm64 and arm only claim to be that, so they need no toolchain."""
        programs = self.copy_programs(folder / "programs")
        agent = self.agents["amd64"]
        for arch, machine in ELF_MACHINES.items():
            relabeled = agent[:18] + machine.to_bytes(2, "little") + agent[20:]
            (programs / f"muster-agent-{arch}").write_bytes(relabeled)
        built = package(programs, "--all", "--out", folder / "release")
        assert built.returncode == 0, built.stderr
        return Release(folder / "release")


def package(programs: Path, *options: Arg) -> Result:
    quickly = ["env", "DPKG_DEB_COMPRESSOR_LEVEL=0"]
    return run([*quickly, BUILD, "--prebuilt", programs, *options], check=False, timeout=600)
