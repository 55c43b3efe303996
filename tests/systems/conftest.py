"""Real Pythons for other systems: Windows under Wine, AArch64 under qemu. .ci/tools has both."""

import compileall
import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile

import pytest

import offload as ol
from tools import TOOLS, missing

PURE = sysconfig.get_path("purelib")
"""Where offload itself is installed, with all else that needs no compiler."""


def install_wheels(folder, *platforms, extra=()):
    names = ["numpy", "llvmlite", *["backports.zstd"] * (sys.version_info < (3, 14))]
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    words = ["install", "-q", "--no-compile", "--only-binary=:all:", f"--target={folder}"]
    words += [f"--platform={name}" for name in platforms]
    subprocess.run([sys.executable, "-m", "pip", *words, *pins, *extra], check=True)


def runner(start, folder, environment):
    def run(*words, **variables):
        result = subprocess.run(
            [*map(str, start), *map(str, words)],
            env=environment | {name: str(value) for name, value in variables.items()},
            cwd=folder,
            input="",  # Python under Wine needs a pipe
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert result.returncode == 0, result.stdout[-8000:] + result.stderr
        return result.stdout

    run.folder = folder
    return run


@pytest.fixture(scope="session")
def windows(tmp_path_factory, isolated):
    """Wine takes this machine's paths as they are, on its drive Z."""
    home, folder = TOOLS / "windows", tmp_path_factory.mktemp("windows")
    if not (home.exists() and shutil.which("wine")):
        missing("Wine, with a Python for Windows,")
    install_wheels(folder / "site", "win_amd64", extra=["colorama"])
    (folder / "site/_wmi.py").write_text("raise ImportError")  # Wine 8 aborts on `platform`'s query
    with tempfile.TemporaryDirectory() as prefix:
        environment = {name: v for name, v in os.environ.items() if not name.startswith("XDG_")}
        del environment["OFFLOAD_CACHE"]  # the default is within the prefix
        environment |= {
            "WINEPREFIX": prefix,
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",  # NumPy needs Microsoft's own
            "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
            "PYTHONPATH": f"Z:{folder}/site;Z:{PURE}",
        }
        # Wine's services would otherwise start with each program, and hold its pipes open.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        manage = functools.partial(subprocess.run, env=environment, timeout=300, **quiet)
        manage(["wineserver", "--persistent"], check=True)
        try:
            manage(["wine", "wineboot", "--init"], check=True)
            yield runner(["wine", home / "python.exe"], folder, environment)
        finally:
            manage(["wineserver", "--kill"])  # that of this prefix alone
            manage(["wineserver", "--wait"])


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory, isolated):
    """`QEMU_CPU` chooses the core, and `EXTRA_PATH` comes first on the path."""
    home, qemu = TOOLS / "aarch64", TOOLS / "qemu/usr/bin/qemu-aarch64-static"
    if not (home.exists() and qemu.exists()):
        missing("qemu, with a Python for AArch64,")
    folder = tmp_path_factory.mktemp("aarch64")
    install_wheels(folder / "site", "manylinux_2_28_aarch64", "manylinux2014_aarch64")
    # The emulator would be slow to do this.
    compileall.compile_dir(folder / "site", rx=re.compile("/(tests|f2py)/"), quiet=1)
    python = folder / "python"  # -0 makes it sys.executable, for what starts another
    python.write_text(
        "#!/bin/sh\n"
        f"export PYTHONHOME={home} PYTHONPATH=${{EXTRA_PATH:+$EXTRA_PATH:}}{folder}/site:{PURE}\n"
        f"exec {qemu} -L {home}/aarch64-conda-linux-gnu/sysroot -0 {python} "
        f'{home}/bin/python3.{sys.version_info.minor} "$@"\n'
    )
    python.chmod(0o755)
    return runner([python], folder, os.environ | {"QEMU_CPU": "neoverse-n1"})


@pytest.fixture(scope="session")
def built_here(tmp_path_factory, isolated):
    import any_system_kernels

    path = tmp_path_factory.mktemp("built") / "kernels.fat"
    path.write_bytes(ol.build(any_system_kernels, ["x86_64", "aarch64"]))
    return path
