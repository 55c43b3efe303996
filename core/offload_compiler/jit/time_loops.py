"""Gives each time loop of a host program a second version, for arrays that overfill the caches.

    for t in range(steps):                     later = deferral_for(place, u) or ...
        taken = region.run(place, (u, v))      for t in range(steps):
        u, v = v, u                                taken = later.run(region, (u, v))
        print(u.sum())                             later.admit((u, v), (), (), ())
                                                   u, v = v, u
                                                   later.release()
                                                   print(u.sum())

There launches may wait. A statement that is not understood here first lets them all run.
"""

import ast
import numbers
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler.jit import flow
from offload_compiler.jit.deferral import deferral_for
from offload_compiler.jit.fused import Fused
from offload_compiler.jit.program import TAKEN, Program
from offload_compiler.jit.regions import Region
from offload_compiler.jit.statements import PLACE
from offload_compiler.jit.surroundings import UNKNOWN, Surroundings
from offload_compiler.jit.syntax import (
    FACTS_OF_ARRAYS,
    LOOPS,
    PREFIX,
    SCOPES,
    chain_of,
    clone,
    expression,
    find,
    indices_of,
    is_extent,
    replaced,
    statements,
    with_children,
)

TOOLS: Mapping[str, Any] = {f"{PREFIX}deferral_for": deferral_for}
_LATER, _IN_PLACE = f"{PREFIX}later", f"{PREFIX}in_place"
_OF_NUMBERS = (abs, min, max, int, float, bool, round, range, divmod, pow)


def with_time_loops(program: Program) -> list[ast.stmt]:
    """The program's body."""

    def change(node: Any) -> Any:
        if isinstance(node, (ast.expr, *SCOPES)):
            return node
        if not (isinstance(node, LOOPS) and _may_be_time_loop(node)):
            return None
        guard = _Guard(program)
        deferring = guard.block([node])
        if not guard.steps:
            return None
        probe = (
            f"try: {_LATER} = {_LATER} or {PREFIX}deferral_for({PLACE}, {name})\n"
            f"except {PREFIX}unbound: pass\n"
            for name in sorted(guard.arrays & flow.exposed([node]))
        )
        return statements(
            f"{_LATER} = None\n{''.join(probe)}if {_LATER}:\n"
            f"    try: DEFERRING\n    finally: {_LATER}.release(); {_LATER} = None\n"
            "else: PLAIN",
            node,
            DEFERRING=deferring,
            PLAIN=[with_children(node, lambda child: clone(child, change))],
        )

    return clone(program.body, change)


def for_deferring_caller(program: Program) -> list[ast.stmt]:
    """The body of a helper whose PLACE is a Deferral. Launches may still wait when it returns."""
    start = statements(f"{_LATER}, {PLACE} = {PLACE}, {PLACE}.plain", program.around.definition)
    return start + _Guard(program).block(program.body)


def _may_be_time_loop(loop: Any) -> bool:
    """Not if its counter picks what each of its stores writes."""
    own = flow.assigns(loop.target) if isinstance(loop, ast.For) else flow.NO_NAMES
    stores = [n for n in find(ast.Subscript, loop.body) if isinstance(n.ctx, ast.Store)]
    has_calls = any(isinstance(n.value, ast.Call) for n in find(ast.Expr | ast.Assign, loop.body))
    return (
        not stores
        or not all(flow.reads(n.slice) & own for n in stores)
        or (has_calls and not find(LOOPS, loop.body))
    )


class _Uses:
    """What a statement does with each variable. Each method says whether it has understood."""

    def __init__(self, around: Surroundings, added: Mapping[str, Any], inert: Container[str]):
        self._around, self._added, self._inert = around, added, inert
        self.viewed: set[str] = set()
        self.indexed: set[str] = set()
        self.numbers: set[str] = set()
        self.picks: set[str] = set()

    def value(self, node: ast.expr) -> bool:
        """For one that is only passed on, and so may be a view."""
        match node:
            case ast.Name():
                return self._note(self.viewed, node)
            case ast.Tuple():
                return all(map(self.value, node.elts))
            case ast.Subscript(value=ast.Name() as holder) if _is_cut(node):
                self.picks |= flow.reads(*_picks_of(node))
                return self._note(self.viewed, holder) and self.number(node.slice)
        return self.number(node)

    def number(self, node: ast.AST) -> bool:
        match node:
            case ast.Constant():
                return True
            case ast.Name():
                return self._note(self.numbers, node)
            case ast.Attribute(value=ast.Name() as holder) if node.attr in FACTS_OF_ARRAYS:
                return self._note(self.viewed, holder)
            case ast.Attribute():
                return isinstance(self._around.resolve(node), numbers.Number | None)
            case ast.Subscript(value=ast.Name() as holder):
                return self._note(self.indexed, holder) and self.number(node.slice)
            case ast.Subscript() if is_extent(node):
                return self.number(node.value) and self.number(node.slice)
            case ast.Call(keywords=[]):
                return self._call(node)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return self.value(node.left) and self.value(node.comparators[0])
            case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
                pass
            case ast.Slice() | ast.Tuple():
                pass
            case _:
                return False
        return all(self.number(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr))

    def _call(self, node: ast.Call) -> bool:
        if (callee := self._around.callee(node)) is UNKNOWN:
            callee = self._added.get(getattr(node.func, "id", ""))
        if callee is len or callee is type:
            return all(map(self.value, node.args))
        is_pure = (
            any(callee is each for each in _OF_NUMBERS)
            or self._around.builtin(node).startswith("math.")
            or (isinstance(callee, np.ufunc) and bool(self._around.builtin(node)))
            or getattr(callee, "__func__", None) is Fused.value
        )
        return is_pure and all(map(self.number, node.args))

    def _note(self, kind: set[str], name: ast.Name) -> bool:
        if name.id not in self._inert:
            kind.add(name.id)
        return True


class _Guard:
    def __init__(self, program: Program) -> None:
        self._around, self._added = program.around, program.added
        self._inert = {PLACE, TAKEN, *program.added}
        self.steps = 0
        """How many statements may leave a launch waiting."""
        self.arrays: set[str] = set()
        """The variables that may hold those launches' arrays."""

    def block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [each for node in body for each in self._statement(node)]

    def _statement(self, node: Any) -> list[ast.stmt]:
        uses = _Uses(self._around, self._added, self._inert)
        match node:
            case ast.Pass() | ast.Break() | ast.Continue():
                return [node]
            case ast.If():
                ahead = self._ask(uses, node, uses.number(node.test))
                return [*ahead, self._with_blocks(node)]
            case ast.While(orelse=[]):
                test = statements("if not X: break", node.test, X=node.test)
                return statements("while True: BODY", node, BODY=self.block(test + node.body))
            case ast.For(target=ast.Name(), iter=ast.Call() as call) if self._around.is_counted(
                node
            ):
                ahead = self._ask(uses, node, all(map(uses.number, call.args)))
                return [*ahead, self._with_blocks(node)]
            case ast.For(target=ast.Name()):
                items = expression(f"{_LATER}.items(X)", node.iter, X=node.iter)
                ahead = self._ask(uses, node, uses.value(node.iter))
                return [*ahead, replaced(self._with_blocks(node), iter=items)]
            case ast.Try():
                handlers = [replaced(each, body=self.block(each.body)) for each in node.handlers]
                last = self.block(node.finalbody)
                return [replaced(self._with_blocks(node), handlers=handlers, finalbody=last)]
        if (step := self._step(node, uses)) is not None:
            self.steps += 1
            self.arrays |= uses.viewed
            return [*self._ask(uses, node, True), step]
        uses = _Uses(self._around, self._added, self._inert)
        is_tuple = isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)
        if is_tuple and flow.assigns(node) == {TAKEN}:  # a region's inputs
            self.arrays |= flow.reads(node)
            return [node]
        return [*self._ask(uses, node, _is_understood(node, uses)), node]

    def _with_blocks(self, node: Any) -> Any:
        return replaced(node, body=self.block(node.body), orelse=self.block(node.orelse))

    def _ask(self, uses: _Uses, at: ast.stmt, is_understood: bool) -> list[ast.stmt]:
        kinds = uses.viewed, uses.indexed, uses.numbers, uses.picks
        if not is_understood:
            return statements(f"if {_LATER}.waiting: {_LATER}.release()", at)
        listed = ", ".join(f"({''.join(f'{name}, ' for name in sorted(kind))})" for kind in kinds)
        text = f"if {_LATER}.waiting:\n try: {_LATER}.admit({listed})\n"
        text += f" except {PREFIX}unbound: {_LATER}.release()"
        return statements(text, at) if any(kinds) else []

    def _step(self, node: Any, uses: _Uses) -> ast.stmt | None:
        """The statement as it lets its launches wait, if it can."""
        match node:
            case ast.Assign(targets=[ast.Subscript(value=ast.Name()) as target]) if _is_cut(target):
                if self._around.dialect or not (uses.value(target) and uses.value(node.value)):
                    return None
                holder = expression(f"{_LATER}.at(X)", target, X=target.value)
                return replaced(node, targets=[replaced(target, value=holder)])
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call()):
                call = self._call(node.value, uses) if _are_names(names) else None
                call = call and expression(f"{_LATER}.unpacked(X)", node, X=call)
            case ast.Assign(targets=[ast.Name()], value=ast.Call()):
                call = self._call(node.value, uses)
            case ast.Expr(value=ast.Call()) | ast.Return(value=ast.Call()):
                call = self._call(node.value, uses)
            case _:
                return None
        return None if call is None else replaced(node, value=call)

    def _call(self, node: Any, uses: _Uses) -> ast.expr | None:
        given = [*node.args, *(each.value for each in node.keywords)]
        if not (all(each.arg for each in node.keywords) and all(map(uses.value, given))):
            return None
        later = expression(f"{_LATER}.instead or {_LATER}", node)
        match node.func:
            case ast.Attribute(value=ast.Name(id=name) as region, attr="run"):
                if isinstance(self._added.get(name), Region):
                    return expression(f"{_LATER}.run(R, X)", node, R=region, X=node.args[1])
            case ast.Name(id=name):
                if getattr(self._added.get(name), "__func__", None) in (Fused.store, Fused.update):
                    return replaced(node, args=[later, *node.args[1:]])  # type: ignore[no-any-return]
            case ast.Call(func=ast.Name(id=name), args=[_, function]) if name == _IN_PLACE:
                is_known = self._around.resolve(function) is not UNKNOWN
                if is_known or len(chain_of(function) or ()) == 1:
                    callee = expression(f"{_LATER}.callee({name}, F)", node.func, F=function)
                    return replaced(node, func=callee)  # type: ignore[no-any-return]
        return None


def _is_understood(node: Any, uses: _Uses) -> bool:
    match node:
        case ast.Expr() | ast.Return():
            return node.value is None or uses.value(node.value)
        case ast.AugAssign():
            return uses.number(node.target) and uses.number(node.value)
        case ast.Assign(targets=[ast.Tuple(elts=names)]) if _are_names(names):
            is_spelt_out = isinstance(node.value, ast.Tuple)
            return uses.value(node.value) if is_spelt_out else uses.number(node.value)
        case ast.Assign(targets=[ast.Subscript() as target]):
            return uses.number(target) and uses.number(node.value)
        case ast.Assign():
            return _are_names(node.targets) and uses.value(node.value)
    return False


def _are_names(nodes: Sequence[ast.expr]) -> bool:
    return all(isinstance(node, ast.Name) for node in nodes)


def _is_cut(node: ast.Subscript) -> bool:
    """Whether it is a view of an array, provided that the variables in its indices are numbers."""
    picks = _picks_of(node)
    return len(picks) < len(indices_of(node)) and all(map(_is_one_index, picks))


def _picks_of(node: ast.Subscript) -> list[ast.expr]:
    return [
        index
        for index in indices_of(node)
        if not (isinstance(index, ast.Slice) or getattr(index, "value", None) is ...)
    ]


def _is_one_index(node: ast.expr) -> bool:
    """Several, as in `a[(0, -1), :]`, make a copy. So does a truth."""
    match node:
        case ast.BinOp():
            return _is_one_index(node.left) and _is_one_index(node.right)
        case ast.UnaryOp(op=ast.USub()):
            return _is_one_index(node.operand)
        case ast.Constant():
            return node.value is None or type(node.value) is int
    return isinstance(node, ast.Name) or is_extent(node)
