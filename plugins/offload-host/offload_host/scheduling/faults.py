"""What it takes to know, ahead of a launch, that it will end and will not fail."""

from collections.abc import Container, Iterable, Iterator

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_compiler.analysis.loops import is_rare, most_rounds, split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import pure_operands
from offload_host.plan.variant import Variant
from offload_host.tuning.recipe import Margin, Safety

_FEW_ROUNDS = 1 << 12


def safety(variant: Variant) -> Safety | None:
    """None if the arrays' contents may decide whether it fails, or how long its loops run."""
    kernel = variant.kernel
    if (ends := _ends_of_long_loops(kernel)) is None:
        return None
    params, statements = kernel.function.params, list(ir.walk([kernel.function.body]))
    checks = [s for s in statements if isinstance(s, ir.Op) and _tested(kernel, s)]
    pointers = {param for param in params if param.type.is_pointer}
    roots = [*ends, *(value for op in checks for value in _tested(kernel, op))]
    for jump in statements if checks else ():  # a guard, such as `i < n - 1`
        if isinstance(jump, ir.Jump) and jump.when is not None:
            sources = [value.source for value in _made_from([jump.when])]
            roots += [jump.when] * any(op and op.name in ir.POSITIONS for op in sources)
    own_axes = variant.schedule.axes or range(kernel.grid.rank)
    for deciding in (_made_from(roots), {*params}) if checks or ends else ():
        fixed, margins = _Fixed(kernel.function, {*params} - deciding - pointers), set[Margin]()
        if not all(map(fixed.is_uniform, ends)):
            continue
        for op in checks:
            if fixed.waiting_at[op] or not all(map(fixed.is_uniform, _tested(kernel, op))):
                if None in (found := [*_margins(kernel, op)]):
                    break
                margins |= {each._replace(axis=own_axes[each.axis]) for each in found if each}
        else:
            words = [at for at, param in enumerate(params) if param in deciding - pointers]
            return Safety(words, sorted(margins))
    return None if checks or ends else Safety((), ())


def _ends_of_long_loops(kernel: ir.Kernel) -> list[ir.Value] | None:
    """None if one is not counted."""
    ends: list[ir.Value] = []
    for loop in ir.loops(kernel.function.body.body):
        rounds = 1 if is_rare(loop) else most_rounds(loop, ranges_of(kernel))
        if rounds is None or rounds > _FEW_ROUNDS:
            if not isinstance(loop, ir.For):
                return None
            ends += [loop.start, loop.stop]
    return ends


class _Fixed(Divergence):
    """Here a value is uniform if it is the same in every launch, whatever its data."""

    def __init__(self, function: ir.Function, changing: Container[ir.Value]) -> None:
        self._changing = changing
        super().__init__(function, lambda _, op: self._stride_of(op))

    def stride(self, value: ir.Value) -> Stride:
        return VARYING if value in self._changing else super().stride(value)

    def _stride_of(self, op: ir.Op) -> Stride:
        return 0 if op.name in ir.PURE and all(map(self.is_uniform, op.args)) else VARYING


def _tested(kernel: ir.Kernel, op: ir.Op) -> list[ir.Value]:
    """The values that decide whether it fails. There are none if it cannot."""
    if op.name == "check":
        return [op.args[0]]
    return [value for index, extent in _doubtful(kernel, op) for value in (index, extent)]


def _doubtful(kernel: ir.Kernel, op: ir.Op) -> Iterator[tuple[ir.Value, ir.Value]]:
    if op.name in ir.ACCESSES and op.access.site is not None:
        at = ir.Address.of(op)
        for axis, pair in enumerate(zip(at.indices, at.extents, strict=True)):
            if not ranges_of(kernel).is_in_bounds(op, axis):
                yield pair


def _margins(kernel: ir.Kernel, op: ir.Op) -> Iterator[Margin | None]:
    """Under which it cannot fail. None for a doubt that no margin settles."""
    params = kernel.function.params
    if op.name not in ir.ACCESSES:
        yield None
    for index, extent in _doubtful(kernel, op):
        base, shift = split_constant(index, ranges_of(kernel))
        source = base and base.source
        if source and source.name == "global_id" and extent in params:
            yield Margin(source.number, shift, params.index(extent))
        else:
            yield None


def _made_from(roots: Iterable[ir.Value]) -> set[ir.Value]:
    return set(reachable(roots, pure_operands))
