"""Which statements become a region, and what goes in and out of it."""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from offload_compiler.jit import flow
from offload_compiler.jit.flow import Names
from offload_compiler.jit.surroundings import Surroundings
from offload_compiler.jit.syntax import (
    FUNCTIONS,
    PREFIX,
    SCOPES,
    clone,
    find,
    replaced,
    statements,
    walk,
)

VALUE = f"{PREFIX}value"
"""What a `return` gives, where the kernel computes that."""
_TRIES = (ast.Try, ast.TryStar)


class Preamble(NamedTuple):
    """What a kernel does first, and Python never does."""

    body: list[ast.stmt]
    tools: dict[str, Any]
    why_in_order: str
    has_long_rounds: bool


class Outline(NamedTuple):
    around: Surroundings
    constants: dict[str, Any]
    """The variables that hold a literal at its start."""
    prologue: list[ast.stmt]
    """Gives the kernel its own copy of constants, of nested functions and of containers."""
    body: list[ast.stmt]
    """Each exit is a `return` of its number."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    needed: tuple[Names, ...]
    """The variables that are read after its end, and after each exit."""
    eager: Names
    """Those that are read even after an exception."""
    shared: Names
    """The names through which a helper could see what it changes."""
    is_in_try: bool
    preamble: Preamble | None = None

    @property
    def first(self) -> ast.stmt:
        return self.body[0]

    @property
    def name(self) -> str:
        return f"{self.around.function.__name__}:{self.first.lineno}"


def with_exits(
    body: Sequence[ast.stmt], *, computes_returns: bool
) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The statements for a kernel, and those that Python runs at each exit.

    So an exception has its own class and line, and its message may be any Python.
    """
    tails: list[ast.stmt] = []
    within_try = set(walk(find(_TRIES, body)))

    def leave(tail: ast.stmt) -> list[ast.stmt]:
        tails.append(tail)
        return statements(f"return {len(tails)}", tail)

    def change(node: Any) -> Any:
        if isinstance(node, SCOPES):
            return clone(node)
        if isinstance(node, ast.Global | ast.Nonlocal):
            return statements("pass", node)
        if isinstance(node, ast.Return):
            if node.value is None or not (computes_returns or node in within_try):
                return leave(node)
            (tail,) = statements(f"return {VALUE}", node)
            return statements(f"{VALUE} = X", node, X=clone(node.value)) + leave(tail)
        if node in within_try:
            return None
        if isinstance(node, ast.Raise):
            return leave(node)
        if isinstance(node, ast.Assert) and __debug__:
            tail = replaced(node, test=ast.copy_location(ast.Constant(False), node.test))
            return statements("if not TEST: LEAVE", node, TEST=clone(node.test), LEAVE=leave(tail))
        return None

    return clone(list(body), change), tails


def with_texts_numbered(body: list[ast.stmt]) -> tuple[list[ast.stmt], dict[str, list[str]]]:
    """A variable that is only given literal text, as a status is, gets its number among these."""
    given: dict[str, list[ast.Assign]] = {}
    for node in find(ast.Assign, body):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str())):
                given.setdefault(name, []).append(node)
    read, bound = flow.reads(*body), flow.bindings(*body)
    given = {
        k: nodes for k, nodes in given.items() if k not in read and bound.count(k) == len(nodes)
    }
    numbers = {node.value: number for nodes in given.values() for number, node in enumerate(nodes)}

    def change(node: Any) -> Any:
        return replaced(node, value=numbers[node]) if node in numbers else None

    texts = {
        name: [ast.literal_eval(node.value) for node in nodes] for name, nodes in given.items()
    }
    return clone(body, change), texts


def can_be_outlined(body: Sequence[ast.stmt]) -> bool:
    if find(ast.Yield | ast.YieldFrom | ast.Await | ast.AsyncFor | ast.AsyncWith, body):
        return False
    return not any(node.finalbody and find(ast.Return, [node]) for node in find(_TRIES, body))


def makes_container(node: ast.stmt) -> bool:
    """Of the statements of a prologue, those that are neither a constant nor a function."""
    return isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant | ast.Lambda)


def nested_functions(around: Surroundings) -> dict[str, ast.stmt]:
    """Those that a kernel can define for itself, since their names never mean anything else."""
    counts, found = flow.bindings(*around.body), {}
    for node in find(ast.FunctionDef | ast.Assign, around.body):
        definition = getattr(node, "value", node)
        if isinstance(definition, FUNCTIONS) and len(names := flow.bindings(node)) == 1:
            defaults = (*definition.args.defaults, *definition.args.kw_defaults)
            is_plain = not flow.reads(*defaults, *getattr(node, "decorator_list", []))
            is_only = counts.count(names[0]) == 1 and names[0] not in around.parameters
            is_closed = not any(isinstance(n, ast.Nonlocal | ast.Global) for n in walk([node]))
            if is_plain and is_only and is_closed and names[0] in around.locals:
                found[names[0]] = node
    return found
