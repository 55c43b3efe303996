"""Finds the expressions that go element by element if their operands are arrays.

Python evaluates the leaves, and hands them to a `Fused` in place of the operations:

    b[1:-1] = 0.5 * (a[2:] + a[:-2])        fused.store(place, a[2:], a[:-2], b, key[1:-1])
"""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload_compiler.jit import flow
from offload_compiler.jit.purity import is_pure
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import PREFIX, expression, literal, replaced

UFUNCS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
LEAF, CONSTANT, MASKED = "leaf", "constant", "masked"


class Node(NamedTuple):
    operation: Any
    """A ufunc, `np.where`, `np.clip`, LEAF, CONSTANT, or MASKED for `array[mask]`."""
    operands: tuple[int, ...]
    syntax: ast.expr
    """Of a leaf, as it was written. Of an operation, on the names of its operands."""


def name_of(number: int) -> str:
    return f"{PREFIX}v{number}"


def as_column(first: Any, second: Any = None) -> Any:
    """The first operand of an outer product, shaped to broadcast with the second."""
    first = as_row(first)
    return first.reshape(first.shape + (1,) * np.ndim(second) if second is not None else (-1, 1))


def as_row(value: Any) -> Any:
    return value if hasattr(value, "reshape") else np.asarray(value)


def parts_of(around: Surroundings, node: ast.AST) -> tuple[Any, list[ast.expr]] | None:
    """The operation and its operands, if it is one that goes element by element."""
    match node:
        case ast.BinOp() if type(node.op) in UFUNCS:
            return UFUNCS[type(node.op)], [node.left, node.right]
        case ast.UnaryOp() if type(node.op) in UFUNCS and literal(node) is None:
            return UFUNCS[type(node.op)], [node.operand]
        case ast.Compare(ops=[relation]) if type(relation) in UFUNCS:
            return UFUNCS[type(relation)], [node.left, *node.comparators]
        case ast.Call(keywords=[]) if not any(isinstance(a, ast.Starred) for a in node.args):
            callee = np.absolute if around.callee(node) is abs else around.callee(node)
            if isinstance(callee, np.ufunc) and callee.nout == 1 and not callee.signature:
                return (callee, node.args) if len(node.args) == callee.nin else None
            if (callee is np.where or callee is np.clip) and len(node.args) == 3:
                return callee, node.args
    return None


def as_broadcast(around: Surroundings, node: ast.AST) -> ast.expr | None:
    """`np.outer(a, b)` or `np.add.outer(a, b)`, as an operation on a column and a row."""
    match node:
        case ast.Call(args=[a, b], keywords=[]) if is_pure(around, a, b):
            column, row = f"{PREFIX}as_column", f"{PREFIX}as_row"
            if around.callee(node) is np.outer:
                return expression(f"{column}(A) * {row}(B).ravel()", node, A=a, B=b)
            owner = node.func.value if getattr(node.func, "attr", "") == "outer" else None  # type: ignore[attr-defined]
            if owner and isinstance(around.resolve(owner), np.ufunc):
                return expression(f"F({column}(A, B), {row}(B))", node, F=owner, A=a, B=b)
    return None


class Formula:
    """Its nodes come after their operands."""

    def __init__(self, around: Surroundings, pending: Mapping[str, "Formula"]) -> None:
        """`pending` are variables whose values are computed here, and never stored."""
        self.around, self.nodes = around, list[Node]()
        self.mask: int | None = None
        self.first_line = 1 << 30
        self._pending, self._known = pending, dict[str, int]()
        self._mask_text = ""

    @property
    def leaves(self) -> list[int]:
        return [number for number, node in enumerate(self.nodes) if node.operation is LEAF]

    def add_mask(self, key: ast.expr) -> None:
        self.mask, self._mask_text = self.add(key), ast.unparse(key)

    def add(self, node: ast.expr, *, is_whole: bool = True) -> int:
        """Unless `is_whole`, its operands are leaves, each evaluated in its turn."""
        self.first_line = min(self.first_line, node.lineno)
        if is_whole and (text := ast.unparse(node)) in self._known:
            return self._known[text]
        number = self._add(as_broadcast(self.around, node) or node, is_whole)
        if is_whole:
            self._known[text] = number
        return number

    def _add(self, node: ast.expr, is_whole: bool) -> int:
        if isinstance(node, ast.Name) and node.id in self._pending:
            return self._include(self._pending[node.id])
        if isinstance(node, ast.Subscript) and ast.unparse(node.slice) == self._mask_text:
            assert self.mask is not None
            return self.apply(MASKED, [self.leaf(node.value), self.mask], node)
        if (parts := parts_of(self.around, node)) is None:
            return self.leaf(node)
        operands = [self.add(each) if is_whole else self.leaf(each) for each in parts[1]]
        return self.apply(parts[0], operands, node)

    def leaf(self, node: ast.expr) -> int:
        self.nodes.append(Node(LEAF if literal(node) is None else CONSTANT, (), node))
        return len(self.nodes) - 1

    def apply(self, operation: Any, operands: Sequence[int], like: ast.expr) -> int:
        self.nodes.append(Node(operation, tuple(operands), _on(like, operands)))
        return len(self.nodes) - 1

    def _include(self, other: "Formula") -> int:
        """What two pending variables have in common is included once."""
        self.first_line, numbers = min(self.first_line, other.first_line), list[int]()
        for node in other.nodes:
            operands = [numbers[each] for each in node.operands]
            syntax = _on(node.syntax, operands) if operands else node.syntax
            if (key := f"included {ast.unparse(syntax)}") not in self._known:
                self._known[key] = len(self.nodes)
                self.nodes.append(Node(node.operation, tuple(operands), syntax))
            numbers.append(self._known[key])
        return numbers[-1]


def _on(like: ast.expr, operands: Sequence[int]) -> ast.expr:
    names = [expression(name_of(number), like) for number in operands]
    match like:
        case ast.BinOp():
            return replaced(like, left=names[0], right=names[1])
        case ast.UnaryOp():
            return replaced(like, operand=names[0])
        case ast.Compare():
            return replaced(like, left=names[0], comparators=names[1:])
        case ast.Subscript():
            return replaced(like, value=names[0], slice=names[1])
    return replaced(like, args=names)


def uses_as_leaf(around: Surroundings, node: ast.expr, name: str) -> bool:
    """Whether the expression reads the variable only as an operand of its own operations."""
    if (parts := parts_of(around, node)) is None:
        return isinstance(node, ast.Name) or name not in flow.reads(node)
    return all(uses_as_leaf(around, operand, name) for operand in parts[1])
