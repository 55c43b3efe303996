"""The host on AArch64: a real Python for it, emulated. .ci/tools installs both."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig

import pytest

from backends import SUITE
from tools import TOOLS, missing

PLATFORMS = ("--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64")
SAMPLE = (
    "(not test_math or stay_within and (-sin- or -exp- or -erf-)) "
    "and (not (each_operation or arithmetic_is) or f4) and (not test_lifecycle or fork) "
    "and (not (test_ndarrays or test_overflow or test_algorithms) or kalman or divide or sort)"
)
"""A third of the ten minutes that the whole suite takes, which EVERY_TARGET=1 asks for."""


@pytest.mark.timeout(1800)
def test_the_conformance_suite_passes(command, tmp_path):
    prefix, qemu = TOOLS / "aarch64", TOOLS / "qemu/usr/bin/qemu-aarch64-static"
    if not (prefix.exists() and qemu.exists()):
        missing("qemu, with a Python for AArch64,")
    native = [f"{n}=={importlib.metadata.version(n)}" for n in ("numpy", "llvmlite")]
    command("-m", "pip", "install", "--only-binary=:all:", *PLATFORMS, "--target=site", *native)
    python = tmp_path / "python"  # -0 makes it sys.executable, for the tests that start another
    python.write_text(
        "#!/bin/sh\n"
        f"export PYTHONHOME={prefix} PYTHONPATH={tmp_path}/site:{sysconfig.get_path('purelib')}\n"
        f"exec {qemu} -cpu cortex-a72 -L {prefix}/aarch64-conda-linux-gnu/sysroot -0 {python} "
        f'{prefix}/bin/python3.{sys.version_info.minor} "$@"\n'
    )
    python.chmod(0o755)
    # The default import mode would put this machine's NumPy before the one for AArch64.
    words = [*SUITE, "offload.testing", "--offload-small", "-vv", "--import-mode=importlib"]
    words += [] if os.environ.get("EVERY_TARGET") else ["-k", SAMPLE]
    arch = "import offload; print(offload.device().arch)"
    assert subprocess.check_output([python, "-c", arch], text=True) == "aarch64\n"
    result = subprocess.run([python, *words], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert result.stdout.count("PASSED") > 150
