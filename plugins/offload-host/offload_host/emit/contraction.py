"""A running sum's fused multiply-add, spelt out so that every schedule rounds alike.

Left to itself, LLVM fuses only where the product happens to stay beside the sum.
"""

from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.llvm.arithmetic import Arithmetic
from offload_compiler.llvm.builder import Operand


def contracted(
    arithmetic: Arithmetic, kernel: ir.Kernel, op: ir.Op, operand: Callable[[ir.Value], Operand]
) -> Operand | None:
    """None for any other operation."""
    if op.info != ir.FUSED or op.name not in ("add", "sub") or kernel.math != "default":
        return None
    if op.exact or op.result.type is ir.types.F16 or not op.result.type.is_float:
        return None
    b = arithmetic.b
    for position in (1, 0):
        product = op.args[position].source
        if product is not None and product.name == "mul" and not product.exact:
            terms = [*map(operand, product.args), operand(op.args[1 - position])]
            if op.name == "sub":
                negated = 0 if position else 2
                terms[negated] = b.negate_float(terms[negated])
            return b.intrinsic("fmuladd", *terms)
    return arithmetic.apply(op.name, op.result.type, list(map(operand, op.args)))
