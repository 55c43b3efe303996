"""A function's syntax, what its names stand for, and making new functions in its place."""

import ast
import builtins
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler.api.bytecode import nested_code
from offload_compiler.api.callables import builtin_name, dispatcher_of, is_numba_function
from offload_compiler.api.helpers import Helper, body_for
from offload_compiler.frontend.source import find_source
from offload_compiler.jit import flow
from offload_compiler.jit.loops import prange
from offload_compiler.jit.numba_dialect import Dialect, Rewriter
from offload_compiler.jit.syntax import (
    FUNCTIONS,
    chain_of,
    clone,
    parameters_of,
    replaced,
    statements,
    walk,
    with_children,
)

UNKNOWN: Any = object()


class Surroundings:
    def __init__(self, function: types.FunctionType, dialect: Dialect | None = None) -> None:
        self.dialect = dialect
        code = function.__code__
        source = find_source(code, function.__globals__)
        self.function, self.filename, self.lines = function, source.filename, source.lines
        self.definition: Any = _mangled(source.definition, code.co_qualname)
        body = self.definition.body
        is_lambda = isinstance(body, ast.expr)
        self.body: list[ast.stmt] = statements("return X", body, X=body) if is_lambda else body
        self.parameters = parameters_of(self.definition.args)
        self.declared = flow.declared_in(self.body)
        self.locals = (flow.assigns(*self.body) | set(self.parameters)) - self.declared
        self._cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        callees = (node.func for node in walk(self.body) if isinstance(node, ast.Call))
        self.aliases = [(n, value) for n in callees if _is_alias(n, value := self.resolve(n))]
        """The callees like `f` after `f = np.sin`. What is made of it rests on their values."""

    def is_outdated(self) -> bool:
        return any(self.resolve(node) is not value for node, value in self.aliases)

    def look_up(self, name: str) -> Any:
        """What a name that is not local holds now."""
        try:
            if name in self._cells:
                return self._cells[name].cell_contents
        except ValueError:
            return UNKNOWN
        return self.function.__globals__.get(name, vars(builtins).get(name, UNKNOWN))

    def resolve(self, node: ast.AST) -> Any:
        """What `f` or `module.f` is."""
        if (chain := chain_of(node)) is None or chain[0] in self.locals:
            return UNKNOWN
        if chain[0] in self.declared:  # the function itself may change it
            return UNKNOWN
        value = self.look_up(chain[0])
        for attribute in chain[1:]:
            if not isinstance(value, types.ModuleType) and builtin_name(value) is None:
                return UNKNOWN
            value = getattr(value, attribute, UNKNOWN)
        is_serial = self.dialect is not None and not self.dialect.is_parallel
        return range if is_serial and value is sys.modules["numba"].prange else value

    def callee(self, node: ast.AST) -> Any:
        return self.resolve(node.func) if isinstance(node, ast.Call) else UNKNOWN

    def builtin(self, node: ast.AST) -> str:
        """Such as "numpy.sum", for a call of one of Python's or NumPy's functions."""
        return builtin_name(self.callee(node)) or ""

    def is_prange(self, loop: ast.AST) -> bool:
        callee = self.callee(loop.iter) if isinstance(loop, ast.For) else UNKNOWN
        return callee is prange or callee is getattr(sys.modules.get("numba"), "prange", prange)

    def is_counted(self, loop: ast.AST) -> bool:
        """Whether it is `for name in range(...)`, or in a `prange`."""
        if not (isinstance(loop, ast.For) and isinstance(call := loop.iter, ast.Call)):
            return False
        is_plain = not call.keywords and not any(isinstance(a, ast.Starred) for a in call.args)
        is_range = self.callee(call) is range or self.is_prange(loop)
        return is_range and is_plain and 0 < len(call.args) < 4 and type(loop.target) is ast.Name

    def define(
        self, parameters: Sequence[str], body: list[ast.stmt], at: Any, name: str = ""
    ) -> ast.FunctionDef:
        (definition,) = statements(f"def f({', '.join(parameters)}): BODY", at, BODY=body)
        assert isinstance(definition, ast.FunctionDef)
        return replaced(definition, name=name or self.function.__name__)

    def make(
        self, definition: ast.FunctionDef, added: Mapping[str, Any], *, is_for_kernel: bool = False
    ) -> types.FunctionType:
        """A function that sees what this one does, and the `added` names."""
        if not is_for_kernel:
            definition, added = self.for_python(definition, added)
        cells = self._cells | {name: types.CellType(value) for name, value in added.items()}
        inner = replaced(definition, name="<jit>")  # under its own name it would call itself
        outer = self.define(list(cells), [inner], definition)
        module = compile(ast.Module([outer], []), self.filename, "exec", dont_inherit=True)
        code = next(each for each in nested_code(module) if each.co_name == "<jit>")
        code = code.replace(
            co_name=definition.name,
            co_qualname=self.function.__code__.co_qualname,
            co_consts=tuple(map(self._original, code.co_consts)),
        )
        closure = tuple(cells[name] for name in code.co_freevars)
        return types.FunctionType(code, self.function.__globals__, None, None, closure)

    def for_python(
        self, definition: ast.FunctionDef, added: Mapping[str, Any]
    ) -> tuple[ast.FunctionDef, Mapping[str, Any]]:
        """The last rewriting of what Python runs."""
        if self.dialect is None:
            return definition, added
        rewriter = Rewriter(self.dialect, self.resolve)
        return rewriter.rewritten(definition), {**added, **rewriter.tools}

    def _original(self, constant: Any) -> Any:
        """A nested function keeps its own code, by which its source and its name are found."""
        if not isinstance(constant, types.CodeType) or constant.co_name.endswith(
            ("comp>", "expr>")
        ):
            return constant
        nested = (c for c in self.function.__code__.co_consts if isinstance(c, types.CodeType))
        return next((code for code in nested if _outline(code) == _outline(constant)), constant)


def _is_alias(node: ast.expr, value: Any) -> bool:
    """Whether it spells a builtin by a name that is not that one's own."""
    if (chain := chain_of(node)) is None or value is UNKNOWN:
        return False
    own = getattr(value, "__name__", None)
    is_own = chain[-1] in (own, "prange") or vars(np).get(chain[-1]) is value
    return not is_own and (own == "prange" or builtin_name(value) is not None)


def _outline(code: types.CodeType) -> object:
    places = sorted({place[:3] for place in code.co_positions() if place[2]})
    return code.co_name, code.co_firstlineno, code.co_freevars, places[:1]


def plain_function(callee: Any) -> types.FunctionType | None:
    """The user's own function that a call runs."""
    if isinstance(callee, Helper):
        return body_for(callee, "host")
    if is_numba_function(callee):
        return dispatcher_of(callee).py_func  # type: ignore[no-any-return]
    return callee if type(callee) is types.FunctionType and not builtin_name(callee) else None


def _mangled(definition: Any, qualified_name: str) -> Any:
    """With private names spelled as they are inside the class that holds the function."""
    *path, _ = qualified_name.split(".")
    classes = [a for a, b in zip(path, [*path[1:], ""], strict=False) if "<locals>" not in (a, b)]
    if not classes or not (owner := classes[-1].lstrip("_")):
        return definition

    def mangle(node: Any) -> Any:
        field = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg"}.get(type(node))
        if isinstance(node, FUNCTIONS[:2]) and node is not definition:
            field = "name"
        if not (field and (name := getattr(node, field)).startswith("__")) or name.endswith("__"):
            return None
        copy = with_children(node, lambda child: clone(child, mangle))
        return replaced(copy, **{field: f"_{owner}{name}"})

    return clone(definition, mangle)
