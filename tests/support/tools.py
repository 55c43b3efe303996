"""Programs that some tests need. CI installs them, so there a missing one fails."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
"""Where .ci/tools puts what pip cannot install."""
_ANY_VERSION = ("ar", "g++", "gcc")


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def find_tool(name):
    """The system's own serves only where any version would. The others' versions are chosen."""
    from_wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin")
    folders = (
        [os.environ["PATH"]]
        if name in _ANY_VERSION
        else [TOOLS / "llvm/bin", TOOLS / "vulkan/bin", *from_wheels]
    )
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or missing(name)


def run_tool(name, *words, **options):
    """Its standard output."""
    result = subprocess.run(
        [find_tool(name), *map(str, words)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
