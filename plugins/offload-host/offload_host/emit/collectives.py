"""Group operations, which run between two phases on the values that the first one saved.

The orders are those that the language fixes: a reduction combines the halves of a group padded to
a power of two, again and again; a scan adds the neighbour at distance 1, then 2, then 4.
"""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.llvm.arithmetic import Arithmetic, literal, register_type
from offload_compiler.llvm.builder import I64, Builder, Operand
from offload_compiler.llvm.scalar import half_of_padded, index
from offload_host.emit.frame import Frame
from offload_host.plan.atomics import identity
from offload_host.plan.variant import Collective

_KINDS = {"group_sum": "add", "group_scan": "add", "group_min": "min", "group_max": "max"}


def reduce_tree(
    arithmetic: Arithmetic, kind: str, type: ir.Type, vectors: Sequence[Operand]
) -> Operand:
    """Combine the lanes of a power of two of vectors into one scalar."""
    b = arithmetic.b
    while (half := len(vectors) // 2) > 0:
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [arithmetic.apply(kind, type, pair) for pair in pairs]
    (vector,) = vectors
    while (half := vector.type.lanes // 2) > 0:
        halves = [b.shuffle(vector, range(start, start + half)) for start in (0, half)]
        vector = arithmetic.apply(kind, type, halves)
    return b.extract(vector, 0)


def _scan_lanes(b: Builder, type: ir.Type, vector: Operand) -> Operand:
    width = vector.type.lanes
    zeros = literal(type, 0, width)
    for reach in (1 << step for step in range(width.bit_length() - 1)):
        lanes = range(width - reach, 2 * width - reach)
        vector = b.binary("add", vector, b.shuffle(b.concatenate([zeros, vector]), lanes))
    return vector


def lower_collective(frame: Frame, collective: Collective) -> None:
    b, type, count = frame.b, collective.source.type, frame.scratch.group_size
    kind, values = _KINDS[collective.name], frame.scratch.per_work_item(collective.source)
    padded = 1 << (count - 1).bit_length()
    width = min(frame.scratch.margin, padded)
    chunk, nothing = register_type(type).times(width), literal(type, identity(kind, type), width)

    def chunk_at(start: Operand, position: Operand | int) -> Operand:
        return b.offset(
            start, position if isinstance(position, Operand) else index(position), type.size
        )

    actual = functools.reduce(functools.partial(b.binary, "mul"), frame.group)
    if collective.name != "group_scan" and frame.grid.fixed_group is None:
        # Down to one vector in memory, with the identity in place of those that are missing.
        half = b.variable(I64)
        b.set(half, half_of_padded(b, actual))
        end = b.binary("add", b.binary("shl", b.get(half), 1), 1)
        with b.counting(actual, b.intrinsic("umax", end, index(width)), width) as position:
            b.store(nothing, chunk_at(values, position))
        again, done = b.label(), b.label()
        b.start(again)
        b.branch_if(b.compare("ult", distance := b.get(half), width), done)
        with b.counting(index(0), distance, width) as position:
            here, there = (
                chunk_at(values, p) for p in (position, b.binary("add", position, distance))
            )
            pair = [b.load(chunk, here), b.load(chunk, there)]
            b.store(frame.arithmetic.apply(kind, type, pair), here)
        b.set(half, b.binary("lshr", distance, 1))
        b.branch(again)
        b.start(done)
        count = padded = width

    if collective.name != "group_scan":
        for at in range(count, padded, width):
            b.store(nothing, chunk_at(values, at))
        vectors = [b.load(chunk, chunk_at(values, at)) for at in range(0, padded, width)]
        total = reduce_tree(frame.arithmetic, kind, type, vectors)
        for variable in frame.scratch.uniform(collective.result):
            b.set(variable, total)
        return

    results = frame.scratch.per_work_item(collective.result)
    if not type.is_float:  # any order gives the same integers
        b.set(carry := b.variable(chunk), nothing)
        with b.counting(index(0), actual, width) as position:
            sums = _scan_lanes(b, type, b.load(chunk, chunk_at(values, position)))
            total = b.shuffle(sums, [width - 1] * width)
            b.store(b.binary("add", sums, b.get(carry)), chunk_at(results, position))
            b.set(carry, b.binary("add", total, b.get(carry)))
        return

    b.store(nothing, chunk_at(values, -width))
    last = b.binary("and", b.binary("sub", actual, 1), -width)
    for reach in (1 << step for step in range(padded.bit_length() - 1)):
        # From the top down, so that each chunk reads its neighbours before they change.
        with b.counting(last, index(reach // width * width - 1), -width) as position:
            here, before = (
                chunk_at(values, position),
                chunk_at(values, b.binary("sub", position, reach)),
            )
            pair = [b.load(chunk, here), b.load(chunk, before)]
            b.store(frame.arithmetic.apply(kind, type, pair), here)
    with b.counting(index(0), actual, width) as position:
        b.store(b.load(chunk, chunk_at(values, position)), chunk_at(results, position))
