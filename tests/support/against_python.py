"""Compares compiled random kernels, bit for bit, with CPython running their untouched source.

python tests/support/against_python.py FIRST_SEED COUNT [--on=FILTER | --backend=NAME] [--jobs=N]
"""

import argparse
import collections
import contextlib
import functools
import gc
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import offload as ol
import oracle
import overflows
from backends import environment_for
from differential import NATIVE_WIDTHS, define, same_bits
from offload.errors import KernelError
from other_schedules import transformed
from plain_python import KINDS, generate

_HOST_OPTIONS = [{}, {}, {}, {}, {"lanes": 1}, *NATIVE_WIDTHS[:2]]
_DISABLE = "OFFLOAD_DISABLE_PASSES"
_SWITCHED_OFF = [*[""] * 8, *["fuse-maps,fuse-filters,in-place"] * 2, "placement"]
"""Then each array is computed at once in memory of its own, or all that memory is the arena's."""
_SEEDS_FOR_A_PROCESS = 250
_DEVICES = {
    "cuda": "cuda",
    "rocm": "rocm",
    "opencl": "opencl",
    "pocl": "opencl",
    "vulkan": "vulkan",
    "interpreter": "host",
}
AGREED, RAISED_TOO, RAISED_ON_OVERFLOW = "agreed", "raised as CPython did", "raised on an overflow"
REFUSED_UNREACHED = "refused for a constant that does not fit, on a line that never ran"


def check(seed, on="host", kinds=KINDS, most_statements=5, always=()):
    """Returns how the kernel ended. Raises on a mismatch."""
    case = generate(seed, 1 + seed % most_statements, kinds, always)
    try:
        disabled = os.environ.get(_DISABLE) or _SWITCHED_OFF[seed % len(_SWITCHED_OFF)]
        is_transformed = seed % len(_HOST_OPTIONS) in (1, 2)
        schedule = transformed(seed) if is_transformed else contextlib.nullcontext()
        with mock.patch.dict(os.environ, {_DISABLE: disabled}), schedule:
            return _compare(case, seed, on)
    except Exception as error:
        error.add_note(f"seed {seed}, {case.shape} in groups of {case.group}:\n{case.source}")
        raise


def _compare(case, seed, on):
    launch, watcher = (case.shape, case.group, case.arguments), overflows.Watcher()
    expected, errors = oracle.run(case.source, *launch)
    oracle.run(overflows.watched(case.source), *launch, watcher.names())
    must_raise = errors or watcher.passed_64_bits
    # Most kernels that wrap are told to, or their other results would never be compared.
    wraps = watcher.wrapped and not (must_raise or watcher.wrapped_loudly) and seed % 4 > 0
    may_overflow = (watcher.wrapped and not wraps) or watcher.passed_64_bits or watcher.left_float32
    function = define(case.source)
    actual = case.arguments(function.__globals__)
    kernel = ol.kernel(
        function,
        checked=bool(errors or may_overflow or seed % 6 or "try:" in case.source),
        math=case.math,
        options={"host": _HOST_OPTIONS[seed % len(_HOST_OPTIONS)]},
        **{"overflow": "wrap"} if wraps else {},
    )
    try:
        kernel.over(case.shape, group=case.group, on=on)(*actual)
    except KernelError as error:
        # In a group, the others go on from what the first to fail has left unwritten.
        if isinstance(error, tuple(errors)) or (errors and case.group):
            return RAISED_TOO
        if may_overflow and isinstance(error, OverflowError):
            return RAISED_ON_OVERFLOW
        raise AssertionError(f"only the compiled kernel raised {error!r}") from error
    except ol.CompileError as error:
        if "does not fit" in str(error) and OverflowError in errors:
            return RAISED_TOO
        if "does not fit" in str(error) and not _is_reached(error.lineno, case.source, launch):
            return REFUSED_UNREACHED
        raise
    assert not errors, f"only CPython raised {errors}"
    assert not watcher.wrapped_loudly, "an overflow went unreported"
    for name, ours, theirs in zip(function.__code__.co_varnames, actual, expected, strict=False):
        if isinstance(ours, np.ndarray):
            agree = _agree(name, ours, theirs, watcher)
            assert agree, f"{name}: expected\n{theirs}\nactual\n{ours}"
    return AGREED


def _is_reached(line, source, launch):
    lines, visits = source.splitlines(), []
    text = lines[line - 1]
    lines.insert(line - 1, text.removesuffix(text.lstrip()) + "visit(0)")
    oracle.run("\n".join(lines), *launch, {"visit": visits.append})
    return bool(visits)


def _agree(name, ours, theirs, watcher):
    if name != "rough":
        return same_bits(ours, theirs)
    # Below its range a float32 loses its digits, and its root or logarithm shows that.
    relative, absolute = (1e-2, 1e-18) if watcher.left_float32 else (2e-4, 1e-37)
    return np.allclose(ours, theirs, rtol=relative, atol=absolute, equal_nan=True)


def _check_all(seeds, **how):
    """How each ended: None for a mismatch, whose text is printed."""
    gc.freeze()
    gc.set_threshold(200_000)  # a compilation makes many objects, and few cycles
    endings = {}
    for seed in seeds:
        try:
            endings[seed] = check(seed, **how)
        except Exception as error:
            endings[seed] = None
            print(*traceback.format_exception(error, limit=-3), sep="", flush=True)
    print(f"seeds {seeds[0]} to {seeds[-1]} are done", flush=True)
    return endings


def _environment(backend, folder):
    """With an empty cache, so that every kernel is compiled."""
    cache = {"OFFLOAD_CACHE": str(folder / "cache")}
    if backend in (None, "interpreter"):
        return cache | ({"OFFLOAD_INTERPRET": "1"} if backend else {})
    return environment_for(backend, folder) | cache


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--on", default="host", help="a device that is here")
    parser.add_argument("--backend", choices=_DEVICES, help="the tests' own driver for this one")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes compile at once")
    parser.add_argument("--statements", type=int, default=5, help="the most that are drawn")
    parser.add_argument("--without", action="append", default=[], choices=KINDS)
    parser.add_argument("--always", action="append", default=[], choices=KINDS)
    return parser.parse_args()


def main():
    given = _arguments()
    seeds, start = range(given.first, given.first + given.count), time.perf_counter()
    work = functools.partial(
        _check_all,
        on=_DEVICES.get(given.backend, given.on),
        kinds=[kind for kind in KINDS if kind not in given.without],
        most_statements=given.statements,
        always=given.always,
    )
    size = min(_SEEDS_FOR_A_PROCESS, -(-given.count // given.jobs))
    batches = [seeds[at : at + size] for at in range(0, given.count, size)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(_environment(given.backend, Path(folder)))
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(given.jobs, context, max_tasks_per_child=1) as pool:
            endings = dict(collections.ChainMap(*pool.map(work, batches)))
    counts = collections.Counter(filter(None, endings.values()))
    summary = ", ".join(f"{count} {ending}" for ending, count in counts.most_common())
    place, seconds = given.backend or given.on, time.perf_counter() - start
    print(f"{given.count} kernels on {place} in {seconds:.0f} s: {summary}")
    print(f"mismatches: {sorted(seed for seed, ending in endings.items() if ending is None)}")
    return None in endings.values()


if __name__ == "__main__":
    sys.exit(main())
