"""Builds the CPU's kernels when the package is built, and puts them in the wheel."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

BUILT = "gknn/screens/cpu/native/built"


class KernelsHook(BuildHookInterface):
    """A build that fails leaves a note of why, and a package that works on its array path."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = TemporaryDirectory()  # the source may be read-only
        folder = Path(self.root, BUILT) if version == "editable" else Path(self.scratch.name)
        command = [sys.executable, "-B", "-m", "gknn.screens.cpu.native.build", "--into", folder]
        command += ["best"] if version == "editable" else []
        settings = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(command, cwd=self.root, env=settings, stderr=subprocess.PIPE)
        if done.returncode:
            report = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
            self.app.display_warning(f"gknn's kernels could not be built:\n{report}")
            folder.mkdir(exist_ok=True)
            (folder / "failure.txt").write_text(report.splitlines()[-1], "utf-8")
        if version != "editable":
            build_data["force_include"][str(folder)] = BUILT
            build_data["tag"] = f"py3-none-{next(platform_tags())}"  # they suit any Python
            build_data["pure_python"] = False

    def finalize(self, *_: Any) -> None:
        self.scratch.cleanup()
