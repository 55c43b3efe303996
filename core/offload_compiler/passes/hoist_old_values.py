"""Read an element ahead of the branches that compute its new value from it.

Then `a[k] = a[k] + v if c else a[k] - v` has one old value, and is an update like any other.

                                          %0 = load a[%k]
    %3 = block:                           %3 = block:
      %1 = load a[%k]                       ...
      ...                                   leave block(%0) if %c
      leave block(%1) if %c                 ...
      %2 = load a[%k]                     store a[%k], %3
      ...
    store a[%k], %3
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.numbering import Numbering
from offload_compiler.analysis.updates import only_reads
from offload_compiler.ir.types import GLOBAL, SHARED
from offload_compiler.passes.rewrite import Rewriter

_ADDRESSING = ir.PURE | {"check", "notify", "load", "locate"}


class _Hoist(NamedTuple):
    address: list[ir.Op]
    """What follows the block, and must now precede it."""
    loads: dict[ir.Op, list[ir.Op]]
    """For each store after the block, the block's loads of that element."""


def hoist_old_values(kernel: ir.Kernel) -> ir.Kernel:
    return _Hoister(hoists).kernel(kernel) if (hoists := _hoists_in(kernel)) else kernel


def stores_with_hoists(kernel: ir.Kernel) -> set[ir.Op]:
    """Each will get a load with its own attribute, also on the paths that read nothing."""
    return {store for hoist in _hoists_in(kernel).values() for store in hoist.loads}


def _hoists_in(kernel: ir.Kernel) -> dict[ir.Block, _Hoist]:
    body = kernel.function.body
    return {
        block: hoist
        for holder in ir.walk([body])
        if isinstance(holder, ir.Block | ir.Loop)
        for at, block in enumerate(holder.body)
        if isinstance(block, ir.Block) and block.results
        if (hoist := _find(block, holder.body, at + 1))
    }


def _find(block: ir.Block, among: Sequence[ir.Statement], start: int) -> _Hoist | None:
    dependent, address, stores = set(block.results), [], []
    for op in _straight_run(among, start):
        if op.name == "store":
            if op.args[-1] in dependent and dependent.isdisjoint(op.args[:-1]):
                stores.append(op)
        elif dependent.isdisjoint(op.args):
            address.append(op)
        else:
            dependent.update(op.results)
    if not (stores and only_reads(block)):
        return None
    number, inside = Numbering(arrays_are_apart=False), list(ir.operations([block]))
    for op in (*inside, *address):
        number.visit(op)
    reads = [op for op in inside if op.name == "load" and not op.access.ordered]
    loads = {
        store: same
        for store in stores
        if (same := [load for load in reads if number.place(load) == number.place(store)])
    }
    return _Hoist(address, loads) if loads else None


def _straight_run(among: Sequence[ir.Statement], start: int) -> Iterator[ir.Op]:
    """Up to the end of its first stores. A complex number or a record takes several."""
    has_stored = False
    for at in range(start, len(among)):
        if not isinstance(op := among[at], ir.Op):
            return
        if op.name == "store" and op.args[0].type in (GLOBAL, SHARED):
            has_stored = True
        elif op.name not in (ir.PURE if has_stored else _ADDRESSING):
            return
        yield op


class _Hoister(Rewriter):
    def __init__(self, hoists: dict[ir.Block, _Hoist]) -> None:
        super().__init__()
        self._hoists = hoists
        self._done: set[ir.Op] = set()

    def block(self, block: ir.Block) -> None:
        if hoist := self._hoists.get(block):
            self.statements(hoist.address)
            self._done.update(hoist.address)
            for store, loads in hoist.loads.items() if self.builder.reachable else ():
                self.builder.where, place = loads[0].where, self.all(store.args[:-1])
                (old,) = self.builder.emit("load", place, [loads[0].result.type], store.access)
                self.values.update((load.result, old) for load in loads)
                self._done.update(loads)
        super().block(block)

    def op(self, op: ir.Op) -> None:
        if op not in self._done:
            super().op(op)
