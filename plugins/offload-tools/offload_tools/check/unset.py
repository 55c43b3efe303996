"""Compares what a load gives with the poison, and words the reads that prove to be of it.

%1 = load (%x + 0)[%i of %n by 8]         %1 = load (%x + 0)[%i of %n by 8]
                                          notify (eq (bitcast %1), POISON), site, %x, ...
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from offload.backend.loader import Library
from offload.races.placement import Footing
from offload_compiler import ir
from offload_compiler.ir import types
from offload_compiler.ir.types import BOOL, I64
from offload_tools.check.findings import Access, Finding, Line, element_of, work_item_of
from offload_tools.check.heap import Heap, is_users, users_frame
from offload_tools.check.layout import COMMON_BITS, LEAST_RUN, POISON, READ_SITE, UNSET_READ

_Report = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))
_MOST_AXES = 3


class Source(NamedTuple):
    """An argument that a load may be from."""

    name: str
    array: ir.ArrayParameter


class Read(NamedTuple):
    kernel: str
    rank: int
    line: Line | None
    size: int
    sources: Sequence[Source] = ()
    own: str = ""
    """For the kernel's own memory: what it is called."""
    made_at: Line | None = None


class UnsetReads:
    def __init__(self, library: Library, heap: Heap, report: Callable[[Finding], None]) -> None:
        self._suspect = library.address("offload_suspect_read")
        self._heap, self._report = heap, report
        self._callback = _Report(self._on_read)
        self._reads: dict[int, tuple[Read, object]] = {}

    def emit_check(
        self,
        builder: ir.Builder,
        read: Read,
        bits: ir.Value,
        place: tuple[ir.Value, ir.Value],
        words: Sequence[ir.Value] = (),
        *,
        is_bool: bool = False,
    ) -> None:
        """`place`: an address and an offset. `words`: the parameters of the read's sources."""
        pattern = int.from_bytes(POISON.to_bytes(4, "little") * 2, "little") & bits.type.max
        if is_short := read.size < 4:
            mask = int.from_bytes(bytes([COMMON_BITS] * read.size), "little")
            bits, pattern = builder.op("and", bits, builder.const(bits.type, mask)), pattern & mask
        is_poison = builder.op("eq", bits, builder.const(bits.type, pattern), type=BOOL)
        callback = ctypes.cast(self._callback, ctypes.c_void_p).value
        site = np.array((0, LEAST_RUN * (is_short and not is_bool), callback), READ_SITE)
        self._reads[site.ctypes.data] = read, site
        ids = [builder.op("global_id", type=I64, info=axis) for axis in range(read.rank)]
        ids += [ir.Const(I64, 0)] * (_MOST_AXES - read.rank)
        args = [is_poison, ir.Const(I64, site.ctypes.data), *place, *ids, *words]
        builder.emit("notify", args, info=self._suspect)

    def _on_read(self, words: Sequence[int]) -> None:
        count = len(UNSET_READ.names or ())
        site, base, offset, *ids = words[:count]
        read, _ = self._reads[site]
        element, made_at = f"element {offset // read.size} of {read.own}", read.made_at
        for name, (_, rank, itemsize) in read.sources:
            start, *layout = words[count : (count := count + 1 + 2 * rank)]
            if start == base:
                array = Footing(None, base, tuple(layout[:rank]), tuple(layout[rank:]), itemsize)
                element = element_of(name, array.index_at(offset))
                made_at = self._heap.made_at(base + offset)
        who = work_item_of(ids[: read.rank])
        line = read.line if read.line and is_users(read.line[0]) else _scripts_line()
        access = Access(line, who, "reads", element)
        cure = "set it before it is read, or make it with zeros()"
        self._report(Finding("unset", read.kernel, [access], cure, made_at))


def _scripts_line() -> Line:
    """For a kernel of our own, whose lines would tell nothing: where the script is now."""
    frame = users_frame(sys._current_frames()[threading.main_thread().ident or 0])
    return frame.f_code.co_filename, frame.f_lineno


def bits_of(builder: ir.Builder, value: ir.Value) -> ir.Value:
    name = "cast" if value.type.is_bool else "bitcast"
    return builder.op(name, value, type=types.unsigned(8 * value.type.size))


def offset_of(builder: ir.Builder, op: ir.Op, args: Sequence[ir.Value]) -> ir.Value:
    """In bytes, by pure operations, which cost nothing where they are not needed."""
    rank, (offset, *rest) = (
        op.access.rank,
        (builder.cast(arg, I64) for arg in args[1:][: 1 + 3 * op.access.rank]),
    )
    for axis in range(rank):
        index, extent, stride = rest[axis::rank]
        if axis not in op.access.proven:
            is_from_end = builder.op("lt", index, ir.Const(I64, 0), type=BOOL)
            index = builder.op("select", is_from_end, builder.op("add", index, extent), index)
        offset = builder.op("add", offset, builder.op("mul", index, stride))
    return offset
