"""What a kernel needs of a device: memory, and the kinds of arithmetic that some lack."""

import os
import re
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm

_ROUNDS = re.compile(r"= fdiv [a-z ]*float |@\"?llvm\.sqrt\.f32")


def storages(kernel: ir.Kernel, space: ir.Type) -> list[ir.Storage]:
    made = (op for op in ir.operations([kernel.function.body]) if op.name == "storage")
    return list({op.storage: None for op in made if op.result.type is space})


def arithmetic_needs(kernel: ir.Kernel, functions: Sequence[llvm.Builder]) -> set[str]:
    needs = {"float64"} if any(function.uses(llvm.DOUBLE) for function in functions) else set()
    if kernel.math == "strict":
        is_opaque = any(op.name == "external" for op in ir.operations([kernel.function.body]))
        if is_opaque or any(function.uses(llvm.FLOAT) for function in functions):
            needs.add("float32 subnormals")
        if is_opaque or any(_ROUNDS.search(str(function)) for function in functions):
            needs.add("exact float32")
    return needs


def float_needs(kernel: ir.Kernel) -> set[str]:
    """For a target whose arithmetic is emulated wherever else it is inexact."""
    computes = any(
        value.type.is_float
        for op in _reached(kernel.function)
        if op.name not in ("load", "store", "select", "bitcast")
        for value in (*op.args, *op.results)
    )
    return {"infinities and nan"} if computes and kernel.math != "fast" else set()


def _reached(function: ir.Function) -> list[ir.Op]:
    own = list(ir.operations([function.body]))
    callees = {op.callee for op in own if op.name == "call"}
    return own + [op for callee in callees for op in _reached(callee)]


def lines_with_float64(kernel: ir.Kernel) -> list[str]:
    """Where it comes in, if no array of the kernel holds it: that is seldom meant."""
    lines: dict[str, None] = {}
    for op in ir.operations([kernel.function.body]):
        if op.name in ir.ACCESSES and any(v.type is ir.types.F64 for v in (*op.args, *op.results)):
            return []
        if op.where and any(result.type is ir.types.F64 for result in op.results):
            lines[f"{os.path.basename(op.where[0])}:{op.where[1]}"] = None
    return list(lines)
