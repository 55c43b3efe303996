"""The other process: compiles several launches as one kernel, from their recipes."""

import pickle
import sys
from collections.abc import Mapping, Sequence

from offload.cache import Entry, cache_in
from offload_compiler import ir
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.compile_kernels import compile_tunable
from offload_host.options import Options


def fuse(kernels: Sequence[ir.Kernel], same: Mapping[int, int]) -> ir.Kernel:
    """Each work-item runs them all in turn, and takes all their arguments.

    None of them may fail. `same` gives, for an array's position, an earlier one of that array.
    """
    builder, params = ir.Builder(), list[ir.Value]()
    known, arrays = dict[int, tuple[int, int]](), list[ir.ArrayParameter]()
    with builder.block() as body:
        for kernel in kernels:
            start = len(params)
            params += [ir.Value(param.type) for param in kernel.function.params]
            places = list(range(start, len(params)))
            for array in kernel.arrays:
                first = same.get(own := start + array.position, own)
                arrays += [array._replace(position=own)] * (first == own)
                for word in range(1 + 2 * array.rank):
                    places[array.position + word] = first + word
            known |= {places[at]: bounds for at, bounds in kernel.known.items()}
            copier = _Unchecked(builder, kernel.function.body)
            copier.define(kernel.function.params, [params[at] for at in places])
            copier.block(kernel.function.body)
        builder.jump(body)
    function = ir.Function(kernels[0].function.name, params, body)
    is_aligned = all(kernel.aligned for kernel in kernels)
    fused = ir.Kernel(function, kernels[0].grid, kernels[0].math, (), known, is_aligned, arrays)
    return remove_dead_code(simplify(fused._replace(disjoint=True)))


class _Unchecked(Rewriter):
    def __init__(self, builder: ir.Builder, body: ir.Block) -> None:
        super().__init__()
        self.builder, self._body = builder, body

    def op(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES:
            self.annotated(op, op.access._replace(site=None))
        elif op.name != "check":
            super().op(op)
        elif isinstance(op.args[0], ir.Const):  # nothing follows it, and nothing gets here
            self.builder.jump(self.blocks[self._body])


def main() -> None:
    """The code goes into the cache too, for the program may end before it is ready."""
    folder, key, (recipes, same) = sys.argv[1], sys.argv[2], pickle.load(sys.stdin.buffer)
    kernels, schedules = zip(*map(pickle.loads, recipes), strict=True)
    code = compile_tunable(fuse(kernels, dict(same)), Options(schedules[0].level, None))
    cache_in(folder).put(key, Entry(code, {}))
    sys.stdout.buffer.write(code)
