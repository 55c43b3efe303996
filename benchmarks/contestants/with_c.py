"""The workloads in C, by gcc and by clang, with fast math, libmvec and OpenMP."""

import ctypes
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from contestants import BY_HAND
from workloads import shape_of

HERE = Path(__file__).resolve().parent
_NAMES = "triad dot stencil black_scholes nbody mandelbrot matmul histogram spmv clue"


def compilers():
    return [name for name in ("gcc", "clang") if shutil.which(name)]


@functools.cache
def library(compiler):
    cpu = "x86-64-v3" if os.environ.get("OFFLOAD_HOST_CPU") == "avx2" else "native"
    flags = ["-O3", f"-march={cpu}", "-ffast-math", "-fopenmp", "-shared", "-fPIC"]
    flags += ["-mprefer-vector-width=512"] * (os.uname().machine == "x86_64")
    if compiler == "clang":  # it calls the system's libmvec, and its own OpenMP
        own = Path(shutil.which(compiler)).resolve().parents[1] / "lib"
        flags += ["-fveclib=libmvec", "--sysroot=/", f"-Wl,-rpath,{own}"]
    with tempfile.TemporaryDirectory() as folder:
        sources, built = (HERE / "workloads.c", HERE / "clue.c"), f"{folder}/workloads.so"
        subprocess.run([compiler, *flags, *sources, "-o", built, "-lm"], check=True)
        return ctypes.CDLL(built)


def _to_c(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    return ctypes.c_long(value) if isinstance(value, int) else ctypes.c_float(value)


def bind(built, name, output, inputs):
    sizes = shape_of(name, output, inputs)
    return functools.partial(getattr(built, name), *map(_to_c, (*sizes, output, *inputs)))


def prepare(compiler, name, output, *inputs):
    return bind(library(compiler), name, output, inputs)


def variants():
    found = {}
    for compiler in compilers():
        named = functools.partial(functools.partial, prepare, compiler)
        found[compiler] = {name: named(name) for name in _NAMES.split()}
        found[compiler + BY_HAND] = {"mandelbrot": named("mandelbrot_in_lanes")}
    return found


def version():
    numbers = (subprocess.check_output([c, "-dumpversion"], text=True) for c in compilers())
    return ", ".join(f"{c} {n.strip()}" for c, n in zip(compilers(), numbers, strict=True))
