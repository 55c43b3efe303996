"""How much work a region has in its largest step, from the sizes of its inputs.

A loop whose steps are large is left to Python, so that each is a launch or a call of a library.
One whose steps are small becomes one native call. Either way is right, so this only estimates: it
runs the statements once on shapes and integers, with each counter in the middle of its range.
"""

import ast
import contextlib
import functools
import math
import operator
import types
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.errors import CompileError
from offload_compiler.jit.nests import bounds_of, counter_of, may_be_parallel
from offload_compiler.jit.surroundings import Surroundings, plain_function
from offload_compiler.jit.syntax import FUNCTIONS, find, indices_of

_UNKNOWN_ROUNDS, _ROUNDS_OF_A_WHILE, _DEEPEST = 4, 16, 4
_COST_OF_A_TERM = 4
"""A kernel adds the terms of a sum one by one, and NumPy many at once."""
_FOLDED = 1024
"""An array that is only folded along axes counts as no larger."""
_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.RShift: operator.rshift,
}
_OF_INTEGERS: dict[str, Any] = {"builtins.int": int, "builtins.min": min, "builtins.max": max}
_PRODUCTS = ("dot", "matmul", "inner", "vdot", "tensordot")
_ORDERINGS = ("sort", "argsort", "partition", "median", "percentile", "quantile", "unique")
_LOOK_UPS = ("searchsorted", "interp", "digitize", "shape", "size", "ndim", "item")
_CREATORS = ("empty", "zeros", "ones", "full", "ndarray")
_FOLDS = (
    "sum",
    "prod",
    "mean",
    "std",
    "var",
    "min",
    "max",
    "any",
    "all",
    "argmin",
    "argmax",
    "norm",
)


class Shape(NamedTuple):
    extents: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.extents)


class Widths:
    """The most work in one step of each kind."""

    def __init__(self) -> None:
        self.prange = self.loop = self.arrays = self.library = 0
        self.operations = 0
        """How many there are on arrays, in all its statements and those of its helpers."""
        self.has_steps = False
        """Whether any sizes could make one of them more than 0."""


def sketch(value: Any) -> Any:
    """An integer, a Shape, a tuple of those, or None."""
    if isinstance(value, int | np.integer):
        return int(value)
    if type(value) is tuple:
        return tuple(map(sketch, value))
    is_array = not isinstance(value, type) and isinstance(getattr(value, "shape", None), tuple)
    return Shape(tuple(value.shape)) if is_array and value.shape else None


def magnitude(value: Any) -> Any:
    """Calls whose inputs agree in this share an estimate."""
    if type(value) is np.ndarray:
        return value.size.bit_length()
    return value.bit_length() >> 1 if type(value) is int else None


def spans_among(
    around: Surroundings, names: Sequence[str], values: Sequence[Any]
) -> list[tuple[int, int]]:
    """The pairs of integers that bound a slice or a range, whose distance so matters too."""
    places = {name: at for at, name in enumerate(names) if type(values[at]) is int}
    ends = [(node.lower, node.upper) for node in find(ast.Slice, around.body)]
    ends += [bounds_of(loop)[:2] for loop in find(ast.For, around.body) if around.is_counted(loop)]
    named = {(getattr(start, "id", ""), getattr(stop, "id", "")) for start, stop in ends}
    return sorted((places[a], places[b]) for a, b in named if a in places and b in places)


def widths_of(
    around: Surroundings,
    body: Sequence[ast.stmt],
    variables: dict[str, Any],
    own: Sequence[ast.AST],
) -> Widths:
    """`own` are loops that are not steps themselves."""
    estimate = _Estimate(around, {k: sketch(v) for k, v in variables.items()}, Widths(), own, ())
    estimate.run(body)
    return estimate.widths


@functools.lru_cache(256)
def _surroundings(function: types.FunctionType) -> Surroundings | None:
    with contextlib.suppress(CompileError):
        return Surroundings(function)
    return None


class _Estimate:
    def __init__(
        self,
        around: Surroundings,
        variables: dict[str, Any],
        widths: Widths,
        own: Sequence[ast.AST],
        callers: tuple[object, ...],
    ) -> None:
        self._around, self._variables, self.widths = around, variables, widths
        self._own, self._callers = own, (*callers, around.function)
        self._result: Any = None

    def run(self, body: Sequence[Any]) -> int:
        """Gives the number of rounds in all."""
        return max(map(self._statement, body), default=1)

    def _statement(self, node: Any) -> int:
        if isinstance(node, ast.For):
            return self._for(node)
        if isinstance(node, ast.Assign):
            value = self._value(node.value)
            for target in node.targets:
                self._assign(target, value)
        elif isinstance(node, ast.AugAssign):
            self._elementwise([self._value(node.target), self._value(node.value)])
        elif isinstance(node, ast.Return | ast.Expr) and node.value:
            self._result = self._value(node.value)
        elif isinstance(node, ast.If | ast.While):
            self._value(node.test)
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            return 1
        rounds = self.run([*getattr(node, "body", ()), *getattr(node, "orelse", ())])
        return rounds * (_ROUNDS_OF_A_WHILE if isinstance(node, ast.While) else 1)

    def _for(self, loop: ast.For) -> int:
        count = _UNKNOWN_ROUNDS
        if self._around.is_counted(loop):
            given = zip(bounds_of(loop), (0, 0, 1), strict=True)
            bounds = [self._value(node) if node else default for node, default in given]
            self._variables[counter_of(loop)] = None
            if all(type(bound) is int for bound in bounds) and bounds[2]:
                count = max((bounds[1] - bounds[0]) // bounds[2], 1)
                self._variables[counter_of(loop)] = bounds[0] + count // 2 * bounds[2]
        else:
            items = self._value(loop.iter)
            count, row = (
                (items.extents[0], items.extents[1:]) if type(items) is Shape else (count, ())
            )
            self._assign(loop.target, Shape(row) if row else None)
        rounds, widths = count * self.run(loop.body), self.widths
        if loop not in self._own and self._around.is_prange(loop):
            widths.prange, widths.has_steps = max(widths.prange, rounds), True
        elif loop not in self._own and may_be_parallel(self._around, loop):
            widths.loop, widths.has_steps = max(widths.loop, rounds * (count > 8)), True
        return rounds

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self._variables[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            is_alike = type(value) is tuple and len(value) == len(target.elts)
            for number, item in enumerate(target.elts):
                self._assign(item, value[number] if is_alike else None)
        else:
            self._elementwise([self._value(target)])

    def _value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant():
                return sketch(node.value)
            case ast.Name() if node.id in self._variables:
                return self._variables[node.id]
            case ast.Name():
                return sketch(self._around.resolve(node))
            case ast.Tuple() | ast.List():
                return tuple(map(self._value, node.elts))
            case ast.Attribute() if type(array := self._value(node.value)) is Shape:
                facts = {
                    "shape": array.extents,
                    "size": array.size,
                    "T": Shape(array.extents[::-1]),
                }
                return facts.get(node.attr, array if node.attr in ("real", "imag") else None)
            case ast.Subscript():
                return self._item(self._value(node.value), indices_of(node))
            case ast.Call():
                return self._call(node)
        operands = [self._value(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
        op = getattr(node, "op", None)
        if isinstance(op, ast.MatMult):
            return self._product(*operands)
        if op and all(type(operand) is int for operand in operands):
            with contextlib.suppress(ArithmeticError, KeyError, ValueError):
                return -operands[0] if type(op) is ast.USub else _ARITHMETIC[type(op)](*operands)
        is_test = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
        return None if is_test or isinstance(node, ast.Attribute) else self._elementwise(operands)

    def _elementwise(self, operands: Sequence[Any]) -> Shape | None:
        shapes = [each.extents for each in operands if type(each) is Shape]
        if not shapes:
            return None
        padded = [(1,) * (max(map(len, shapes)) - len(each)) + each for each in shapes]
        result = Shape(tuple(map(max, zip(*padded, strict=True))))
        self.widths.operations += 1
        self.widths.arrays, self.widths.has_steps = max(self.widths.arrays, result.size), True
        return result

    def _product(self, left: Any, right: Any = None, *_: Any) -> Shape | None:
        if type(left) is not Shape or type(right) is not Shape:
            return self._elementwise([left, right])
        extents = (*left.extents[:-1], *right.extents[1:][-1:])
        self._note_library(math.prod(extents) * left.extents[-1])
        self._elementwise([left])
        return Shape(extents) if extents else None

    def _note_library(self, work: int) -> None:
        self.widths.library, self.widths.has_steps = max(self.widths.library, work), True

    def _item(self, holder: Any, indices: Sequence[ast.expr]) -> Any:
        keys = [index if isinstance(index, ast.Slice) else self._value(index) for index in indices]
        if type(holder) is tuple and type(keys[0]) is int and -len(holder) <= keys[0] < len(holder):
            return holder[keys[0]]
        if type(holder) is not Shape:
            return None
        left, extents = list(holder.extents), list[int]()
        for number, (index, key) in enumerate(zip(indices, keys, strict=True)):
            if ast.unparse(index).endswith(("None", "newaxis")):
                extents.append(1)
            elif getattr(index, "value", None) is ...:
                kept = max(len(left) - len(keys[number + 1 :]), 0)
                extents, left = extents + left[:kept], left[kept:]
            elif left and isinstance(key, ast.Slice):
                extents.append(self._length(key, left.pop(0)))
            elif type(key) is Shape and key.extents == tuple(left[: len(key.extents)]):  # a mask
                extents, left = [*extents, key.size], left[len(key.extents) :]
            elif left:
                extents += key.extents if type(key) is Shape else ()
                del left[: len(key) if type(key) is tuple else 1]
        return Shape((*extents, *left)) if extents or left else None

    def _length(self, node: ast.Slice, extent: int) -> int:
        parts = [node.lower, node.upper, node.step]
        bounds: list[Any] = [part and self._value(part) for part in parts]
        if any(part and type(bound) is not int for part, bound in zip(parts, bounds, strict=True)):
            return min(extent, _UNKNOWN_ROUNDS) if node.lower and node.upper else extent
        return len(range(extent)[bounds[0] : bounds[1] : bounds[2] or None])

    def _along(self, array: Shape, axis: ast.expr, before: int) -> Shape | None:
        """A fold along axes. NumPy would store its operand first, and is slow along short ones."""
        axes, rank, widths = self._value(axis), len(array.extents), self.widths
        axes = {n % rank for n in (axes if type(axes) is tuple else [axes]) if type(n) is int}
        widths.loop, widths.has_steps = max(widths.loop, array.size), True
        widths.arrays = max(before, min(widths.arrays, _FOLDED))
        widths.operations += 1
        left = tuple(extent for at, extent in enumerate(array.extents) if at not in axes)
        return self._elementwise([Shape(left)]) if left else None

    def _call(self, node: ast.Call) -> Any:
        before = self.widths.arrays
        args, name = list(map(self._value, node.args)), self._around.builtin(node)
        if (function := plain_function(self._around.callee(node))) is not None:
            return self._enter(function, args)
        if not name and isinstance(node.func, ast.Attribute):
            args, name = [self._value(node.func.value), *args], node.func.attr
        short, first = name.rpartition(".")[2], args[0] if args else None
        if name == "builtins.len":
            return first.extents[0] if type(first) is Shape else None
        if name in _OF_INTEGERS and args and all(type(each) is int for each in args):
            return _OF_INTEGERS[name](*args) if args[1:] else first
        if short in _CREATORS and type(first) is not Shape:
            extents = first if type(first) is tuple else (first,)
            args = [Shape(tuple(e if type(e) is int else _UNKNOWN_ROUNDS for e in extents or (1,)))]
        if short in _PRODUCTS and args:
            return self._product(*args)
        if short == "outer" and [type(each) for each in args] == [Shape, Shape]:
            args = [Shape((args[0].size, args[1].size))]
        if "linalg" in name and short != "norm" and type(first) is Shape:
            self._note_library(first.size * first.extents[-1])
        axis = next((each.value for each in node.keywords if each.arg == "axis"), None)
        if short in _FOLDS and axis and not node.keywords[1:] and type(first) is Shape:
            return self._along(first, axis, before)
        if short in ("sum", "mean", "std", "var") and type(first) is Shape:
            self._note_library(first.size * _COST_OF_A_TERM)
        if short in _ORDERINGS and type(first) is Shape:
            self._note_library(first.size * first.size.bit_length())
        if short in _LOOK_UPS or (name.startswith("builtins.") and short != "abs"):
            return None
        result = self._elementwise(args)
        return None if short in _FOLDS and len(args) + len(node.keywords) == 1 else result

    def _enter(self, function: types.FunctionType, args: Sequence[Any]) -> Any:
        if function in self._callers[1:] or self._callers[_DEEPEST:]:
            return None
        if (around := _surroundings(function)) is None:
            return None
        variables = dict(zip(around.parameters, args, strict=False))
        inner = _Estimate(around, variables, self.widths, (), self._callers)
        inner.run(around.body)
        return inner._result
