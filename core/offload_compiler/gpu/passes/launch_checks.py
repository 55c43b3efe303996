"""Make the host check, once for a launch, the indices whose ends follow from its sizes and scalars.

    %i = global_id<0>                           premise: global_size<0> < %n
    %1 = add %i, 1
    load<site=0> (%x + 0)[%1 of %n by 8]        load<proven=0> ...

Any other check that is the same for the whole launch goes too. A launch that breaks a premise runs
code that was compiled without it, which wraps and reports as usual.
"""

from collections import defaultdict

from offload_compiler import ir
from offload_compiler.analysis.index_ends import Index, IndexEnds, as_proven
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import used_values
from offload_compiler.gpu.failing import provable
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.ir.types import I32
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify

_SCALARS, _LENGTHS, _DIVISORS = "scalars", "lengths", "divisors"


def check_at_launch(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    function, ends = kernel.function, IndexEnds(kernel, prologue.can_compute)
    names = {param: f"indices {position}" for position, param in enumerate(function.params)}
    by_array: defaultdict[str, list[Index]] = defaultdict(list)
    for index in provable(function, ends.indices(function.body.body)):
        if prologue.may_assume(name := names.get(index.access.args[0], "indices")):
            by_array[name].append(index)
    for name, indices in by_array.items():
        prologue.assume(name, map(prologue.word, ends.conditions(indices)))
    accesses = as_proven(index for indices in by_array.values() for index in indices)
    checks = {
        op: prologue.step("eq", prologue.word(op.args[0]), prologue.constant(0))
        for op in ir.operations([function.body])
        if op.name == "check"
        and prologue.may_assume(_SCALARS)
        and not isinstance(op.args[0], ir.Const)
        and prologue.can_compute(op.args[0])
    }
    prologue.assume(_SCALARS, dict.fromkeys(checks.values()))

    class Remover(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in accesses:
                self.annotated(op, accesses[op])
            elif op not in checks:
                super().op(op)

    if accesses or checks:
        kernel = remove_dead_code(Remover().kernel(kernel))
    return _with_equal_lengths(_with_usual_scalars(kernel, prologue), prologue)


def _with_equal_lengths(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    """Arrays that are read at one index are mostly as long as each other. Then one check does."""
    params, ranges = kernel.function.params, ranges_of(kernel)
    firsts, same = dict[ir.Value, ir.Value](), dict[ir.Value, ir.Value]()
    for op in ir.operations([kernel.function.body] * prologue.may_assume(_LENGTHS)):
        if op.name in ir.ACCESSES:
            at = ir.Address.of(op)
            for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
                if extent in params and not ranges.is_in_bounds(op, axis):
                    first = firsts.setdefault(index, extent)
                    same.setdefault(extent, same.get(first, first))
    pairs = [map(prologue.word, pair) for pair in same.items() if pair[0] is not pair[1]]
    prologue.assume(_LENGTHS, [prologue.step("eq", *pair) for pair in pairs])

    class Unifier(Rewriter):
        def value(self, value: ir.Value) -> ir.Value:
            return super().value(same.get(value, value))

    return Unifier().kernel(kernel) if pairs else kernel


def _with_usual_scalars(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    """Strides of 32 bits, which a GPU multiplies in one instruction; and positive divisors."""
    params, used, known = kernel.function.params, used_values(kernel.function), dict(kernel.known)
    for array in kernel.arrays:
        for _, at in array.axes(range(len(params))):
            name = f"strides {array.position}"
            if params[at] in used and at not in known and prologue.may_assume(name):
                high_bits = prologue.step("shr", at, prologue.constant(I32.bits - 1))
                prologue.assume(name, [prologue.step("eq", high_bits, prologue.constant(0))])
                known[at] = (0, I32.max)
    operations = ir.operations([kernel.function.body] * prologue.may_assume(_DIVISORS))
    divisors = {op.args[1] for op in operations if op.name in ("floordiv", "mod")}
    for at, param in enumerate(params):
        if param in divisors and prologue.can_compute(param) and param.type.is_signed:
            prologue.assume(
                _DIVISORS, [prologue.step("lt", prologue.constant(0), prologue.word(param))]
            )
            known[at] = (1, ranges_of(kernel)[param][1])
    if known == kernel.known:
        return kernel
    kernel = Rewriter().kernel(kernel._replace(known=known))
    # The checks of a divisor for 0 and -1 can now be decided.
    return kernel if divisors.isdisjoint(params) else remove_dead_code(simplify(kernel))
