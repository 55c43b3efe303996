"""Turns updates at a work-item's id plus a constant into those of one element for each work-item.

    %a[%i] += f(%i)                     %t = f(%i) if %i < %n else 0
    %a[%i + 1] += g(%i)                 %t += g(%i - 1) if %i - 1 >= 0
                                        %a[%i] += %t

The launch grows by a *halo*, and each work-item computes the terms that its neighbours would have
added to its element. Each term is still added once, whatever its address turns out to be, and the
judge still decides what is atomic. The kernel must read nothing that it writes. Along a ring
there is no halo: the neighbours wrap round.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.guards import IsGuarded, has_a_nan, speculate_on_guards
from offload_compiler.gradients.adjoint.indices import as_sum
from offload_compiler.gradients.adjoint.pruning import prune
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.stencils import Shift, Stencils
from offload_compiler.gradients.adjoint.structure import may_move
from offload_compiler.gradients.adjoint.tree import (
    FALSE,
    TRUE,
    Body,
    Branch,
    Copier,
    Repeat,
    Step,
    TreeBuilder,
    index,
    is_same,
    key_of,
    operations,
    walk,
    zero,
)
from offload_compiler.ir.types import BOOL, I64

_LEAST_SAVING = 2
"""In guards, less one for each sum that must be tested."""


class _Term(NamedTuple):
    update: ir.Op
    address: Sequence[ir.Value]
    amount: ir.Value
    is_added: ir.Value


def gather(body: Body, stencils: Stencils, params: Sequence[ir.Value]) -> Body:
    """The strays are left out."""
    shifter = _Shifter(stencils, params)
    return shifter.adding(shifter.terms_of(body).values())


def gather_speculating(
    body: Body, stencils: Stencils, params: Sequence[ir.Value], library: Library
) -> Body:
    """As in `guards.py`, but with one test for the terms of all the neighbours where it can be."""

    def is_guarded(op: ir.Op) -> bool:
        return library.is_chain(op) and not library.is_a_tangent(op)

    guarded = gather(body, stencils, params)
    shifter, careful, plain = _Shifter(stencils, params), Body(), Body()
    builder, terms = shifter.builder, shifter.terms_of(body, is_guarded)
    has_effects = any(not _only_reads(step) for step in walk(builder.current.steps))
    saving = sum(map(is_guarded, operations(guarded.steps))) - len(terms)
    if has_effects or saving < _LEAST_SAVING or library.unit.derivative_order > 1:
        speculate_on_guards(guarded, library.is_chain)
        return guarded
    with builder.inside(careful):
        again = shifter.terms_of(body)
    careful.yields, plain.yields = ([each[key].amount for key in terms] for each in (again, terms))
    amounts = builder.branch(has_a_nan(builder, plain.yields), careful, plain)
    pairs = zip(terms.values(), amounts, strict=True)
    return shifter.adding(term._replace(amount=amount) for term, amount in pairs)


def _only_reads(step: Step) -> bool:
    if not isinstance(step, ir.Op):
        return isinstance(step, Branch)
    return step.name in ("load", "locate") or (step.name in ir.PURE and step.name != "storage")


class _Shifter(Copier):
    """Arithmetic on ids and parameters goes ahead of all branches, where equal addresses meet."""

    def __init__(self, stencils: Stencils, params: Sequence[ir.Value]) -> None:
        super().__init__(TreeBuilder())
        self._shifts, self._offsets, self._halo, self._periods = stencils
        self._root = self.builder.current
        self._shift = (0,) * len(self._halo)
        self._params, self._at_root = params, set(params)
        self._known: dict[object, ir.Value] = {}
        self._loops = 0
        self._is_guarded: IsGuarded | None = None
        self._terms: dict[object, _Term] = {}

    def terms_of(self, body: Body, is_guarded: IsGuarded | None = None) -> dict[object, _Term]:
        """By their addresses. The guarded products become plain ones."""
        self._terms, self._is_guarded = {}, is_guarded
        for shift in sorted({*self._shifts.values()}):
            self._copy_for(shift, body)
        return self._terms

    def adding(self, terms: Iterable[_Term]) -> Body:
        builder = self.builder
        for update, address, amount, is_added in terms:
            with builder.only_if(is_added):
                builder.where = update.where
                builder.emit("atomic", [*address, amount], [amount.type], update.info)
        prune(self._root, self._params)
        return self._root

    def _copy_for(self, shift: Shift, body: Body) -> None:
        self._shift, is_inside = shift, list[ir.Value]()
        for axis, (own, most) in enumerate(zip(shift, self._halo, strict=True)):
            if axis in self._periods:
                continue
            source, size = self._position("global_id", axis), self._position("global_size", axis)
            is_inside += [self._early("ge", [source, index(0)], BOOL)] * (own > 0)
            is_inside += [self._early("lt", [source, size], BOOL)] * (own < most)
        condition: ir.Value = TRUE
        for each in is_inside:
            condition = self._early("and", [condition, each], BOOL)
        own_body = Body()
        own_body.steps = body.steps
        self._arms(condition, (own_body, Body()))

    def _is_early(self, values: Iterable[ir.Value]) -> bool:
        return all(isinstance(value, ir.Const) or value in self._at_root for value in values)

    def _early(
        self, name: str, args: Sequence[ir.Value], type: ir.Type, info: ir.Info = None
    ) -> ir.Value:
        if (key := (name, type, info, *map(key_of, args))) not in self._known:
            with self.builder.inside(self._root):
                self._known[key] = self.builder.op(name, *args, type=type, info=info)
            self._at_root.add(self._known[key])
        return self._known[key]

    def _plus(self, terms: Sequence[ir.Value], constant: int) -> ir.Value:
        total: ir.Value = index(0)
        for term in (
            *sorted(terms, key=lambda term: term.serial),
            self.builder.const(I64, constant),
        ):
            total = self._early("add", [total, term], I64)
        return total

    def _position(self, name: str, axis: int) -> ir.Value:
        if name == "global_id" and axis in self._periods:
            return self._on_ring(axis, -self._shift[axis])
        less = self._shift if name == "global_id" else self._halo
        return self._plus([self._early(name, (), I64, axis)], -less[axis])

    def _on_ring(self, axis: int, distance: int) -> ir.Value:
        moved = self._plus([self._early("global_id", (), I64, axis)], distance)
        size = self._early("global_size", (), I64, axis)
        return self._early("mod", [moved, size], I64) if distance else moved

    def _wrapped(self, op: ir.Op) -> ir.Value | None:
        """If it is the remainder of an id plus a constant by its ring's period."""
        terms, constant = as_sum(op.args[0]) if op.name == "mod" else ((), 0)
        source = terms[0].source if len(terms) == 1 else None
        if source is None or source.name != "global_id":
            return None
        is_period = any(is_same(op.args[1], each) for each in self._periods.get(source.number, ()))
        return (
            self._on_ring(source.number, constant - self._shift[source.number])
            if is_period
            else None
        )

    def op(self, op: ir.Op) -> None:
        args = self.all(op.args)
        if op.name in ("global_id", "global_size"):
            self.values[op.result] = self._position(op.name, op.number)
        elif (wrapped := self._wrapped(op)) is not None:
            self.values[op.result] = wrapped
        elif self._is_guarded is not None and self._is_guarded(op):
            self.values[op.result] = self.builder.op("mul", *args)
        elif op.name == "assume":
            self.values[op.result] = args[0]
        elif op.name == "atomic" and self._is_early(args[:1]):
            if self._shifts.get(op) == self._shift:
                self._update(op, args)
        elif not (may_move(op) and self._is_early(args)):
            super().op(op)
        elif op.name == "locate":
            access = op.access._replace(proven=frozenset())
            self.values[op.result] = self._early(op.name, args, I64, access)
        else:
            info = None if op.info == ir.NO_WRAP else op.info
            value = self._early(op.name, args, op.result.type, info)
            self.values[op.result] = self._plus(*as_sum(value)) if value.type is I64 else value

    def _update(self, op: ir.Op, args: list[ir.Value]) -> None:
        for axis in self._periods if op in self._offsets else ():
            args[2 + (self._offsets[op][axis].place or 0)] = self._on_ring(axis, 0)
        if self._loops or not self._is_early(args[:-1]):
            self.builder.emit(op.name, args, [op.element], op.access)
        else:
            self._add((op.element, *map(key_of, args[:-1])), _Term(op, args[:-1], args[-1], TRUE))

    def _logic(self, name: str, *args: ir.Value) -> ir.Value:
        if self._is_early(args):
            return self._early(name, args, BOOL)
        return self.builder.op(name, *args, type=BOOL)

    def _add(self, key: object, term: _Term) -> None:
        if (earlier := self._terms.get(key)) is not None:
            access = term.update.access
            update = ir.Op(
                "atomic",
                (),
                access._replace(proven=access.proven & earlier.update.access.proven),
                False,
            )
            update.where = term.update.where
            amount = self.builder.op("add", earlier.amount, term.amount)
            term = _Term(
                update, term.address, amount, self._logic("or", earlier.is_added, term.is_added)
            )
        self._terms[key] = term

    def repeat(self, loop: Repeat) -> Repeat:
        self._loops += 1
        copy = super().repeat(loop)
        self._loops -= 1
        return copy

    def branch(self, branch: Branch) -> None:
        self.define(branch.results, self._arms(self.value(branch.condition), branch.arms))

    def _arms(self, condition: ir.Value, arms: Sequence[Body]) -> list[ir.Value]:
        """Each term of an arm is handed out, with whether it was added."""
        outer, copies, found = self._terms, (Body(), Body()), list[dict[object, _Term]]()
        for arm, copy in zip(arms, copies, strict=True):
            self._terms = {}
            with self.builder.inside(copy):
                copy.yields = self.body(arm)
            found.append(self._terms)
        self._terms, both, count = outer, found[0] | found[1], len(arms[0].yields)
        flags = {key: [own[key].is_added if key in own else FALSE for own in found] for key in both}
        for side, (copy, own) in enumerate(zip(copies, found, strict=True)):
            for key, like in both.items():
                copy.yields += (
                    own[key].amount if key in own else zero(like.amount.type),
                    flags[key][side],
                )
        given = self.builder.branch(condition, *copies)
        for (key, like), amount, is_added in zip(
            both.items(), given[count::2], given[count + 1 :: 2], strict=True
        ):
            if self._is_early([condition, *flags[key]]):  # which the judge can then follow
                first, second = flags[key]
                second = self._logic("and", self._logic("not", condition), second)
                is_added = self._logic("or", self._logic("and", condition, first), second)
            self._add(key, like._replace(amount=amount, is_added=is_added))
        return given[:count]
