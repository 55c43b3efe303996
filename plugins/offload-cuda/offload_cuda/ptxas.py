"""NVIDIA's assembler, where it is installed."""

import functools
import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from offload import system
from offload.errors import CompileError

ADVICE = 'install the ptxas extra, with pip install ".[ptxas]" in a clone of offload'
if system.IS_MACOS:
    ADVICE = "there is none for macOS, so use Linux or Windows"


@functools.cache
def find() -> str | None:
    wheels = getattr(importlib.util.find_spec("nvidia"), "submodule_search_locations", None) or ()
    folders = [str(folder) for root in wheels for folder in sorted(Path(root).glob("*/bin"))]
    folders += [
        f"{os.environ[name]}/bin" for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ
    ]
    return shutil.which("ptxas", path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))


def knows(arch: str) -> bool:
    return (path := find()) is not None and f"'{arch}'" in _help(path)


@functools.cache
def _help(path: str) -> str:
    return subprocess.run([path, "--help"], capture_output=True, text=True).stdout


def assemble(ptx: bytes, arch: str) -> tuple[bytes, str]:
    """The cubin, and what ptxas says of each kernel."""
    if (path := find()) is None:
        raise CompileError(f"NVIDIA's figures come from ptxas; {ADVICE}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_bytes(ptx)
        words = [path, "-v", f"-arch={arch}", "kernels.ptx", "-o", "kernels.cubin"]
        result = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise CompileError(f"ptxas refuses the code for {arch}: {result.stderr.strip()[:2000]}")
        return Path(folder, "kernels.cubin").read_bytes(), result.stderr
