"""Rewrites what stays in Python, so that its array expressions are fused and its calls placed."""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler.api.numba_names import as_stencil
from offload_compiler.jit import flow, products
from offload_compiler.jit.flow import Names
from offload_compiler.jit.formulas import (
    UFUNCS,
    Formula,
    as_broadcast,
    as_column,
    as_row,
    name_of,
    parts_of,
    uses_as_leaf,
)
from offload_compiler.jit.fused import HOLDER, KEY, Fused
from offload_compiler.jit.histograms import histogram
from offload_compiler.jit.kernels import Options
from offload_compiler.jit.purity import is_pure
from offload_compiler.jit.report import Report
from offload_compiler.jit.surroundings import UNKNOWN, Surroundings, plain_function
from offload_compiler.jit.syntax import (
    PREFIX,
    SCOPES,
    chain_of,
    clone,
    expression,
    find,
    replaced,
    statements,
    walk,
    with_children,
)

PLACE = f"{PREFIX}place"
_SET_ERRORS = ("numpy.errstate", "numpy.seterr")


class Statements:
    """For the host. `block` rewrites the statements that another one holds."""

    tools: Mapping[str, Any] = {
        f"{PREFIX}{tool.__name__}": tool
        for tool in (products.multiply, products.multiply_scaled, histogram, type, np.ndarray)
    } | {f"{PREFIX}keys": np.s_, f"{PREFIX}as_column": as_column, f"{PREFIX}as_row": as_row}
    """What the rewritten statements refer to."""
    always_fuses = False

    def __init__(
        self,
        around: Surroundings,
        options: Options,
        report: Report | None,
        name: Callable[[str, Any], str],
        block: Callable[[Sequence[ast.stmt]], list[ast.stmt]],
    ) -> None:
        self.around, self._options, self._report = around, options, report
        self._name, self._block = name, block
        self._pending: dict[ast.stmt, dict[str, Formula]] = {}
        """For a statement, the variables that it computes in place of the earlier ones."""
        self._own: dict[str, Formula] = {}
        self._held: list[str] = []
        calls = find(ast.Call, around.body)
        self.may_fuse = self.always_fuses or not any(
            around.builtin(c) in _SET_ERRORS for c in calls
        )

    def forward(self, body: Sequence[ast.stmt], live: Sequence[Names]) -> list[ast.stmt] | None:
        """If only one later formula needs the first statement's result: what is left of it.

        `live` are the variables that are needed after each statement.
        """

        @functools.cache
        def users_of(first: int) -> list[int]:
            users = self._users(body[first:], live[first:])
            found = [first + number for number in users]
            return found if len(set(map(end_of, found))) == 1 else []

        def end_of(number: int) -> int:
            """The statement that computes it in the end."""
            return end_of(users[0]) if (users := users_of(number)) else number

        users = [body[number] for number in users_of(0)]
        return self._postpone(body[0], users) if users else None

    def _users(self, body: Sequence[Any], live: Sequence[Names]) -> list[int]:
        """The formulas that read the first one's result, if no array changes before the last."""
        match body[0]:
            case ast.Assign(targets=[ast.Name(id=name)]) if self._is_formula(body[0]):
                users = []
            case _:
                return []
        for number, node in enumerate(body[1:], start=1):
            is_rebound = name in flow.assigns(*getattr(node, "targets", ()))
            if name in flow.reads(node):
                if not (self._is_formula(node) and uses_as_leaf(self.around, node.value, name)):
                    return []
                others = [part for part in ast.iter_child_nodes(node) if part is not node.value]
                if name in flow.reads(*others) or (name in flow.assigns(node) and not is_rebound):
                    return []
                users.append(number)
                if is_rebound or name not in live[number]:
                    return users
            is_plain = isinstance(node, ast.Assign) and all(
                type(t) is ast.Name for t in node.targets
            )
            if is_rebound or not (is_plain and is_pure(self.around, node)):
                return []
        return []

    def _is_formula(self, node: ast.stmt) -> bool:
        if not (self.may_fuse and isinstance(node, ast.Assign | ast.AugAssign | ast.Return)):
            return False
        return bool(node.value and parts_of(self.around, node.value)) and is_pure(self.around, node)

    def _postpone(self, node: Any, users: Sequence[ast.stmt]) -> list[ast.stmt]:
        """Its leaves are still evaluated in their turn."""
        formula, kept = Formula(self.around, self._pending.pop(node, {})), []
        formula.add(node.value)
        for number in formula.leaves:
            leaf = formula.nodes[number].syntax
            if getattr(leaf, "id", "").startswith(f"{PREFIX}leaf"):  # of an earlier one
                continue
            held = f"{PREFIX}leaf{node.lineno}_{node.col_offset}_{number}"
            kept += statements(f"{held} = X", leaf, X=self.expression(leaf))
            formula.nodes[number] = formula.nodes[number]._replace(syntax=expression(held, leaf))
        for user in users:
            self._pending.setdefault(user, {})[node.targets[0].id] = formula
        return kept

    def statement(self, node: Any) -> list[ast.stmt]:
        outer, self._own = self._own, self._pending.pop(node, {})
        try:
            return self._store(node) or [with_children(node, self.part)]
        finally:
            self._own = outer

    def part(self, part: Any) -> Any:
        if isinstance(part, list):
            is_block = part and isinstance(part[0], ast.stmt)
            return self._block(part) if is_block else [self.part(item) for item in part]
        if isinstance(part, ast.expr):
            return self.expression(part)
        if isinstance(part, ast.pattern):
            return part
        return with_children(part, self.part) if isinstance(part, ast.AST) else part

    def expression(self, node: ast.expr) -> ast.expr:
        if self.around.callee(node) is super and not node.args:  # type: ignore[attr-defined]
            return expression(f"super(__class__, {self.around.parameters[0]})", node)
        if self.may_fuse and (parts_of(self.around, node) or as_broadcast(self.around, node)):
            return self._value(node)
        return self.other(node)

    def other(self, node: ast.expr) -> ast.expr:
        if isinstance(node, SCOPES):
            return node
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return self._product(node)
        copy = with_children(node, self.part)
        if isinstance(copy, ast.Call) and self.around.callee(copy) is np.histogram:
            copy.func = expression(f"{PREFIX}histogram", copy.func)
            copy.args.insert(0, expression(PLACE, copy))
        elif isinstance(copy, ast.Call) and self._may_have_program(copy.func):
            copy.func = expression(f"{PREFIX}in_place({PLACE}, F)", copy.func, F=copy.func)
        return copy

    def _may_have_program(self, callee: ast.expr) -> bool:
        if (known := self.around.resolve(callee)) is not UNKNOWN:
            return plain_function(known) is not None or as_stencil(known) is not None
        if isinstance(callee, ast.Call):  # as in `numba.stencil(lambda a: a[1])(x)`
            return self.around.dialect is not None
        chain = chain_of(callee) or ("",)
        return (
            chain[0] in self.around.locals
            and not hasattr(np.ndarray, chain[-1])
            and not hasattr(list, chain[-1])
        )

    def _product(self, node: ast.BinOp) -> ast.expr:
        match node.left:
            case ast.BinOp(op=ast.Mult()) if self._options.math != "strict" and is_pure(
                self.around, node.right
            ):
                parts, tool = [node.left.left, node.left.right, node.right], "multiply_scaled"
            case _:
                parts, tool = [node.left, node.right], "multiply"
        return self._call(f"{PREFIX}{tool}", [self.expression(part) for part in parts], node)

    def _call(self, function: str, args: Sequence[ast.expr], at: Any) -> ast.expr:
        return ast.copy_location(ast.Call(expression(function, at), list(args), []), at)

    def _fuse(
        self,
        formula: Formula,
        statement: ast.stmt,
        method: str,
        before: Sequence[Any],
        after: Sequence[Any],
        target: ast.expr | None = None,
    ) -> ast.expr:
        leaves = [formula.nodes[number].syntax for number in formula.leaves]
        leaves = leaves[: -1 if isinstance(statement, ast.AugAssign) else None]
        fused = Fused(formula, statement, self._options.math, self._report)
        texts = [ast.unparse(leaf) for leaf in leaves]
        if target is not None and (text := ast.unparse(target)) in texts:
            fused.place_of_target = texts.index(text)
        outer, self._own = self._own, {}
        args = [expression(PLACE, statement), *before, *map(self.expression, leaves), *after]
        self._own = outer
        return self._call(self._name("fused", getattr(fused, method)), args, statement)

    def _formula(self, node: ast.expr, key: ast.expr | None = None) -> tuple[Formula, int]:
        formula = Formula(self.around, self._own)
        if key is not None:
            formula.add_mask(key)
        return formula, formula.add(
            node, is_whole=is_pure(self.around, node) or _is_first_alone(self.around, node)
        )

    def _value(self, node: ast.expr) -> ast.expr:
        formula, _ = self._formula(node)
        if not formula.leaves:
            return node
        (statement,) = statements("return X", node, X=node)
        leaves = [formula.nodes[number].syntax for number in formula.leaves]
        are_items = not any(
            isinstance(each, ast.Slice)
            or (isinstance(each, ast.Call) and self.around.callee(each) is not len)
            for each in walk(leaves)
        )
        if self.always_fuses or self._own or not (are_items and is_pure(self.around, node)):
            return self._fuse(formula, statement, "value", (), ())
        return self._unless_numbers(formula, statement, node)

    def _unless_numbers(self, formula: Formula, statement: ast.stmt, node: ast.expr) -> ast.expr:
        """Arithmetic on what turn out to be no arrays costs next to what it did."""
        tests, holes, held = [], {}, {}
        for number in formula.leaves:
            leaf = formula.nodes[number].syntax
            name = held[ast.unparse(leaf)] = getattr(leaf, "id", f"{PREFIX}item{len(self._held)}")
            if isinstance(leaf, ast.Name):
                tests.append(f"({PREFIX}type({name}) is {PREFIX}ndarray)")
            else:
                self._held.append(name)
                holes[f"X{number}"] = self.expression(leaf)
                tests.append(f"({PREFIX}type({name} := X{number}) is {PREFIX}ndarray)")
            formula.nodes[number] = formula.nodes[number]._replace(syntax=expression(name, leaf))

        def by_name(part: Any) -> Any:
            name = held.get(ast.unparse(part)) if isinstance(part, ast.expr) else None
            return name and expression(name, part)

        text = f"FUSED if {(' | ' if holes else ' or ').join(tests)} else PLAIN"
        fused = self._fuse(formula, statement, "value", (), ())
        return expression(text, node, FUSED=fused, PLAIN=clone(node, by_name), **holes)

    def _store(self, node: ast.stmt) -> list[ast.stmt] | None:
        if not (self.may_fuse and isinstance(node, ast.Assign | ast.AugAssign)):
            return None
        target, *others = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
        is_update = isinstance(node, ast.AugAssign)
        if others or (is_update and type(node.op) not in UFUNCS):  # type: ignore[union-attr]
            return None
        if not isinstance(target, ast.Subscript):
            return self._update(node, target) if is_update and chain_of(target) else None
        if not is_update and self._may_be_mask(target) and is_pure(self.around, node):
            return self._store_where(node, target)
        if not self.is_worth_a_sweep(node, target):
            return None
        formula = self._updating(node) if is_update else self._formula(node.value)[0]
        (statement,) = statements(f"{HOLDER}[{KEY}] = 0", node)
        if is_update:
            statement = replaced(node, target=statement.targets[0])  # type: ignore[attr-defined]
        key = replaced(target, value=expression(f"{PREFIX}keys", target), ctx=ast.Load())
        key.slice = self.expression(key.slice)
        call = self._fuse(
            formula, statement, "store", (), (self.expression(target.value), key), target
        )
        return statements("X", node, X=call)

    def is_worth_a_sweep(self, node: Any, target: ast.Subscript) -> bool:
        """Else its value is computed first, by itself."""
        is_view = any(
            isinstance(n, ast.Slice) or getattr(n, "value", 0) is ... for n in walk([target.slice])
        )
        has_steps = (
            self.always_fuses
            or isinstance(node, ast.AugAssign)
            or parts_of(self.around, node.value)
        )
        return is_view and bool(has_steps) and is_pure(self.around, node)

    def _updating(self, node: Any) -> Formula:
        formula, value = self._formula(node.value)
        old = formula.leaf(expression(HOLDER, node))
        like = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
        formula.apply(UFUNCS[type(node.op)], [old, value], like)
        return formula

    def _update(self, node: Any, target: ast.expr) -> list[ast.stmt]:
        old = clone(replaced(target, ctx=ast.Load()))
        statement = replaced(node, target=ast.copy_location(ast.Name(HOLDER, ast.Store()), target))
        call = self._fuse(self._updating(node), statement, "update", (self.expression(old),), ())
        fused = [ast.copy_location(ast.Assign([self.expression(target)], call), node)]
        if self.always_fuses or self._own or not isinstance(target, ast.Name):
            return fused  # type: ignore[return-value]
        text = f"if {PREFIX}type({target.id}) is {PREFIX}ndarray: FUSED\nelse: PLAIN"
        return statements(text, node, FUSED=fused, PLAIN=[with_children(node, self.part)])

    def _may_be_mask(self, target: ast.Subscript) -> bool:
        key = target.slice
        is_test = isinstance(key, ast.Compare | ast.Name) or isinstance(
            getattr(key, "op", None), ast.BitAnd | ast.BitOr | ast.Invert
        )
        return is_test and chain_of(target.value) is not None

    def _store_where(self, node: Any, target: ast.Subscript) -> list[ast.stmt]:
        formula, value = self._formula(node.value, target.slice)
        if value != len(formula.nodes) - 1:  # it is the mask, or a part of that
            formula.leaf(node.value)
        assert formula.mask is not None
        (statement,) = statements(f"{HOLDER}[{name_of(formula.mask)}] = 0", node)
        call = self._fuse(formula, statement, "store_where", (), (self.expression(target.value),))
        if self._own or not isinstance(key := target.slice, ast.Name):
            return statements("X", node, X=call)
        text = f"if {PREFIX}type({key.id}) is {PREFIX}ndarray: FUSED\nelse: PLAIN"
        return statements(text, node, FUSED=call, PLAIN=[with_children(node, self.part)])


def _is_first_alone(around: Surroundings, node: ast.expr) -> bool:
    """Whether only its first leaf has effects, which all the operations then come after."""
    if (parts := parts_of(around, node)) is None:
        return True
    first, *others = parts[1]
    return is_pure(around, *others) and _is_first_alone(around, first)
