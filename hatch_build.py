"""Tells pip where the plugins are, since no index has them. uv reads [tool.uv.sources] instead.

This leans on pip's and hatchling's internals. If they change, the `+src` pins fail to resolve; they
never fetch a stranger's package.
"""

import os
import re
import subprocess
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PIP_SCRATCH = re.compile(r"pip-(install|req-build|wheel|download)-")


def _git(root: Path, *words: str) -> str:
    return subprocess.check_output(["git", *words], cwd=root, text=True).strip()


def _url_of(root: Path, plugin: str) -> str:
    is_scratch = any(_PIP_SCRATCH.match(folder.name) for folder in (root, root.parent))
    if not (is_scratch and (root / ".git").exists()):
        return (root / "plugins" / plugin).as_uri()
    # pip keeps the wheel but deletes the clone. The URL ends up in metadata, so drop any password.
    origin = re.sub(r"^(https?://)[^/]*@", r"\1", _git(root, "config", "remote.origin.url"))
    return f"git+{origin}@{_git(root, 'rev-parse', 'HEAD')}#subdirectory=plugins/{plugin}"


class PluginLocations(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        root = Path(self.root)
        is_from_pip, is_sdist = "PIP_BUILD_TRACKER" in os.environ, (root / "PKG-INFO").exists()
        if is_from_pip and not is_sdist:
            for extra in self.metadata.core.optional_dependencies.values():
                names = [requirement.partition("==")[0] for requirement in extra]
                extra[:] = [
                    f"{name} @ {_url_of(root, name)}" if (root / "plugins" / name).is_dir() else pin
                    for name, pin in zip(names, extra, strict=True)
                ]
