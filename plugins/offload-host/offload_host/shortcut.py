"""Builds the plan that the native launch path checks each call against."""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offload.backend import Fault, Grid
from offload.backend.target import MISSING, SMALL, Checks, Expectation, Shortcut
from offload_host import abi
from offload_host.kernel import HostKernel, failure, header
from offload_host.library import Library
from offload_host.pool import Pool
from offload_host.runtime import keep_for_good

_METH_O = 8
_ALIGNED, _WRITEABLE = 0x100, 0x400
_NEW_FUNCTION = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _definition(launch: Library) -> _MethodDefinition:
    definition = _MethodDefinition(b"launch", launch.address("offload_launch"), _METH_O)
    keep_for_good(definition)
    return definition


def make_shortcut(
    launch: Library,
    pool: Pool,
    kernel: HostKernel,
    work: bytes,
    grid: Grid,
    checks: Checks,
    explain: Callable[[Fault], Exception],
) -> Shortcut | None:
    def on_fault(report: bytes) -> None:
        error = failure(report)
        raise explain(error) if isinstance(error, Fault) else error

    expectations, guards = checks
    ranks = [expected.parameter.rank or 0 for expected in expectations if expected.parameter]
    if abi.HEADER_WORDS + len(ranks) + 2 * sum(ranks) > abi.MOST_SHORTCUT_WORDS:
        return None
    if "t" in sys.abiflags or any(g.is_item and type(g.holder) is not dict for g in guards):
        return None  # the native code relies on the GIL, and on plain dictionaries
    guards = [guard._replace(key=sys.intern(guard.key)) for guard in guards]
    records, referred = zip(*map(_check, expectations), strict=True) if expectations else ((), ())
    tables = [
        work,
        header(grid),
        _pack([(id(g.holder), id(g.key), id(g.expected), g.is_item) for g in guards]),
        _pack(records),
    ]
    at = [ctypes.cast(table, ctypes.c_void_p).value or 0 for table in tables]  # type: ignore[arg-type]
    plan = (
        pool.library.address("offload_run"),
        pool.address,
        *at[:3],
        len(guards),
        at[3],
        len(records),
    )
    kept_alive = (tables, guards, referred, on_fault, pool, kernel)
    bound = (_pack([(*plan, id(MISSING), id(on_fault))]), kept_alive)
    new_function = _NEW_FUNCTION(("PyCFunction_NewEx", ctypes.pythonapi))
    shortcut: Shortcut = new_function(ctypes.addressof(_definition(launch)), bound, None)
    return shortcut


def _pack(records: Sequence[Sequence[int]]) -> bytes:
    return b"".join(struct.pack(f"{len(record)}q", *record) for record in records)


def _check(expected: Expectation) -> tuple[tuple[int, ...], Any]:
    """An abi.CHECK, and the object that it refers to."""
    example, parameter = expected.example, expected.parameter
    kind = id(type(example))
    if parameter is None:
        return (abi.IDENTICAL, 0, 0, 0, 0, 0, id(example), 0), example
    if isinstance(example, np.ndarray):
        flags = _WRITEABLE | _ALIGNED if expected.written else 0
        largest = SMALL if parameter.small else sys.maxsize
        layout = (example.ndim, flags, parameter.unit_stride, example.itemsize, largest)
        return (abi.ARRAY, kind, id(example.dtype), *layout), example.dtype
    reading = abi.INTEGER if isinstance(example, int) else abi.BYTES
    return (reading, kind, 0, 0, 0, 0, *expected.bounds), type(example)
