"""Compares compiled random kernels, bit for bit, with CPython running the same source.

python tests/support/differential.py FIRST_SEED COUNT [STATEMENTS] [--odd-widths | --on=FILTER]
"""

import linecache
import os
import sys
import time
from unittest import mock

import numpy as np

import offload as ol
from offload import system
from offload.errors import KernelError
from offload_host import cpu
from random_kernels import generate

if (
    _widest := cpu.all_levels(system.architecture()).get("avx512")
) and "avx512" not in cpu.levels():
    # The same decisions as for AVX-512, in this CPU's own instructions.
    _own = next(iter(cpu.levels().values()))
    cpu.levels()["emulated"] = _widest._replace(name="emulated", llvm_cpu=_own.llvm_cpu)
_LEVEL_FOR = {level.vector_bits // 32: level.name for level in cpu.levels().values()}
NATIVE_WIDTHS = [
    {"cpu": _LEVEL_FOR.get(lanes, cpu.default_level().name), "lanes": lanes} for lanes in (16, 8, 4)
]
ODD_WIDTHS = [{"lanes": 1}, {"lanes": 2}, {"lanes": 64}, {}, {"cpu": NATIVE_WIDTHS[0]["cpu"]}]


def define(source, name="kernel"):
    """A function from text, kept as a notebook keeps a cell."""
    filename, namespace = f"<generated {hash(source)}>", {}
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


def outcome(case, function, options):
    """The arguments after the launch, or the fault that ended it."""
    arguments = [copy_with_strides(a) if isinstance(a, np.ndarray) else a for a in case.arguments]
    host = {key: value for key, value in options.items() if key != "on"}
    kernel = ol.kernel(function, math="strict", overflow=case.overflow, options={"host": host})
    try:
        kernel.over(case.shape, group=case.group, on=options.get("on"))(*arguments)
    except KernelError as error:
        return error
    return arguments


def copy_with_strides(array):
    step = array.strides[-1] // array.itemsize
    copy = np.empty((*array.shape[:-1], array.shape[-1] * abs(step)), array.dtype)[..., ::step]
    copy[...] = array
    return copy


def same_bits(first, second):
    first, second = np.ascontiguousarray(first), np.ascontiguousarray(second)
    if first.dtype.kind == "f":  # a nan's payload is not promised
        first, second = (np.where(np.isnan(side), np.nan, side) for side in (first, second))
    return first.tobytes() == second.tobytes()


def check(seed, statements, widths):
    """Returns whether the kernel ran to its end. Raises on a mismatch."""
    case = generate(seed, statements)
    function = define(case.source)
    try:
        with mock.patch.dict(os.environ, OFFLOAD_INTERPRET="1"), ol.init():
            expected = outcome(case, function, {})
        with ol.init():
            for options in widths:
                actual = outcome(case, function, options)
                if isinstance(expected, KernelError) or isinstance(actual, KernelError):
                    # Which work-item faults first is not promised, so only a lone one's line is.
                    agree = isinstance(expected, KernelError) and isinstance(actual, KernelError)
                    agree = agree and (case.shape != (1,) or expected.lineno == actual.lineno)
                else:
                    agree = all(map(same_bits, expected, actual))
                assert agree, f"{options}:\nexpected {expected!r}\nactual {actual!r}"
    except Exception as error:
        error.add_note(
            f"seed {seed}, {case.shape} in groups of {case.group}, {case.overflow=}:\n{case.source}"
        )
        raise
    return not isinstance(expected, KernelError)


def main():
    widths = ODD_WIDTHS if "--odd-widths" in sys.argv else NATIVE_WIDTHS
    widths = [{"on": word[5:]} for word in sys.argv if word.startswith("--on=")] or widths
    first, count, statements = [*(int(word) for word in sys.argv[1:] if word.isdecimal()), 8][:3]
    start, finished, failures = time.perf_counter(), 0, []
    for seed in range(first, first + count):
        try:
            finished += check(seed, statements, widths)
        except Exception as error:
            failures.append(seed)
            print(f"{error!r}", *error.__notes__, sep="\n", flush=True)
    seconds = time.perf_counter() - start
    print(f"{count} kernels for {widths} in {seconds:.0f} s: {finished} ended with no fault")
    print(f"mismatches: {failures}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
