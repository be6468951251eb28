"""Builds the pages' editor with npm, when the package is built. Without it the pages have a text area."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class EditorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (npm := shutil.which("npm")) is None:
            self.app.display_warning("npm was not found, so the pages will have a plain text area.")
            return
        for arguments in (["ci", "--ignore-scripts"], ["run", "build"]):
            if subprocess.run([npm, *arguments], cwd=Path(self.root) / "editor").returncode:
                self.app.display_warning("npm failed, so the pages will have a plain text area.")
                return
