"""What became of a kernel's calls, and what they cost it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from offload_compiler import ir
from offload_compiler.gpu.function import CallSites
from offload_compiler.gpu.source import Emitted, Options, Source, Steps
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.codegen import set_option
from offload_compiler.passes.manager import run_passes
from offload_compiler.pipeline import LOWERINGS, Analysis, optimise
from offload_compiler.worker import in_child

_LARGE = 48
_MOST_TRIED = 8
_MISSED = re.compile(r"calls:(\d+):\d+: .*not inlined into")
_COST = re.compile(r"cost=(-?\d+), threshold=(-?\d+)")


class _Numbered(CallSites):
    """LLVM's remarks give a call's line, so each call gets a line of its own."""

    def __init__(self) -> None:
        self.calls: list[ir.Op] = []
        self._scopes: dict[str, str] = {}
        self._current = ""

    def begin(self, module: llvm.Module) -> None:
        self._metadata = module.metadata
        self._file = module.metadata('!DIFile(filename: "calls", directory: "")')
        self._type = module.metadata("!DISubroutineType(types: !{})")
        self._unit = module.metadata(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {self._file},"
            " emissionKind: NoDebug)"
        )
        version = module.metadata('!{i32 2, !"Debug Info Version", i32 3}')
        module.definitions += [
            f"!llvm.dbg.cu = !{{{self._unit}}}",
            f"!llvm.module.flags = !{{{version}}}",
        ]

    def describe(self, function: str) -> list[str]:
        self._scopes[function] = self._metadata(
            f'distinct !DISubprogram(name: "{function}", file: {self._file}, type: {self._type}, '
            f"unit: {self._unit}, spFlags: DISPFlagDefinition)"
        )
        return [f"!dbg {self._scopes[function]}"]

    @contextmanager
    def inside(self, function: str) -> Iterator[None]:
        outer, self._current = self._current, self._scopes[function]
        yield
        self._current = outer

    def mark(self, b: llvm.Builder, op: ir.Op, callee: str) -> None:
        self.calls.append(op)
        b.annotate(f"!dbg !DILocation(line: {len(self.calls)}, scope: {self._current})")


def calls_not_inlined(target: Steps, analysis: Analysis, options: Options) -> list[dict[str, Any]]:
    numbered = _Numbered()
    source, _ = target.lower({"kernel": analysis}, options, numbered, is_whole=False)
    if not numbered.calls:
        return []
    emitted, log = in_child(_emit_with_remarks, target, source, options)
    lines = dict(re.findall(r"^(!\d+) = .*?!DILocation\(line: (\d+)", emitted.llvm, re.MULTILINE))
    remaining = re.findall(r"call .*@\w+__\d+\(.*!dbg (!\d+)", emitted.llvm)
    remarks = {found[1]: line for line in log.splitlines() if (found := _MISSED.search(line))}
    calls = []
    for number in sorted({lines[node] for node in remaining}, key=int):
        op, cost = numbered.calls[int(number) - 1], _COST.search(remarks.get(number, ""))
        numbers = {"cost": cost and int(cost[1]), "threshold": cost and int(cost[2])}
        calls.append({**_describe(op), **numbers})
    return calls


def _emit_with_remarks(target: Steps, source: Source, options: Options) -> Emitted:
    set_option("-pass-remarks-missed=inline")
    return target.emit(source, options, listings=True)


def _describe(op: ir.Op) -> dict[str, Any]:
    file, line = op.where or ("", 0)
    return {"function": op.callee.name, "file": os.path.basename(file), "line": line}


def without_each_large_call(analysis: Analysis) -> Iterator[tuple[dict[str, Any], Analysis]]:
    """The kernel as it would be if that call did nothing."""
    sizes: dict[ir.Function, int] = {}
    calls: list[ir.Op] = []

    def size(function: ir.Function) -> int:
        if function not in sizes:
            operations = list(ir.operations([function.body]))
            inner = [op for op in operations if op.name == "call"]
            calls.extend(op for op in inner if op.where)
            sizes[function] = len(operations) + sum(size(op.callee) for op in inner)
            sizes[function] += _LARGE * sum(
                isinstance(s, ir.Loop) for s in ir.walk([function.body])
            )
        return sizes[function]

    size(analysis.with_calls.function)
    large = sorted(
        (op for op in calls if sizes[op.callee] >= _LARGE), key=lambda op: -sizes[op.callee]
    )
    for op in large[:_MOST_TRIED]:
        callee = op.callee
        if not any(result.type.is_pointer for result in op.results):
            op.info = _doing_nothing(callee)
            try:
                flat = run_passes(LOWERINGS, analysis.with_calls)
                yield _describe(op), analysis._replace(kernel=optimise(flat))
            finally:
                op.info = callee


def _doing_nothing(function: ir.Function) -> ir.Function:
    """It hands an argument back where it can, so that what uses its result is not folded away."""
    builder, params = ir.Builder(), [ir.Value(param.type) for param in function.params]
    by_type = {param.type: param for param in params[::-1]}
    results = [result.type for result in function.body.results]
    with builder.block() as body:
        builder.jump(body, [by_type.get(t) or ir.Const(t, t.dtype.type(1).item()) for t in results])
    body.results = [ir.Value(type) for type in results]
    return ir.Function(function.name, params, body)
