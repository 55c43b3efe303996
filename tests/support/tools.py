"""Programs that some tests need. CI installs them, so there a missing one fails."""

import os
import shutil
import subprocess

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def run_tool(name, *words, **options):
    """Its standard output."""
    if (path := shutil.which(name)) is None:
        missing(name)
    result = subprocess.run([path, *map(str, words)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout
