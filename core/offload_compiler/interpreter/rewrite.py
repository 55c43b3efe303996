"""Rewrites a function's syntax tree, keeping its names and lines, into one that Python can run.

y[i] = a * x[i]          Cell(y)[i] = binary("mul", a, Cell(x)[i])
ol.barrier()             yield "barrier", None
"""

import ast
import contextlib
import copy
import functools
import inspect
import itertools
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name, is_numba_function
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend import scopes
from offload_compiler.frontend.distribute import ByClasses
from offload_compiler.frontend.expressions import is_literal
from offload_compiler.frontend.frame import Note, Translation
from offload_compiler.frontend.kinds.closures import Closure, Recursion
from offload_compiler.frontend.kinds.records import Reflected
from offload_compiler.frontend.operator_names import BINARY_NAMES, UNARY_NAMES
from offload_compiler.frontend.operators import LibraryCall
from offload_compiler.frontend.values import (
    AnyValue,
    Axisless,
    Complex,
    Flat,
    Maybe,
    Mixed,
    Static,
    Struct,
    View,
)
from offload_compiler.interpreter import builtins, control, groups, memory, numbers
from offload_compiler.stdlib import sequences

_TABLE, _HOLDER, _KEY = "_offload", "_offload_holder", "_offload_key"
_ROUND = "_offload_round"


class Rewriter:
    def __init__(self, rules: numbers.Rules) -> None:
        self.rules = rules
        self.sources: dict[types.CodeType, Translation] = {}
        self._functions: dict[int, Callable[..., Any]] = {}

    def function(self, translation: Translation) -> Callable[..., Any]:
        """A generator function, if it can reach a barrier or a group operation."""
        key = id(translation.notes)
        if translation.is_recursive:
            return control.one_call_deeper(lambda: self._functions[key], translation.source.name)
        if key not in self._functions:
            function = self._functions[key] = _Function(self, translation).build()
            self.sources[function.__code__] = translation
        return self._functions[key]


def _drop_annotations(arguments: ast.arguments) -> None:
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None


def _with_a_counter(items: Iterable[Any]) -> Iterable[tuple[Iterator[int], Any]]:
    return zip(itertools.repeat(itertools.count()), items)


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _call_nested(
    body: Any, names: Sequence[str], closure: Any, /, *args: Any, **kwargs: Any
) -> Any:
    bound = inspect.signature(closure).bind(*args, **kwargs)
    bound.apply_defaults()
    values: dict[str, Any] = {}
    for name, cell in zip(closure.__code__.co_freevars, closure.__closure__ or (), strict=True):
        if name in names:
            values[name] = None
            with contextlib.suppress(ValueError):  # it has no value on this path
                values[name] = cell.cell_contents
    return body(*bound.args, **bound.kwargs, **values)


def _call_by_classes(found: ByClasses, *args: Any) -> Any:
    """What is not listed was either computed by Python, or converted to the narrow types."""
    kinds, narrow = tuple(map(type, args)), next(iter(found.callees.values()))
    is_converted = any(issubclass(kind, (np.float16, np.float32)) for kind in kinds)
    call = found.callees.get(kinds, narrow if is_converted else None)
    if not isinstance(call, LibraryCall):
        with contextlib.suppress(ArithmeticError, ValueError):
            if found.python and not isinstance(result := found.python(*args), complex):
                return result
        call = narrow
    return numbers.call_library(call, *args)


class _Function(ast.NodeTransformer):
    def __init__(self, rewriter: Rewriter, translation: Translation) -> None:
        self._rewriter = rewriter
        self._translation = translation
        self._table: list[Any] = []
        copies: dict[int, Any] = {}
        self._body = copy.deepcopy(translation.source.body, copies)
        notes = {
            node: note._replace(rounds=copy.deepcopy(note.rounds, copies))
            for node, note in translation.notes.items()
        }
        self._notes = {copies[id(node)]: note for node, note in notes.items() if id(node) in copies}
        self._locals = translation.local_names
        self._handled: list[str | None] = []

    def build(self) -> types.FunctionType:
        source, scope = self._translation.source, self._translation.scope
        original = self._translation.python_function
        arguments = copy.deepcopy(source.definition.args)
        arguments.kwonlyargs += [ast.arg(name) for name in self._translation.cells or ()]
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        _drop_annotations(arguments)
        outer: Any = ast.parse(f"def make({_TABLE}):\n def function(): pass\n return function")
        inner = outer.body[0].body[0]
        inner.args, inner.body = arguments, self._statements(self._body)
        ast.copy_location(inner, source.definition)
        namespace: dict[str, Any] = {}
        code = compile(ast.fix_missing_locations(outer), source.filename, "exec", dont_inherit=True)
        exec(code, original.__globals__, namespace)
        function: types.FunctionType = namespace["make"](self._table)
        function.__code__ = function.__code__.replace(co_name=source.name, co_qualname=source.name)
        if self._translation.cells is None:
            function.__defaults__, function.__kwdefaults__ = scope.defaults, scope.keyword_defaults
        return function

    def _statements(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(list(statements), [])).body  # type: ignore[attr-defined, no-any-return]

    def _object(self, item: object) -> ast.expr:
        self._table.append(item)
        return ast.Subscript(
            ast.Name(_TABLE, ast.Load()), ast.Constant(len(self._table) - 1), ast.Load()
        )

    def _call(
        self, function: object, *args: ast.expr, keywords: Sequence[ast.keyword] = ()
    ) -> ast.expr:
        return ast.Call(self._object(function), list(args), list(keywords))

    def _checking(self, node: ast.AST, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._rewriter.rules.applied(function, self._translation, self._note(node))

    def _note(self, node: ast.AST) -> Note:
        return self._notes.get(node, Note())

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and (found := self._captured(node)) is not None:
            return ast.copy_location(found, node)
        like = self._note(node).value
        result = super().visit(node)
        if isinstance(node, ast.expr):
            may_merge = isinstance(
                node, ast.Name | ast.IfExp | ast.BoolOp | ast.Call | ast.Subscript | ast.Attribute
            )
            is_numbas = self._translation.is_numbas and not isinstance(node, ast.Starred)
            is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            if (
                (may_merge or is_numbas or self._note(node).callee)
                and is_read
                and isinstance(
                    like,
                    ir.Value | Struct | Complex | Mixed | Maybe | Axisless,
                )
            ):
                result = self._call(
                    numbers.conform, ast.copy_location(result, node), self._object(like)
                )
            ast.copy_location(result, node)
        return result

    def _captured(self, node: ast.expr) -> ast.expr | None:
        """The value that the launch saw, and not one that was set while it waited in a queue."""
        chain: tuple[str, ...] = ()
        while isinstance(node, ast.Attribute):
            chain, node = (node.attr, *chain), node.value
        if not isinstance(node, ast.Name) or node.id in self._locals:
            return None
        value = self._translation.scope.values.get((node.id, *chain), Unreadable(""))
        if isinstance(value, int) and not isinstance(value, bool):
            value = int(value)  # an IntEnum
        return None if isinstance(value, Unreadable) else self._object(value)

    def _own_callee(
        self, node: ast.AST, args: Sequence[ast.expr], keywords: Sequence[ast.keyword] = ()
    ) -> ast.expr | None:
        """The call of a helper or a library function that the front end found for the node."""
        callee = self._note(node).callee
        if isinstance(callee, Reflected):
            callee, args = callee.callee, args[::-1]
        if isinstance(callee, ByClasses) and any(callee.callees.values()):
            choose = functools.partial(_call_by_classes, callee)
            return self._call(choose, *args, *(k.value for k in keywords))
        if isinstance(callee, LibraryCall):
            return self._call(
                self._checking(node, functools.partial(numbers.call_library, callee)),
                *args,
                *(k.value for k in keywords),
            )
        return self._translated(callee, args, keywords) if isinstance(callee, Translation) else None

    def _translated(
        self, callee: Translation, args: Sequence[ast.expr], keywords: Sequence[ast.keyword] = ()
    ) -> ast.expr:
        function = self._rewriter.function(callee)
        run = (
            function
            if callee.cells is None
            else functools.partial(_call_nested, function, callee.cells)
        )
        call = self._call(run, *args, keywords=keywords)
        return ast.YieldFrom(call) if inspect.isgeneratorfunction(function) else call

    def _converted(self, node: ast.AST, operands: Sequence[ast.expr]) -> list[ast.expr]:
        return [
            operand if dtype is None else self._call(memory.converted, operand, self._object(dtype))
            for operand, dtype in itertools.zip_longest(operands, self._note(node).conversions)
        ]

    def _binary(self, node: ast.BinOp | ast.AugAssign, left: ast.expr, right: ast.expr) -> ast.expr:
        name = ast.Constant(BINARY_NAMES[type(node.op)])
        apply = numbers.binary if isinstance(node, ast.BinOp) else numbers.in_place
        operands = self._converted(node, [left, right])
        if self._note(node).raises:
            operands = self._tried(
                node, getattr(operator, f"__{BINARY_NAMES[type(node.op)]}__"), operands
            )
        return self._own_callee(node, operands) or self._call(
            self._checking(node, apply), name, *operands
        )

    def _tried(self, node: ast.AST, function: object, args: list[ast.expr]) -> list[ast.expr]:
        watched = self._object(self._note(node).raises)
        call = self._call(control.tried, self._object(function), watched, *args)
        return [ast.Starred(call, ast.Load())]

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return self._object(node.value) if callable(node.value) else node

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef) -> ast.expr:
        """A stand-in that only holds the defaults and the cells. Each call has its own body."""
        arguments = node.args
        arguments.defaults = [self.visit(default) for default in arguments.defaults]
        arguments.kw_defaults = [
            default and self.visit(default) for default in arguments.kw_defaults
        ]
        _drop_annotations(arguments)
        cells = sorted(scopes.read_from_outside(node) & self._locals)
        return ast.Lambda(
            arguments, ast.Tuple([ast.Name(n, ast.Load()) for n in cells], ast.Load())
        )

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        target = ast.Name(node.name, ast.Store())
        return ast.copy_location(ast.Assign([target], self.visit_Lambda(node)), node)

    def visit_ListComp(self, node: Any) -> Any:
        outer, rounds = self._locals, self._note(node).rounds
        first, node.generators[0].iter = self.visit(node.generators[0].iter), ast.Constant(None)
        self._locals = outer | set(scopes.assigned(clause.target for clause in node.generators))
        self.generic_visit(node)
        node.generators[0].iter = first
        if rounds:
            nothing = ast.arguments([], [], None, [], [], None, [])
            each: list[ast.expr] = [ast.Lambda(nothing, self.visit(element)) for element in rounds]
            position = self._call(next, ast.Name(_ROUND, ast.Load()))
            node.elt = ast.Call(
                ast.Subscript(ast.Tuple(each, ast.Load()), position, ast.Load()), [], []
            )
            node.generators[0].iter = self._call(_with_a_counter, first)
            counter = ast.Name(_ROUND, ast.Store())
            node.generators[0].target = ast.Tuple([counter, node.generators[0].target], ast.Store())
        self._locals = outer
        return node

    visit_GeneratorExp = visit_SetComp = visit_DictComp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        like = self._note(node).value
        if is_literal(node) and isinstance(like, ir.Const) and like.type is ir.types.INT:
            return ast.Constant(like.exact)
        return self._binary(node, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not) or is_literal(node):
            return self.generic_visit(node)
        (operand,) = self._converted(node, [self.visit(node.operand)])
        name = ast.Constant(UNARY_NAMES[type(node.op)])
        return self._own_callee(node, [operand]) or self._call(
            self._checking(node, numbers.unary), name, operand
        )

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        is_method = len(node.ops) == 1
        return (
            self._own_callee(node, [node.left, *node.comparators]) if is_method else None
        ) or node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        holder = self.visit(node.value)
        if isinstance(node.ctx, ast.Store):
            return ast.Attribute(
                self._call(self._checking(node, memory.Cell), holder), node.attr, ast.Store()
            )
        if (getter := self._note(node).methods.get("get")) is not None:
            return self._translated(getter, [holder])
        return self._call(memory.attribute, holder, ast.Constant(node.attr))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        indexer = self._indexer(node)
        self.generic_visit(node)
        if indexer is not None:
            node.value = self._call(indexer, node.value)
        return node

    def _indexer(self, node: ast.Subscript) -> Callable[..., Any] | None:
        """What to wrap the indexed value in."""
        if isinstance(self._note(node.value).value, View | Flat):
            return self._checking(node, memory.Cell)
        methods = {n: self._rewriter.function(t) for n, t in self._note(node).methods.items()}
        return functools.partial(memory.Indexed, methods) if methods else None

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        call, node.cause = node.exc, None
        if call is not None and not (isinstance(call, ast.Name) and call.id in self._handled):
            parts = [call.func, *call.args] if isinstance(call, ast.Call) else [call]
            node.exc = ast.copy_location(self._call(control.error, *map(self.visit, parts)), call)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self._handled.append(node.name)
        self.generic_visit(node)
        self._handled.pop()
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        if node.handlers:
            passing = ast.ExceptHandler(self._object(control.UNCAUGHT), None, [ast.Raise()])
            node.handlers.insert(0, passing)
        if node.finalbody:
            node.finalbody = [ast.If(self._call(control.is_stopping), [ast.Pass()], node.finalbody)]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        if node.value is None:
            return ast.copy_location(ast.Pass(), node)
        return ast.copy_location(
            ast.Assign([self.visit(node.target)], self.visit(node.value)), node
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, steps = node.target, []
        if isinstance(target, ast.Name):
            old: ast.expr = ast.Name(target.id, ast.Load())
            if (like := self._note(target).value) is not None:
                old = self._call(numbers.conform, old, self._object(like))
        else:  # the array and the index are evaluated once
            key: ast.expr = ast.Constant(getattr(target, "attr", None))
            indexer = self._checking(node, memory.Cell)
            if isinstance(target, ast.Subscript):
                indexer = self._indexer(target) or functools.partial(memory.Indexed, {})
                key = ast.Subscript(self._object(np.s_), self.visit(target.slice), ast.Load())
            for name, value in ((_HOLDER, self.visit(target.value)), (_KEY, key)):
                steps.append(ast.Assign([ast.Name(name, ast.Store())], value))
            holder, key = ast.Name(_HOLDER, ast.Load()), ast.Name(_KEY, ast.Load())
            old = ast.Subscript(self._call(indexer, holder), key, ast.Load())
            if isinstance(target, ast.Attribute):
                old = self._call(numbers.conform, old, self._object(self._note(target).value))
            target = ast.Subscript(self._call(indexer, holder), key, ast.Store())
        steps.append(ast.Assign([target], self._binary(node, old, self.visit(node.value))))
        return [ast.copy_location(step, node) for step in steps]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        func, note, given = node.func, self._note(node), list(node.args)
        args = self._converted(node, [self.visit(arg) for arg in node.args])
        keywords = [self.visit(keyword) for keyword in node.keywords]
        callee: AnyValue | None = self._note(func).value
        if callee is None and isinstance(func, ast.Attribute):
            return self._method_call(node, func, args, keywords)
        name = (builtin_name(callee.item) if isinstance(callee, Static) else None) or ""
        if note.raises and isinstance(callee, Static):
            args = self._tried(node, callee.item, args)
        if name.startswith("numpy.") or name in ("builtins.sum", "math.prod"):
            likes = (self._object(self._note(arg).value) for arg in given)
            args = [
                arg
                if isinstance(arg, ast.Starred)
                else self._call(numbers.conform_items, arg, like)
                for arg, like in zip(args, likes, strict=True)
            ]
        is_keyed = any(keyword.arg == "key" for keyword in node.keywords)
        if name in ("builtins.min", "builtins.max") and isinstance(callee, Static) and not is_keyed:
            return self._call(
                functools.partial(builtins.extreme, callee.item, note.value),
                *args,
                keywords=keywords,
            )
        if isinstance(note.callee, ir.Storage) and isinstance(view := note.value, View):
            size, length = note.callee.size, view.shape[0]
            assert isinstance(length, ir.Const)
            return self._call(
                functools.partial(groups.of_the_launch, size, length.value, view.dtype)
            )
        if (collective := name.removeprefix("offload.")) in ir.COLLECTIVES:
            values = [*args, *(keyword.value for keyword in keywords), ast.Constant(None)]
            return ast.Yield(ast.Tuple([ast.Constant(collective), values[0]], ast.Load()))
        if name in sequences.WITH_A_KEY and is_keyed:  # which takes a generator's items as a list
            args = [self._call(_listed, arg) for arg in args]
        is_itself = isinstance(callee, Static) and isinstance(callee.item, Recursion)
        receiver = [self.visit(func)] if is_itself or isinstance(callee, Struct | Closure) else []
        if (own := self._own_callee(node, [*receiver, *args], keywords)) is not None:
            if note.returned is not None:
                own = self._call(memory.converted, own, self._object(note.returned))
            if isinstance(callee, Static) and is_numba_function(callee.item):
                return self._call(memory.recast, own, self._object(note.value))
            return own
        if name in builtins.REPLACEMENTS and not note.is_native:
            return self._call(
                self._checking(node, builtins.REPLACEMENTS[name]), *args, keywords=keywords
            )
        return ast.Call(self.visit(func), args, keywords)

    def _method_call(
        self, node: ast.Call, func: ast.Attribute, args: list[ast.expr], keywords: list[ast.keyword]
    ) -> ast.expr:
        like = self._note(func.value).value
        holder = self.visit(func.value)
        if isinstance(like, ir.Value):
            return self._call(
                builtins.scalar_method, ast.Constant(func.attr), holder, *args, keywords=keywords
            )
        if isinstance(like, Static) and func.attr == "type":
            convert = builtins.REPLACEMENTS[f"numpy.{like.item.type.__name__}"]
            return self._call(self._checking(node, convert), *args)
        receiver = self._note(node).receiver
        bound = [self._object(receiver.item)] if isinstance(receiver, Static) else [holder]
        if getattr(self._note(node).callee, "cells", None) is not None:  # a field holds a closure
            args = [ast.Attribute(holder, func.attr, ast.Load()), *args]
        own = self._own_callee(node, [*bound, *args] if receiver else args, keywords)
        return own or ast.Call(ast.Attribute(holder, func.attr, ast.Load()), args, keywords)
