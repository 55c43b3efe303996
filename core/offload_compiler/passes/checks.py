"""Mark the indices that are known to be in bounds, and drop the check where all of them are.

    for %j: int64 from 0 to %n:
      %1 = load<site=0> (%x + 0)[%j of %n by 8]          load<proven=0> ...
      %2 = load<site=1> (%y + 0)[%j of %m by 8]          load<site=1> ...
      store<site=2> (%y + 0)[%j of %m by 8], %1          store<proven=0> ...

That is known from ranges, from the loops and tests around an access, and from the checks before it.
The same facts decide comparisons, and with them the checks that are written as such.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import comparisons_implied, ranges_of, tests_implied
from offload_compiler.analysis.uses import names_in
from offload_compiler.passes.rewrite import Rewriter

_Pair = tuple[ir.Value | None, ir.Value | None]


def remove_checks(kernel: ir.Kernel, *, is_in_bounds: bool = False) -> ir.Kernel:
    """`is_in_bounds`: no check of an index fails, so one that is not negative is proven."""
    prover = _Prover(kernel, is_in_bounds)
    prover.visit(kernel.function.body.body)
    return _Applier(prover).kernel(kernel) if prover.accesses or prover.outcomes else kernel


class _Prover:
    def __init__(self, kernel: ir.Kernel, is_in_bounds: bool) -> None:
        self._ranges, self._is_in_bounds = ranges_of(kernel), is_in_bounds
        # On a GPU, a work-item that fails a check goes on to its group's next barrier.
        self._trusts_checks = ir.COLLECTIVES.isdisjoint(names_in(kernel.function))
        self._slack: dict[_Pair, list[int]] = {}
        """For `a` and `b`: ever smaller constants for which `a < b + constant` holds here."""
        self._learnt: list[_Pair] = []
        statements = ir.walk([kernel.function.body])
        self._jumps = Counter[object](s.target for s in statements if isinstance(s, ir.Jump))
        self.accesses: dict[ir.Op, ir.Access] = {}
        self.outcomes: dict[ir.Op, bool] = {}

    def visit(self, statements: Sequence[ir.Statement]) -> None:
        outer = len(self._learnt)
        for statement in statements:
            if isinstance(statement, ir.Op):
                if statement.name in ir.ACCESSES and (new := self._prove(statement)):
                    self.accesses[statement] = new
                elif statement.name in ir.ORDERINGS:
                    self._decide(statement)
            elif isinstance(statement, ir.Jump):
                if statement.when is not None:
                    self._learn_from(statement.when, holds=False)
            elif isinstance(statement, ir.For):
                if statement.step > 0:
                    self._learn(statement.counter, statement.stop, 0)
                else:
                    self._learn(statement.counter, statement.start, 1)
                self.visit(statement.round)
            else:
                self.visit(statement.body)
                for jump in statement.body if self._jumps[statement] == 1 else ():  # an `else`
                    if isinstance(jump, ir.Jump) and jump.target is statement and jump.when:
                        self._learn_from(jump.when, holds=True)
        while len(self._learnt) > outer:
            self._slack[self._learnt.pop()].pop()

    def _prove(self, op: ir.Op) -> ir.Access | None:
        """Its new attribute, if anything more is known."""
        at, access = ir.Address.of(op), op.access
        if access.site is None and not self._is_in_bounds:
            return None
        axes = list(enumerate(zip(at.indices, at.extents, strict=True)))
        proven = frozenset(
            axis
            for axis, (index, extent) in axes
            if self._ranges.is_in_bounds(op, axis)
            or (
                self._is_nonnegative(index)
                and (self._is_in_bounds or self._is_below(index, extent))
            )
        ) | (access.proven if self._is_in_bounds else frozenset())
        for _, (index, extent) in axes if self._trusts_checks else ():
            self._learn(index, extent, 0)
        site = None if len(proven) == access.rank else access.site
        new = access._replace(proven=proven, site=site)
        return None if new == access else new

    def _decide(self, op: ir.Op) -> None:
        for outcome in (True, False):
            if any(self._is_below(*fact) for fact in _facts(op.result, holds=outcome)):
                self.outcomes[op] = outcome

    def _learn_from(self, condition: ir.Value, *, holds: bool) -> None:
        for fact in _facts(condition, holds=holds):
            self._learn(*fact)
        for test, is_true in tests_implied(condition, holds=holds):
            if test.name == ("ne" if is_true else "eq"):  # of two that differ, the lesser is below
                for lesser, greater in (test.args, test.args[::-1]):
                    is_ordered = self._ranges[lesser][1] <= self._ranges[greater][0]
                    if is_ordered or self._is_below(lesser, greater, 1):
                        self._learn(lesser, greater, 0)

    def _difference(self, lesser: ir.Value, greater: ir.Value) -> tuple[_Pair, int]:
        (a, left), (b, right) = (split_constant(value, self._ranges) for value in (lesser, greater))
        return (a, b), right - left

    def _learn(self, lesser: ir.Value, greater: ir.Value, constant: int) -> None:
        """That `lesser < greater + constant`."""
        pair, difference = self._difference(lesser, greater)
        known = self._slack.setdefault(pair, [])
        if not known or difference + constant < known[-1]:
            known.append(difference + constant)
            self._learnt.append(pair)

    def _is_nonnegative(self, index: ir.Value) -> bool:
        return self._ranges.is_nonnegative(index) or self._is_below(ir.Const(index.type, -1), index)

    def _is_below(self, lesser: ir.Value, greater: ir.Value, constant: int = 0) -> bool:
        pair, difference = self._difference(lesser, greater)
        return any(slack <= difference + constant for slack in self._slack.get(pair, [])[-1:])


def _facts(condition: ir.Value, *, holds: bool) -> Iterator[tuple[ir.Value, ir.Value, int]]:
    """Each says that `lesser < greater + constant`."""
    for name, left, right in comparisons_implied(condition, holds=holds):
        lesser, greater = (left, right) if name in ("lt", "le") else (right, left)
        yield lesser, greater, int(name in ("le", "ge"))


class _Applier(Rewriter):
    def __init__(self, prover: _Prover) -> None:
        super().__init__()
        self._prover = prover

    def op(self, op: ir.Op) -> None:
        if op in self._prover.accesses:
            self.annotated(op, self._prover.accesses[op])
        elif op in self._prover.outcomes:
            self.values[op.result] = ir.Const(op.result.type, self._prover.outcomes[op])
        else:
            super().op(op)
