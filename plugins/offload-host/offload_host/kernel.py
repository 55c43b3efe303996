"""A loaded kernel, and how a launch of it divides into units of work."""

import ctypes
import math
import struct
from typing import NamedTuple

import numpy as np

from offload.backend import Fault, Grid
from offload.errors import OutOfMemoryError
from offload_host import abi
from offload_host.library import Library

_WORK = struct.Struct("4q")
_FAULT = struct.Struct(f"{abi.FAULT_WORDS}q")
_LEAST_VECTOR_FILL = 4
"""Vectors lose to scalar code when they would be emptier than one lane in this many."""


class Work(NamedTuple):
    entry: int
    units: int
    grain: int
    scratch_size: int

    def pack(self) -> bytes:
        """As an abi.WORK."""
        return _WORK.pack(*self)


class _Variant(NamedTuple):
    entry: int
    lanes: int
    grain: int
    scratch_size: int

    def units(self, grid: Grid) -> int:
        unit = grid.group or (*[1] * (len(grid.shape) - 1), self.lanes)
        return math.prod(-(-extent // size) for extent, size in zip(grid.shape, unit, strict=True))


class HostKernel:
    def __init__(self, library: Library, name: str) -> None:
        self._library = library
        described = np.zeros(len(abi.VARIANTS), abi.VARIANT)
        library.function(name, 1)(described.ctypes.data)
        self._variants = [_Variant(*row) for row in described.tolist() if row[0]]

    def work(self, grid: Grid, threads: int) -> Work:
        variant, fallback = self._variants[0], self._variants[-1]
        if variant is not fallback:
            is_narrow = grid.shape[-1] * _LEAST_VECTOR_FILL < variant.lanes and grid.shape[-1] < 8
            # A few long work-items do better on a thread each than together in one vector.
            is_few = variant.grain == 1 and math.prod(grid.shape) <= 2 * threads
            variant = fallback if is_narrow or is_few else variant
        return Work(variant.entry, variant.units(grid), variant.grain, variant.scratch_size)


def header(grid: Grid, messenger: int = 0) -> bytes:
    padding, group = [1] * (3 - len(grid.shape)), grid.group or [1] * len(grid.shape)
    return struct.pack(f"{abi.HEADER_WORDS}q", *padding, *grid.shape, *padding, *group, messenger)


def failure(status: int, report: bytes) -> BaseException:
    if status == abi.NO_MEMORY:
        return OutOfMemoryError(
            "the host has no memory left for the kernel's shared and private arrays"
        )
    site, *values = _FAULT.unpack(report)
    if status == abi.INTERRUPTED:
        raised: BaseException = ctypes.cast(site, ctypes.py_object).value
        ctypes.pythonapi.Py_DecRef(ctypes.py_object(raised))
        return raised
    return Fault(site, values)
