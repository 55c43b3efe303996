"""Which pointers to allocated blocks are yet to be used, at each allocation."""

from collections.abc import Iterable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.pointers import is_allocated, origins_of


@per_function
def live_across_allocations(function: ir.Function) -> dict[ir.Op, list[ir.Value]]:
    """Oldest first."""
    liveness = _Liveness(function)
    liveness.before([function.body], set())
    return liveness.across


class _Liveness:
    def __init__(self, function: ir.Function) -> None:
        self.across: dict[ir.Op, list[ir.Value]] = {}
        self._origins = origins_of(function)
        self._after: dict[ir.Block, set[ir.Value]] = {}
        made = (value for statement in ir.walk([function.body]) for value in ir.outputs(statement))
        self._order = {value: place for place, value in enumerate(made)}

    def _among(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        pointers = (value for value in values if value.type.is_pointer)
        return {value for value in pointers if any(map(is_allocated, self._origins(value)))}

    def before(self, statements: Sequence[ir.Statement], after: set[ir.Value]) -> set[ir.Value]:
        live = set(after)
        for statement in reversed(statements):
            live.difference_update(ir.outputs(statement))
            if isinstance(statement, ir.Block):
                self._after[statement] = live
                live = self.before(statement.body, set())
                del self._after[statement]
            elif isinstance(statement, ir.Loop):
                live = self.before(statement.body, self._for_another_round(statement))
                live = live.difference(statement.params) | self._among(statement.inits)
            else:
                if isinstance(statement, ir.Jump):
                    live |= self._after[statement.target]
                elif statement.name == "allocate":
                    self.across[statement] = sorted(live, key=self._order.__getitem__)
                live |= self._among(ir.inputs(statement))
        return live

    def _for_another_round(self, loop: ir.Loop) -> set[ir.Value]:
        """What it hands on, and all from outside that it or the code after it uses."""
        if loop.nexts is None:
            return set()
        used, made = set[ir.Value](), set(loop.params)
        for statement in ir.walk(loop.body):
            used |= self._among(ir.inputs(statement))
            made.update(ir.outputs(statement))
            if isinstance(statement, ir.Jump):
                used |= self._after.get(statement.target, set())
        return (used - made) | self._among(loop.nexts)
