"""Group operations, which run between two phases on the values that the first one saved.

The orders are those that the language fixes: a reduction combines the halves of a group padded to
a power of two, again and again; a scan adds the neighbour at distance 1, then 2, then 4.
"""

import math
from collections.abc import Sequence

from offload.compiler import ir
from offload.compiler.llvm.arithmetic import Arithmetic, literal, register_type
from offload.compiler.llvm.builder import Operand
from offload.compiler.llvm.scalar import index
from offload_host.codegen.phases import Collective
from offload_host.codegen.workspace import Workspace

_KINDS = {"group_sum": "add", "group_scan": "add", "group_min": "min", "group_max": "max"}


def identity(kind: str, type: ir.Type) -> float:
    if type.is_float:
        return {"add": -0.0, "min": math.inf, "max": -math.inf}[kind]
    return {"min": type.max, "max": type.min, "and": -1}.get(kind, 0)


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


def lower_collective(workspace: Workspace, collective: Collective) -> None:
    b, type, count = workspace.b, collective.source.type, workspace.group_size
    kind, values = _KINDS[collective.name], workspace.per_work_item(collective.source)
    padded = 1 << (count - 1).bit_length()
    width = min(workspace.margin, padded)
    chunk, nothing = register_type(type).times(width), literal(type, identity(kind, type), width)

    def chunk_at(start: Operand, position: Operand | int) -> Operand:
        return b.offset(
            start, position if isinstance(position, Operand) else index(position), type.size
        )

    if collective.name != "group_scan":
        for at in range(count, padded, width):
            b.store(nothing, chunk_at(values, at))
        vectors = [b.load(chunk, chunk_at(values, at)) for at in range(0, padded, width)]
        total = reduce_tree(workspace.arithmetic, kind, type, vectors)
        for variable in workspace.uniform(collective.result):
            b.set(variable, total)
        return

    b.store(nothing, chunk_at(values, -width))
    last = (count - 1) // width * width
    for distance in (1 << step for step in range(padded.bit_length() - 1)):
        # From the top down, so that each chunk reads its neighbours before they change.
        with b.counting(index(last), index(distance // width * width - 1), -width) as position:
            here, before = (
                chunk_at(values, position),
                chunk_at(values, b.binary("sub", position, distance)),
            )
            pair = [b.load(chunk, here), b.load(chunk, before)]
            b.store(workspace.arithmetic.apply(kind, type, pair), here)
    results = workspace.per_work_item(collective.result)
    with b.counting(index(0), index(count), width) as position:
        b.store(b.load(chunk, chunk_at(values, position)), chunk_at(results, position))
