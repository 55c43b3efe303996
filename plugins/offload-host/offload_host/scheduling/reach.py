"""Which rows of its arrays a work-item may touch, so that launches can be run tile by tile."""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in, users_of
from offload_compiler.ir.types import I64
from offload_compiler.passes.checks import remove_checks
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import FAR_FROM_WRAPPING
from offload_host.plan.variant import Variant
from offload_host.tuning.recipe import Reach


def reaches(variant: Variant) -> list[Reach] | None:
    """None if the variant's units are not whole rows in order, or it has effects of other kinds."""
    kernel, names = variant.kernel, names_in(variant.kernel.function)
    if not variant.runs_rows_in_order or names & (ir.SERIAL | {"fence", "arena", "call"}):
        return None
    users, params, may_wrap = users_of(kernel.function), kernel.function.params, _may_wrap(kernel)
    found = []
    for array in kernel.arrays:
        uses = users[params[array.position]]
        accesses = [s for s in uses if isinstance(s, ir.Op) and s.name in ("load", "store")]
        is_direct = len(accesses) == len(uses) and all(
            _is_whole(op, array, params) for op in accesses
        )
        if is_direct and may_wrap.isdisjoint(accesses):
            shifts = [dict(_shifts(op, kernel)) for op in accesses]
        else:
            shifts = [{}]
        is_written = any(not _only_reads(use, params[array.position]) for use in uses)
        axes = (axis for axis in range(array.rank) if all(axis in each for each in shifts))
        if uses and (axis := next(axes, None)) is not None:
            moves = [each[axis] for each in shifts]
            reach = Reach(*array, is_written, axis, min(moves), max(moves), _constants(accesses))
            found.append(reach._replace(own=_own_elements(variant, accesses)))
        elif uses:
            found.append(Reach(*array, is_written))
    return found


def _only_reads(use: ir.Statement, pointer: ir.Value) -> bool:
    return isinstance(use, ir.Op) and use.name in ("load", "locate") and use.args[0] is pointer


def _is_whole(op: ir.Op, array: ir.ArrayParameter, params: Sequence[ir.Value]) -> bool:
    """Whether it indexes the array itself, at most with a field's offset.

    Its constant strides are compared with the array's at the launch.
    """
    at, access = ir.Address.of(op), op.access
    is_own = isinstance(at.offset, ir.Const) and 0 <= at.offset.value < array.itemsize
    if not (is_own and access.rank == array.rank):
        return False
    own = params[array.position + 1 :]
    sizes = zip((*at.extents, *at.strides), own, strict=False)
    return all(size is param or isinstance(size, ir.Const) for size, param in sizes)


def _constants(accesses: Sequence[ir.Op]) -> list[tuple[int, int]]:
    sizes = (enumerate(op.args[2 + op.access.rank : 2 + 3 * op.access.rank]) for op in accesses)
    return sorted({(at, n.value) for each in sizes for at, n in each if isinstance(n, ir.Const)})


def _own_elements(variant: Variant, accesses: Sequence[ir.Op]) -> list[tuple[int, int]]:
    kernel, found = variant.kernel, []
    order = variant.schedule.axes or range(kernel.grid.rank)
    for number in map(order.index, range(kernel.grid.rank)):
        common = set.intersection(*({*_shifts(op, kernel, number)} for op in accesses))
        if not common or min(common)[1] < 0:
            return []
        found.append(min(common))
    return found


def _shifts(op: ir.Op, kernel: ir.Kernel, number: int = 0) -> Iterator[tuple[int, int]]:
    """The array's own axes whose index is that id, by default the outermost, plus a constant."""
    at, params = ir.Address.of(op), kernel.function.params
    array = next((a for a in kernel.arrays if params[a.position] is at.base), None)
    if array is None or array.rank != len(at.indices):
        return
    for axis, (own_extent, _) in enumerate(array.axes(params)):
        base, shift = split_constant(at.indices[axis], ranges_of(kernel))
        op_of_base = base and base.source
        is_that_id = op_of_base and (op_of_base.name, op_of_base.info) == ("global_id", number)
        if is_that_id and at.extents[axis] is own_extent:
            yield axis, shift


def _may_wrap(kernel: ir.Kernel) -> set[ir.Op]:
    """The accesses whose outermost id, less a constant, may count from the array's end."""
    doubtful = {
        op: axis
        for op in ir.operations([kernel.function.body])
        if op.name in ("load", "store")
        for axis, shift in _shifts(op, kernel)
        if shift < 0 and not ranges_of(kernel).is_in_bounds(op, axis)
    }
    if not doubtful:
        return set()

    class Unbounded(Rewriter):
        """An index into an endless axis is proved just if it cannot be negative."""

        def op(self, op: ir.Op) -> None:
            if op in doubtful:
                args, at = self.all(op.args), 2 + op.access.rank + doubtful[op]
                args[at] = ir.Const(I64, FAR_FROM_WRAPPING)
                results = [result.type for result in op.results]
                self.define(op.results, self.builder.emit(op.name, args, results, op.info))
            else:
                super().op(op)

    for op in ir.operations([remove_checks(Unbounded().kernel(kernel)).function.body]):
        for axis, extent in enumerate(ir.Address.of(op).extents if op.name in ir.ACCESSES else ()):
            is_endless = isinstance(extent, ir.Const) and extent.value == FAR_FROM_WRAPPING
            if is_endless and axis not in op.access.proven:
                return set(doubtful)
    return set()
