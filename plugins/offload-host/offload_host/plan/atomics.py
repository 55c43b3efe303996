"""Which atomics may be combined with each other before they reach memory."""

import math

from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.ir.reductions import REDUCTIONS


def may_regroup(atomic: ir.Op, kernel: ir.Kernel) -> bool:
    """Strict math leaves the order of additions open, but `x + (a + b)` is none of the orders."""
    kind, element = atomic.access.atomic, atomic.element
    is_rounded = element.is_float and kind == "add" and kernel.math == "strict"
    return kind in REDUCTIONS and element is not ir.types.F16 and not is_rounded


def may_combine(atomic: ir.Op, kernel: ir.Kernel) -> bool:
    """Into one term for all lanes. The least of floats depends on their order."""
    return may_regroup(atomic, kernel) and (
        atomic.element.is_integer or atomic.access.atomic == "add"
    )


def is_on_a_total(op: ir.Op, kernel: ir.Kernel) -> bool:
    """Whether it is an atomic at a constant place, whose terms a vector's lanes can gather."""
    if op.name != "atomic" or op.result in used_values(kernel.function):
        return False
    at = ir.Address.of(op)
    is_fixed = all(isinstance(each, ir.Const) for each in (at.offset, *at.indices))
    return is_fixed and at.base in kernel.function.params and may_regroup(op, kernel)


def identity(kind: str, type: ir.Type) -> float:
    if type.is_float:
        return {"add": -0.0, "min": math.inf, "max": -math.inf}[kind]
    return {"min": type.max, "max": type.min, "and": -1}.get(kind, 0)
