"""Functions. Each is translated once for each combination of argument types and constants."""

import ast
import inspect
import itertools
import types as python_types
from collections.abc import Mapping, Sequence
from typing import Any

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.frontend import calls, classes, derivatives, overflow
from offload_compiler.frontend.frame import Binding, Frame, Translation, Unit, Unreachable
from offload_compiler.frontend.merge import RESULT, merging
from offload_compiler.frontend.numba_calls import call_numba
from offload_compiler.frontend.source import find_source
from offload_compiler.frontend.statements import Body
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Refusal,
    Static,
    as_tuple,
    describe,
    from_python,
    leaves,
    rebuild,
    skeleton,
    unusable,
)
from offload_compiler.language.captures import (
    Helper,
    Scope,
    backends_with_a_body,
    body_for,
    builtin_name,
    inlining_of,
    is_numba_function,
)
from offload_compiler.language.classes import is_value_class
from offload_compiler.language.derivative import Derivative

Keywords = Mapping[str, AnyValue]


def call(frame: Frame, callee: Any, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if (name := builtin_name(callee)) is not None:
        return calls.call_builtin(frame, name, args, kwargs)
    if is_value_class(callee):
        return classes.construct(frame, callee, args, kwargs)
    if is_numba_function(callee):
        return call_numba(frame, callee, args, kwargs)
    if isinstance(callee, Derivative):
        return derivatives.call(frame, callee, args, kwargs)
    if isinstance(callee, Helper):
        body, backend = body_for(callee, frame.unit.backend), frame.unit.backend
        others = backends_with_a_body(callee)
        if others and backend not in others and _is_placeholder(frame.unit, body):
            raise Refusal(
                f"{frame.source.name}() calls {body.__name__}(), which has no body for {backend}, "
                f"only for {', '.join(others)}",
                f'add one with @{body.__name__}.on("{backend}"), or limit the kernel\'s targets',
            )
        return _call_helper(frame, body, args, kwargs, inline=inlining_of(callee))
    if isinstance(callee, python_types.FunctionType):
        return _call_helper(frame, callee, args, kwargs)
    problem = f"{describe(Static(callee))} cannot be called in a kernel"
    if hasattr(callee, "over"):
        raise Refusal(problem, "move what both kernels need into a plain function")
    if callable(callee):
        raise Refusal(problem, "call a plain function, a NamedTuple or a frozen dataclass")
    raise unusable(Static(callee), problem)


def _is_placeholder(unit: Unit, function: python_types.FunctionType) -> bool:
    """Whether it has nothing but a docstring, `...`, `pass` or a `raise`."""
    return all(
        isinstance(node, ast.Pass | ast.Raise)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in find_source(unit.captures.scope(function).code, function.__globals__).body
    )


def _call_helper(
    frame: Frame,
    function: python_types.FunctionType,
    args: Sequence[AnyValue],
    kwargs: Keywords,
    inline: bool | None = None,
) -> AnyValue:
    unit = frame.unit
    if function in unit.stack:
        raise Refusal(
            f"{function.__name__}() calls itself, and a kernel cannot use recursion",
            "write it as a loop, with ol.private() for a stack",
        )
    bound = _bind(unit.captures.scope(function), args, kwargs)
    parts = [leaf for value in bound.values() for leaf in leaves(value)]
    key = (
        function,
        unit.library_depth > 0,
        tuple(map(skeleton, bound.values())),
        tuple((p.type, repr(p.exact)) if isinstance(p, ir.Const) else p.type for p in parts),
    )
    if key not in unit.translations:
        inner = [part if isinstance(part, ir.Const) else ir.Value(part.type) for part in parts]
        fresh = iter(inner)
        values = {name: rebuild(value, fresh) for name, value in bound.items()}
        params = [part for part in inner if not isinstance(part, ir.Const)]
        try:
            unit.translations[key] = translate(unit, function, params, values)
        except CompileError as error:
            place = f"{frame.source.filename}:{frame.node.lineno}"
            error.args = (f"{error}\ncalled from {frame.source.name} at {place}",)
            raise
    translation = unit.translations[key]
    translation.function.inline = inline
    for part in itertools.compress(parts, translation.narrowed):
        overflow.mark_narrowed(frame, part)
    if not unit.library_depth:
        frame.note(callee=translation)
    return _emit_call(frame, translation, [p for p in parts if not isinstance(p, ir.Const)])


def _emit_call(frame: Frame, translation: Translation, args: list[ir.Value]) -> AnyValue:
    callee = translation.function
    results = frame.builder.emit("call", args, [r.type for r in callee.body.results], callee)
    if translation.result is None:
        frame.builder.reachable = False
        raise Unreachable
    ours = dict(zip([*callee.params, *callee.body.results], [*args, *results], strict=True))
    return rebuild(translation.result, (ours.get(v, v) for v in leaves(translation.result)))


def _bind(scope: Scope, args: Sequence[AnyValue], kwargs: Keywords) -> dict[str, AnyValue]:
    code = scope.code
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise Refusal(f"{code.co_name}() takes **keywords, which a kernel cannot pass", "name them")
    positional = code.co_varnames[: code.co_argcount]
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    bound = dict(zip(positional, args, strict=False))
    for name, value in kwargs.items():
        if name in bound or name not in names[code.co_posonlyargcount :]:
            raise Refusal(f"{code.co_name}() got an unexpected or repeated argument {name!r}")
        bound[name] = value
    defaults = dict(zip(positional[::-1], scope.defaults[::-1], strict=False))
    defaults |= scope.keyword_defaults
    if missing := [name for name in names if name not in bound and name not in defaults]:
        raise Refusal(f"{code.co_name}() lacks its argument {missing[0]!r}")
    ordered = {
        name: bound[name] if name in bound else from_python(defaults[name]) for name in names
    }
    if code.co_flags & inspect.CO_VARARGS:
        ordered[code.co_varnames[len(names)]] = as_tuple(*args[len(positional) :])
    elif len(args) > len(positional):
        raise Refusal(f"{code.co_name}() takes {len(positional)} argument(s), not {len(args)}")
    return ordered


def translate(
    unit: Unit,
    function: python_types.FunctionType,
    params: Sequence[ir.Value],
    arguments: Keywords,
    *,
    is_kernel: bool = False,
) -> Translation:
    scope = unit.captures.scope(function)
    source = find_source(scope.code, function.__globals__)
    frame = Frame(unit, source, scope)
    if isinstance(source.definition, ast.AsyncFunctionDef):
        raise frame.error(source.definition, "a kernel cannot be async", "use a plain def")
    frame.variables = {name: Binding(value, source.definition) for name, value in arguments.items()}
    unit.stack.append(function)
    try:
        with merging(frame) as returns:
            Body(frame, returns, is_kernel=is_kernel).run(source.body)
            with frame.at(source.body[-1]):
                returns.leave(result=NONE)
    finally:
        unit.stack.pop()
    for read in frame.unbound_reads:
        problem = f"{read.id!r} is read before it is assigned"
        raise frame.error(read, problem, "give it a value first")
    (body,) = frame.builder.statements
    assert isinstance(body, ir.Block)
    result = returns.bindings[RESULT].value if RESULT in returns.bindings else None
    compiled = ir.Function(source.name, params, body)
    narrowed = [leaf in frame.narrowed for value in arguments.values() for leaf in leaves(value)]
    return Translation(compiled, result, function, scope, source, frame.notes, narrowed)
