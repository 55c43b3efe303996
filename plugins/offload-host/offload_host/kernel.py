"""A loaded kernel, and the calls that launch it."""

import ctypes
import functools
import itertools
import math
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.backend import Fault, Grid, Pointer
from offload.backend.loader import Library
from offload.errors import OutOfMemoryError
from offload_host import abi
from offload_host.description import Code, describe
from offload_host.meter import HostMeter
from offload_host.pool import Pool
from offload_host.skewing import STEP, Sweep, Touched
from offload_host.tuning.recipe import Recipe

if TYPE_CHECKING:
    from offload_host.tuning.tiles import TileTuner
    from offload_host.tuning.tuner import Tuner

_ONES = (1, 1, 1)
_WORD = struct.Struct("q")
_CALL = struct.Struct(f"{abi.CALL.itemsize // abi.WORD}q")
_HEADER = struct.Struct(f"{abi.HEADER_WORDS}q")
_WORK = struct.Struct("4q")
_FAULT = struct.Struct(f"{abi.FAULT_WORDS}q")
_LEAST_VECTOR_FILL = 4
"""Vectors lose to scalar code when they would be emptier than one lane in this many."""


TunerMaker = Callable[[Pool], "Tuner | None"]


class Work(NamedTuple):
    entry: int
    units: int
    grain: int
    scratch_size: int

    def pack(self) -> bytes:
        """As an abi.WORK."""
        return _WORK.pack(*self)


class HostKernel:
    def __init__(
        self,
        library: Library,
        name: str,
        recipe: Recipe | None = None,
        make_tuner: TunerMaker | None = None,
        digest: Callable[[], str] = str,
    ) -> None:
        """`digest` tells its code from any other."""
        self._library = library
        self.meter: HostMeter | None = None
        self._recipe, self._make_tuner = recipe, make_tuner
        self._tuner: Tuner | None = None
        self.digest, self.pickled = digest, recipe.pickled if recipe else b""
        self.family, self.operations = (recipe.family, recipe.operations) if recipe else ("", 0)
        self._variants, _, self.row_axis = describe(library, name)
        self.main = self._variants[0]
        self._only = self.main if len(self._variants) == 1 else None
        self._sweep = functools.lru_cache(16)(functools.partial(_sweep, recipe, self.row_axis))
        reaches = (recipe and recipe.reaches) or ()
        self._array_words = [r.position + n for r in reaches for n in range(1 + 2 * r.rank)]

    def work(self, grid: Grid, threads: int) -> Work:
        variant = self._choose(grid, threads)
        return Work(variant.entry, variant.units(grid), variant.grain, variant.scratch_size)

    def entry_on(self, pool: Pool) -> tuple[int, int]:
        """The function that runs a launch which is not brief, and its first argument."""
        if (make := self._make_tuner) is not None:
            self._make_tuner = None
            self._tuner = make(pool)
        return pool.entry if self._tuner is None else self._tuner.entry

    def direct_calls(self, threads: int, pools: Sequence[Any]) -> Callable[[Grid], bytes | None]:
        """None for a grid that needs the pool, while there is none. Each new size pays for this."""

        def direct_call(grid: Grid) -> bytes | None:
            entry, lanes, grain, scratch, _ = variant = self._only or self._choose(grid, threads)
            shape, group, _ = grid
            if is_flat := len(shape) == 1 and group is None:
                units = -(-shape[0] // lanes)
            else:
                units = variant.units(grid)
            if not (is_brief := units < grain and not scratch) and not pools:
                return None
            run, pool = (0, 0) if is_brief else self.entry_on(pools[0])
            if self.meter is not None and self.meter.is_on:
                run, pool, entry = self.meter.reroute(run, pool, entry, is_brief)
            call = _CALL.pack(run, pool, is_brief, entry, units, grain, scratch)
            return call + (_HEADER.pack(1, 1, shape[0], 1, 1, 1, 0) if is_flat else header(grid))

        return direct_call

    def sweep(self, grid: Grid, arguments: bytes, threads: int) -> Sweep | None:
        """None if the launch cannot be run a few rows at a time."""
        is_metered = self.meter is not None and self.meter.is_on
        if not self._array_words or is_metered or STEP % self.main.lanes:
            return None
        if self._choose(grid, threads) is not self.main:
            return None
        words = memoryview(arguments).cast("q")
        return self._sweep(grid.shape, *[words[at] for at in self._array_words])

    def fate(self, grid: Grid, arguments: bytes) -> Hashable | None:
        """Launches that agree in this all fail, or none does. None where the data may decide."""
        if self._recipe is None or (safety := self._recipe.safety) is None:
            return None
        words, shape = memoryview(arguments).cast("q"), grid.shape
        for axis, shift, extent in safety.margins:
            if not -words[extent] <= shift <= words[extent] - shape[axis]:
                return None
        return shape, *[words[at] for at in safety.words]

    def tile_tuner(self, pool: Pool) -> "TileTuner | None":
        self.entry_on(pool)
        return None if self._tuner is None else self._tuner.in_tiles

    def _choose(self, grid: Grid, threads: int) -> Code:
        variant, fallback = self._variants[0], self._variants[-1]
        if variant is not fallback:
            along = grid.shape[variant.axis]
            is_narrow = along * _LEAST_VECTOR_FILL < variant.lanes and along < 8
            # A few long work-items do better on a thread each than together in one vector.
            is_few = variant.grain == 1 and math.prod(grid.shape) <= 2 * threads
            variant = fallback if is_narrow or is_few else variant
        return variant


def _sweep(recipe: Recipe | None, row_axis: int, extents: tuple[int, ...], *given: int) -> Sweep:
    """`given` are the address, the shape and the strides of each array in turn."""
    words, arrays = iter(given), []
    for reach in (recipe and recipe.reaches) or ():
        address, *sizes = itertools.islice(words, 1 + 2 * reach.rank)
        is_own = all(sizes[at] == size for at, size in reach.provided)
        shape, strides = tuple(sizes[: reach.rank]), tuple(sizes[reach.rank :])
        if 0 not in shape:
            known = reach if is_own else reach._replace(axis=-1, own=())
            arrays.append(Touched(known, address, shape, strides))
    return Sweep(extents[row_axis], len(extents) == 1, tuple(arrays))


def header(grid: Grid, messenger: int = 0) -> bytes:
    shape, group, _ = grid
    return _HEADER.pack(*(_ONES + shape)[-3:], *(_ONES + group)[-3:] if group else _ONES, messenger)


def pack_arguments(arguments: Sequence[Any]) -> bytes:
    return b"".join(map(_word, arguments))


def address_of(pointer: Pointer) -> int:
    return (pointer.memory.host_address or 0) + pointer.offset


def _word(argument: Any) -> bytes:
    if type(argument) is int:
        return _WORD.pack(argument)
    if type(argument) is Pointer:
        return _WORD.pack(address_of(argument))
    return bytes(argument.data).ljust(abi.WORD, b"\0")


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
