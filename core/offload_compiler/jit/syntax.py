"""Reading and building syntax trees."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from offload_compiler.api.captures import GENERATED

T = TypeVar("T")

PREFIX = GENERATED
"""Of every name that is added to a user's function."""
DOT = "\N{MIDDLE DOT}"
"""Joins the name of an object and that of its member into one name."""
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPES = (*FUNCTIONS, ast.ClassDef, *COMPREHENSIONS)
LOOPS = (ast.For, ast.While)
FACTS_OF_ARRAYS = ("shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides")
"""The attributes that read no element."""


def clone(node: T, change: Callable[[Any], Any] = lambda _: None) -> T:
    """A deep copy. Where `change` gives a node, or statements, they stand for the one it saw."""
    if isinstance(node, list):
        items = (clone(item, change) for item in node)
        return [each for item in items for each in (item if type(item) is list else [item])]  # type: ignore[return-value]
    if not isinstance(node, ast.AST):
        return node
    if (changed := change(node)) is not None:
        return changed  # type: ignore[no-any-return]
    return with_children(node, lambda child: clone(child, change))


def with_children(node: T, convert: Callable[[Any], Any]) -> T:
    """A copy, with each of its fields converted."""
    assert isinstance(node, ast.AST)
    fields = {name: convert(value) for name, value in ast.iter_fields(node)}
    return ast.copy_location(type(node)(**fields), node)


def replaced(node: T, **fields: Any) -> T:
    assert isinstance(node, ast.AST)
    return ast.copy_location(type(node)(**dict(ast.iter_fields(node)) | fields), node)


_parse = functools.lru_cache(1024)(ast.parse)


def statements(text: str, at: Any, **holes: Any) -> list[ast.stmt]:
    """`text`, as if it stood at a node. A name in `holes` stands for an expression or a block."""

    def fill(node: ast.AST) -> Any:
        if isinstance(node, ast.Expr) and type(holes.get(getattr(node.value, "id", ""))) is list:
            return holes[node.value.id] or [ast.copy_location(ast.Pass(), at)]  # type: ignore[attr-defined]
        if isinstance(node, ast.Name) and node.id in holes:
            return holes[node.id]
        return ast.copy_location(with_children(node, lambda child: clone(child, fill)), at)

    parsed: list[ast.stmt] = _parse(text).body
    return clone(parsed, fill)


def expression(text: str, at: Any, **holes: Any) -> ast.expr:
    return statements(text, at, **holes)[0].value  # type: ignore[attr-defined, no-any-return]


def walk(nodes: Iterable[ast.AST], skipping: tuple[type, ...] = ()) -> Iterator[Any]:
    """In the order of the source. Nodes of the kinds in `skipping` are given, but not entered."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, skipping):
            pending += list(ast.iter_child_nodes(node))[::-1]


def find(kind: Any, nodes: Iterable[ast.AST]) -> list[Any]:
    """Those of a kind, outside any nested function."""
    return [node for node in walk(nodes, (*FUNCTIONS, ast.ClassDef)) if isinstance(node, kind)]


def jumps_in(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The `break`s and `continue`s that leave these statements."""
    found: list[ast.stmt] = []
    for node in walk(body, (*LOOPS, ast.AsyncFor, *SCOPES)):
        if isinstance(node, ast.Break | ast.Continue):
            found.append(node)
        elif isinstance(node, (*LOOPS, ast.AsyncFor)):
            found += jumps_in(node.orelse)
    return found


def chain_of(node: ast.AST) -> tuple[str, ...] | None:
    """The names in `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return (*start, node.attr) if (start := chain_of(node.value)) else None
    return (node.id,) if isinstance(node, ast.Name) else None


def root_of(node: ast.AST) -> str | None:
    """The name that `a.b[i][j]` starts from."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def indices_of(node: ast.Subscript) -> list[ast.expr]:
    return list(node.slice.elts) if isinstance(node.slice, ast.Tuple) else [node.slice]


def is_extent(node: ast.AST) -> bool:
    """Whether it is `a.shape[k]`."""
    return isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "shape"


def literal(node: ast.AST | None) -> Any:
    """The number that it spells, or None."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (number := literal(node.operand)) is None else -number
    is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float | complex)
    return node.value if is_number else None  # type: ignore[union-attr]


def are_equal(first: ast.AST, second: ast.AST) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def parameters_of(arguments: ast.arguments) -> list[str]:
    every = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs)
    return [each.arg for each in (*every, arguments.kwarg) if each]
