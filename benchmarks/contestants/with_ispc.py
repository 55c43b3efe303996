"""The workloads in ISPC, with fast math, at each width of gang that suits the CPU."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

from contestants.with_c import bind
from offload_host import cpu

HERE = Path(__file__).resolve().parent
_NAMES = "triad dot stencil black_scholes nbody mandelbrot matmul spmv"
_TARGETS = {
    "avx512": ("avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"),
    "avx2": ("avx2-i32x8", "avx2-i32x16"),
}


@functools.cache
def library(target):
    flags = ["-O3", "--opt=fast-math", "--pic", "--woff", f"--target={target}"]
    with tempfile.TemporaryDirectory() as folder:
        compiled, built = f"{folder}/workloads.o", f"{folder}/workloads.so"
        subprocess.run(["ispc", *flags, HERE / "workloads.ispc", "-o", compiled], check=True)
        linking = ["gcc", "-O2", "-fopenmp", "-shared", "-fPIC", HERE / "ispc_tasks.c", compiled]
        subprocess.run([*linking, "-o", built], check=True)
        return ctypes.CDLL(built)


def prepare(target, name, output, *inputs):
    return bind(library(target), name, output, inputs)


def variants():
    return {
        f"ISPC, {target.rpartition('x')[2]} wide": {
            name: functools.partial(prepare, target, name) for name in _NAMES.split()
        }
        for target in _TARGETS.get(cpu.default_level().name, ())
    }


def version():
    said = subprocess.check_output(["ispc", "--version"], text=True)
    return "ISPC " + re.search(r"\d+(\.\d+)+", said)[0]
