"""Split a kernel at its barriers into phases, which each run for all of a group in turn.

    %1 = load a[local_id]           phase 0:  save<x> (load a[local_id]); go_on<1>
    barrier                         phase 1:  store b[local_id], restore<x>
    store b[local_id], %1

A phase is the code that can follow one barrier, cut off at the next ones. Values that cross a
barrier go through slots, unless they are cheap to compute again.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.variant import Collective

_CHEAP = frozenset({"add", "sub", "mul", "neg", "shl", "cast", "min", "max", "and", "or", "not"})
_DEEPEST_RECOMPUTATION = 6

_Path = list[tuple[ir.Block | ir.Loop, int]]
"""Each construct around a statement, with the position in its body of the next one in."""


Part = tuple[ir.Kernel, Collective | None]
"""A phase, and what the group computes together before it."""


def split_at_barriers(kernel: ir.Kernel) -> list[Part]:
    if not any(op.name in ir.COLLECTIVES for op in ir.operations([kernel.function.body])):
        return [(kernel, None)]
    splitter = _Splitter(kernel)
    splitter.phases()  # finds which values are restored, so that the second round saves them
    return splitter.phases()


class _Splitter:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self.function = kernel, kernel.function
        self.divergence = across_group(kernel.function)
        self._ranges = ranges_of(kernel)
        self.paths: dict[ir.Op, _Path] = {}
        self._find_collectives([], kernel.function.body)
        self.slots: dict[ir.Value, ir.Slot] = {}
        self.collectives = {
            op: Collective(op.name, ir.Slot(op.result.type, False, None), self.slot(op.result))
            for op in self.paths
            if op.results
        }

    def phases(self) -> list[Part]:
        first = remove_dead_code(_PhaseWriter(self).kernel(self._kernel))
        later = {op: self._kernel.with_function(_PhaseWriter(self).after(op)) for op in self.paths}
        return [
            (first, None),
            *((remove_dead_code(k), self.collectives.get(op)) for op, k in later.items()),
        ]

    def slot(self, value: ir.Value) -> ir.Slot:
        if value not in self.slots:
            bounds = self._ranges[value] if value.type.is_integer else None
            self.slots[value] = ir.Slot(value.type, self.divergence.is_uniform(value), bounds)
        return self.slots[value]

    def _find_collectives(self, path: _Path, construct: ir.Block | ir.Loop) -> None:
        for position, statement in enumerate(construct.body):
            if isinstance(statement, ir.Block | ir.Loop):
                self._find_collectives([*path, (construct, position)], statement)
            elif isinstance(statement, ir.Op) and statement.name in ir.COLLECTIVES:
                self.paths[statement] = [*path, (construct, position)]


def _in_scope(path: _Path) -> list[ir.Value]:
    values: list[ir.Value] = []
    for construct, position in path:
        values += construct.params if isinstance(construct, ir.Loop) else ()
        for earlier in construct.body[:position]:
            values += earlier.results if isinstance(earlier, ir.Op | ir.Block) else ()
    return values


class _PhaseWriter(Rewriter):
    def __init__(self, splitter: _Splitter) -> None:
        super().__init__()
        self._splitter = splitter
        self._prologue = ir.Builder()
        self._inherited: dict[ir.Value, ir.Value] = {}

    def after(self, collective: ir.Op) -> ir.Function:
        original = self._splitter.function
        self.values.update(zip(original.params, original.params, strict=True))
        with self.builder.block() as body:
            self.blocks[original.body] = body
            self._resume(self._splitter.paths[collective])
        body.body[:0] = self._prologue.statements
        return ir.Function(original.name, original.params, body)

    def _resume(self, path: _Path) -> None:
        """Copy the rest of the outermost construct's body, from inside the inner ones."""
        (construct, position), *deeper = path
        inner = construct.body[position]
        if isinstance(inner, ir.Block):
            with self.builder.block() as self.blocks[inner]:
                self._resume(deeper)
            self.close_block(inner, inner.results)
        elif isinstance(inner, ir.Loop):
            self._resume(deeper)
            if self.builder.reachable and inner.nexts is not None:
                self.loop(inner, self.all(inner.nexts))
        self.statements(construct.body[position + 1 :])

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return value
        return self.values.get(value) or self._inherit(value)

    def _inherit(self, value: ir.Value) -> ir.Value:
        """A value from an earlier phase."""
        if isinstance(value, ir.Const) or value in self._splitter.function.params:
            return value
        if value not in self._inherited:
            if (op := value.source) is not None and self._is_recomputed(value, 0):
                args = [self._inherit(arg) for arg in op.args]
                self._inherited[value] = self._prologue.op(
                    op.name, *args, type=value.type, info=op.info
                )
            else:
                slot = self._splitter.slot(value)
                (self._inherited[value],) = self._prologue.emit("restore", [], [value.type], slot)
        return self._inherited[value]

    def _is_recomputed(self, value: ir.Value, depth: int) -> bool:
        """Index arithmetic is, since the vectoriser must see how it depends on the position."""
        op, is_uniform = value.source, self._splitter.divergence.is_uniform
        if op is None or op.name not in ir.PURE or depth > _DEEPEST_RECOMPUTATION:
            return False
        if not op.args:
            return True
        is_cheap = op.name in _CHEAP | ir.COMPARISONS and not op.args[0].type.is_float
        return (
            is_cheap
            and not value.type.is_float
            and not is_uniform(value)
            and all(is_uniform(arg) or self._is_recomputed(arg, depth + 1) for arg in op.args)
        )

    def op(self, op: ir.Op) -> None:
        if op.name not in ir.COLLECTIVES:
            super().op(op)
            return
        splitter = self._splitter
        saved: Sequence[tuple[ir.Value, ir.Slot]] = [
            (self.values[value], splitter.slots[value])
            for value in _in_scope(splitter.paths[op])
            if value in splitter.slots and value in self.values
        ]
        if op.results:
            saved = [*saved, (self.value(op.args[0]), splitter.collectives[op].source)]
        for value, slot in saved:
            self.builder.emit("save", [value], info=slot)
        self.builder.emit("go_on", [], info=list(splitter.paths).index(op) + 1)
        self.builder.jump(self.blocks[splitter.function.body])
