"""What the tests of installing and of shipping share."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
UV = (sys.executable, "-m", "uv")


def run(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def bare(programs, home):
    """An environment with no C compiler, and none of this one's settings."""
    return {"PATH": str(programs), "HOME": str(home), "LANG": os.environ.get("LANG", "C")}
