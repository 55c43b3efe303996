"""Conditions that may be there to keep an index in bounds."""

from offload_compiler import ir


def tests_indices(condition: ir.Value) -> bool:
    """A test of floats does not, nor `j == i`, which skips a work-item's own element."""
    if (op := condition.source) is None:
        return True
    if op.name in ir.COMPARISONS:
        is_own = any(arg.source and arg.source.name == "global_id" for arg in op.args)
        return op.args[0].type.is_integer and not (is_own and op.name in ("eq", "ne"))
    return op.name in ("not", "and", "or", "select") and any(
        tests_indices(arg) for arg in op.args if not isinstance(arg, ir.Const)
    )
