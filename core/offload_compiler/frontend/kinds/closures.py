"""Nested functions and lambdas. They see their function's variables as those are at the call.

In a variable of the function that defines it, a closure carries none of them. It takes them each
time that it is read, and with no `nonlocal` they cannot change before it is stored again.
"""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offload_compiler import ir
from offload_compiler.frontend import scopes
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.merge import lifted_by_item
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Composite,
    Static,
    boolean,
    composites,
    describe,
    transform,
)


@functools.lru_cache(maxsize=1024)
def _itself(definition: ast.FunctionDef | ast.Lambda) -> Static:
    """One for each, since values of Static merge by identity."""
    return Static(Recursion(definition))


class Nested(NamedTuple):
    """A function that is defined inside another."""

    definition: ast.FunctionDef | ast.Lambda
    outermost: Any
    """The Python function whose source holds it."""
    cells: frozenset[str]
    """The variables of the functions around it that it reads."""
    defaults: tuple[str, ...]
    """The parameters that have one."""
    known: tuple[str, ...]
    """Those of its cells whose values it carries."""
    depth: int | None
    """The place on the stack of calls of the function that defines it, until that returns."""


@dataclass(frozen=True, eq=False)
class Closure(Composite):
    """Its items are its defaults, and then the known cells."""

    kind: Nested

    def describe(self) -> str:
        return f"the function {getattr(self.kind.definition, 'name', 'lambda')}"


class Recursion:
    """What a nested function sees under its own name."""

    def __init__(self, definition: ast.FunctionDef | ast.Lambda) -> None:
        self.definition = definition
        self.__name__ = getattr(definition, "name", "a lambda")


def define(
    frame: Frame, node: ast.FunctionDef | ast.Lambda, evaluate: Callable[[ast.expr], AnyValue]
) -> AnyValue:
    if getattr(node, "decorator_list", None):
        raise Refusal("a nested function cannot be decorated", "define it outside the kernel")
    if isinstance(node, ast.Lambda) and any(isinstance(n, ast.NamedExpr) for n in ast.walk(node)):
        raise Refusal(":= cannot be used in a lambda or a case's guard", "use an if statement")
    defaults = {name: evaluate(value) for name, value in written_defaults(node.args).items()}
    cells = frozenset(scopes.read_from_outside(node) & frame.local_names)
    nested = Nested(node, frame.function, cells, tuple(defaults), (), len(frame.unit.stack))
    return on_read(frame, Closure(nested, tuple(defaults.values())))


def written_defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    written = [
        *zip(
            positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True
        ),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {name.arg: value for name, value in written if value is not None}


def carried(closure: Closure) -> tuple[Mapping[str, AnyValue], Mapping[str, AnyValue]]:
    """Its defaults, and its cells."""
    nested, items = closure.kind, iter(closure.items)
    return {n: next(items) for n in nested.defaults}, {n: next(items) for n in nested.known}


def _with_own(frame: Frame, value: AnyValue, change: Callable[[Closure], AnyValue]) -> AnyValue:
    def is_own(part: Composite) -> bool:
        return isinstance(part, Closure) and part.kind.depth == len(frame.unit.stack)

    if not (frame.syntax.defines_functions and any(map(is_own, composites(value)))):
        return value
    return transform(value, lambda p: change(p) if isinstance(p, Closure) and is_own(p) else p)


def _with_cells(closure: Closure, cells: Mapping[str, AnyValue]) -> Closure:
    defaults = closure.items[: len(closure.kind.defaults)]
    return Closure(closure.kind._replace(known=tuple(cells)), (*defaults, *cells.values()))


def on_read(frame: Frame, value: AnyValue, around: tuple[ast.AST, ...] = ()) -> AnyValue:
    def close(closure: Closure) -> AnyValue:
        definition = closure.kind.definition
        if definition in around:
            return _itself(definition)
        seen = {**frame.variables, **frame.hidden}
        bindings = {n: binding for n in sorted(closure.kind.cells) if (binding := seen.get(n))}
        inside = (*around, definition)
        return _with_cells(
            closure, {n: on_read(frame, b.value, inside) for n, b in bindings.items()}
        )

    return _with_own(frame, value, close)


def on_store(frame: Frame, value: AnyValue) -> AnyValue:
    return _with_own(frame, value, lambda closure: _with_cells(closure, {}))


def on_return(frame: Frame, value: AnyValue) -> AnyValue:
    return _with_own(frame, value, lambda own: Closure(own.kind._replace(depth=None), own.items))


class Closures(Kind[Closure], of=[Closure]):
    def check_item(self, value: Closure) -> None:
        """It would miss what is assigned later to the variables that it reads."""
        raise Refusal(f"cannot keep {describe(value)} in this list", "keep it in a tuple")

    def truth(self, frame: Frame, value: Closure) -> ir.Value:
        return boolean(True)

    def call(
        self, frame: Frame, value: Closure, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        return frame.unit.call(frame, value, args, kwargs)

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)
