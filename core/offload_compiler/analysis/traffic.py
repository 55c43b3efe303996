"""How many bytes of its arguments a launch moves at least, if it uses all that it may."""

from collections import Counter

from offload.backend.in_process import Traffic
from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of

_DIRECTIONS = {"load": ("in",), "store": ("out",), "atomic": ("in", "out")}


def traffic_of(kernel: ir.Kernel) -> list[Traffic]:
    """A row for each array that is read, and one for each that is written."""
    function = kernel.function
    arrays = {function.params[array.position]: array for array in kernel.arrays}
    repeated = {op for loop in _outermost(function.body) for op in ir.operations(loop.body)}
    each, unbounded = Counter[tuple[ir.ArrayParameter, str]](), set()
    for op in ir.operations([function.body]):
        for direction in _DIRECTIONS.get(op.name, ()):
            for pointer in origins_of(function)(op.args[0]) & arrays.keys():
                each[arrays[pointer], direction] += op.element.size
                if op in repeated:
                    unbounded.add((arrays[pointer], direction))
    return [Traffic(*key[0], 0 if key in unbounded else each[key]) for key in sorted(each)]


def _outermost(block: ir.Block) -> list[ir.Loop]:
    inner = (loop for each in block.body if isinstance(each, ir.Block) for loop in _outermost(each))
    return [*(each for each in block.body if isinstance(each, ir.Loop)), *inner]
