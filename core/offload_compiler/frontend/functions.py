"""Functions. Each is translated once for each combination of argument types and constants."""

import ast
import functools
import types as python_types
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.api.callables import (
    builtin_name,
    is_generalised,
    is_numba_function,
    is_vectorized,
)
from offload_compiler.api.classes import is_mutable_class, is_value_class
from offload_compiler.api.custom_rules import CustomVjp
from offload_compiler.api.derivative import Derivative
from offload_compiler.api.helpers import Helper, backends_with_a_body, body_for, inlining_of
from offload_compiler.api.numba_names import as_stencil
from offload_compiler.frontend import (
    awkward_rules,
    axisless,
    classes,
    comprehensions,
    custom_rules,
    derivatives,
    numba_overloads,
    numba_rules,
    python_errors,
    vocabulary,  # noqa: F401
)
from offload_compiler.frontend.builtins import ambient, mixed_calls
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Binding, Frame, Translation, Unit, Unreachable, is_ours
from offload_compiler.frontend.kinds import closures, instances, list_memory
from offload_compiler.frontend.kinds.closures import Closure, Nested
from offload_compiler.frontend.list_types import arguments_in, now, types_in, versions_in
from offload_compiler.frontend.merge import RESULT, merging
from offload_compiler.frontend.numba_calls import call_numba, call_stencil
from offload_compiler.frontend.numba_ufuncs import call_generalised, call_vectorized
from offload_compiler.frontend.recursion import Activation, Unsettled
from offload_compiler.frontend.refusals import RANDOM_CURE, Refusal, unusable
from offload_compiler.frontend.source import Source, find_source
from offload_compiler.frontend.statements import Body
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Lookup,
    Parameter,
    Static,
    as_tuple,
    describe,
    extents_in,
    is_fixed,
    leaves,
    rebuild,
    skeleton,
)

Keywords = Mapping[str, AnyValue]

_MOST_FORMS = 16
"""Of the arguments of one function on the stack, as where it takes a tuple apart item by item."""

comprehensions.register()


def call(frame: Frame, callee: Any, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if isinstance(callee, Closure):
        return _call_closure(frame, callee, args, kwargs)
    if isinstance(callee, closures.Recursion):
        return _call_itself(frame, callee, args, kwargs)
    if frame.ambient and (provided := ambient.call(frame, callee, args, kwargs)) is not None:
        return provided
    if isinstance(callee, Helper) and callee.dispatcher is not None:
        callee = callee.dispatcher
    if (name := builtin_name(callee)) is not None:
        result = mixed_calls.call_builtin(frame, name, args, kwargs)
        python_errors.after_call(frame, name, callee, args)
        return result
    if is_value_class(callee):
        return classes.construct(frame, callee, args, kwargs)
    if is_mutable_class(callee):
        return instances.make(frame, classes.construct(frame, callee, args, kwargs))
    if is_vectorized(callee):
        return call_vectorized(frame, callee, args, kwargs)
    if is_generalised(callee):
        return call_generalised(frame, callee, args, kwargs)
    if is_numba_function(callee):
        return call_numba(frame, callee, args, kwargs)
    if (stencil := as_stencil(callee)) is not None:
        return call_stencil(frame, stencil, args, kwargs)
    if isinstance(callee, Derivative):
        return derivatives.call(frame, callee, args, kwargs)
    if isinstance(callee, CustomVjp) and frame.unit.derivative_order:
        return custom_rules.call(frame, callee, args, kwargs)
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
        if frame.numba:
            callee = numba_overloads.implementation(callee, args, kwargs)
        return _call_helper(frame, callee, args, kwargs)
    problem = f"{describe(Static(callee))} cannot be called in a kernel"
    if hasattr(callee, "over"):
        raise Refusal(problem, "move what both kernels need into a plain function")
    homes = (type(getattr(callee, "__self__", None)).__module__, getattr(callee, "__module__", ""))
    if any(str(home).startswith(("numpy.random", "random", "numba.cuda.random")) for home in homes):
        raise Refusal(problem, RANDOM_CURE)
    if callable(callee):
        raise Refusal(problem, "call a plain function, a NamedTuple or a dataclass")
    raise unusable(Static(callee), problem)


def _is_placeholder(unit: Unit, function: python_types.FunctionType) -> bool:
    """Whether it has nothing but a docstring, `...`, `pass` or a `raise`."""
    return all(
        isinstance(node, ast.Pass | ast.Raise)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in _Callee(function).source(unit).body
    )


class _Callee(NamedTuple):
    function: Any
    nested: Nested | None = None
    """If it is not that function, but one inside it."""

    def source(self, unit: Unit) -> Source:
        source = find_source(unit.captures.scope(self.function).code, self.function.__globals__)
        return source if self.nested is None else source.of(self.nested.definition)


@contextmanager
def _called_from(frame: Frame) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        if frame.unit.blamed is None and not is_ours(frame.function):
            place = f"{frame.source.filename}:{frame.node.lineno}"
            error.args = (f"{error}\ncalled from {frame.source.name} at {place}",)
        raise


def _call_helper(
    frame: Frame,
    function: python_types.FunctionType,
    args: Sequence[AnyValue],
    kwargs: Keywords,
    inline: bool | None = None,
) -> AnyValue:
    with _called_from(frame):
        source = _Callee(function).source(frame.unit)
    scope, arguments = frame.unit.captures.scope(function), source.definition.args
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    defaults = dict(zip(positional[::-1], scope.defaults[::-1], strict=False))
    defaults |= scope.keyword_defaults
    bound = _bind(source.name, arguments, args, kwargs, defaults)
    values = {name: v or from_python(defaults[name]) for name, v in bound.items()}
    return _call_bound(frame, _Callee(function), values, inline)


def _call_closure(
    frame: Frame, closure: Closure, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    nested, (defaults, cells) = closure.kind, closures.carried(closure)
    name = getattr(nested.definition, "name", "<lambda>")
    bound = _bind(name, nested.definition.args, args, kwargs, defaults)
    values = {name: value or defaults[name] for name, value in bound.items()}
    return _call_bound(
        frame, _Callee(nested.outermost, nested._replace(depth=None)), {**values, **cells}
    )


def _call_itself(
    frame: Frame, itself: closures.Recursion, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    """A nested function keeps the outer variables of its first call."""
    stack: list[Activation] = frame.unit.stack
    for activation in reversed(stack):
        if (nested := activation.callee.nested) and nested.definition is itself.definition:
            arguments = nested.definition.args
            bound = _bind(itself.__name__, arguments, args, kwargs, nested.defaults)
            bound = {name: v or _literal_default(arguments, name) for name, v in bound.items()}
            values = {**bound, **{name: activation.samples[name] for name in nested.known}}
            values |= frame.ambient
            if (error := activation.conflict_with(frame, values)) is not None:
                raise error
            if all(is_fixed(leaf) for name in nested.known for leaf in leaves(values[name])):
                return activation.call(frame, values)
    raise Refusal(f"{itself.__name__}() cannot call itself from here", "define it at the top level")


def _literal_default(arguments: ast.arguments, name: str) -> AnyValue:
    """Any other was computed in a frame that the call cannot see."""
    try:
        return from_python(ast.literal_eval(closures.written_defaults(arguments)[name]))
    except ValueError:
        raise Refusal(
            f"a nested function that calls itself cannot leave out {name!r}",
            "pass it, or make its default a literal",
        ) from None


def _recursive_call(frame: Frame, callee: _Callee, bound: Keywords) -> AnyValue | None:
    """None unless the callee is being translated, for arguments that these can merge with."""
    # Ours can meet themselves, in an element of their own operand or in a key, and still end.
    if is_ours(callee.function):
        return None
    conflicts = []
    stack: list[Activation] = frame.unit.stack
    order = frame.unit.derivative_order  # a rule that meets itself at a lower one ends there
    for activation in (a for a in reversed(stack) if a.callee == callee and a.order <= order):
        if (error := activation.conflict_with(frame, bound)) is None:
            return activation.call(frame, bound)
        conflicts.append(error)
    if len(conflicts) >= _MOST_FORMS:
        raise conflicts[-1]
    return None


def _call_bound(
    frame: Frame, callee: _Callee, bound: Keywords, inline: bool | None = None
) -> AnyValue:
    if not is_ours(callee.function):
        bound = {**bound, **frame.ambient}
    if (result := _recursive_call(frame, callee, bound)) is not None:
        return result
    unit = frame.unit
    parts = [leaf for value in bound.values() for leaf in leaves(value)]
    parts += filter(None, dict.fromkeys(map(frame.arguments.get, arguments_in(*bound.values()))))
    origins = [frame.origins_of(part) if part.type.is_integer else () for part in parts]
    key: Hashable = (
        callee,
        unit.library_depth > 0,
        unit.numba,
        *unit.declared.get(callee.function, {}).items(),
        tuple(bound),
        unit.watched,
        unit.derivative_order,
        unit.blamed and unit.blamed[1],
        tuple(map(skeleton, bound.values())),
        tuple(map(awkward_rules.marks_in, bound.values())),
        versions_in(*bound.values()),
        tuple(getattr(part, "argument", None) for part in parts),
        tuple((p.type, repr(p.exact)) if isinstance(p, ir.Const) else p.type for p in parts),
        tuple(origins),
    )
    own_key = key, frame.occurrence("call")
    if (translation := unit.translations.get(key) or frame.translations.get(own_key)) is None:
        inner = [
            part
            if isinstance(part, ir.Const)
            else Parameter(part.type, getattr(part, "argument", None))
            for part in parts
        ]
        unit.origins |= {part: found for part, found in zip(inner, origins, strict=True) if found}
        fresh = iter(inner)
        values = {name: rebuild(value, fresh) for name, value in bound.items()}
        params = [part for part in inner if not isinstance(part, ir.Const)]
        calls, start = sum(activation.calls for activation in unit.stack), now()
        with _called_from(frame):
            translation = translate(unit, callee.function, params, values, nested=callee.nested)
        is_open = calls != sum(activation.calls for activation in unit.stack)  # it calls a caller
        if any(type.born > start for type in types_in(translation.result or NONE)):
            kept, key = frame.translations, own_key
        else:
            kept = unit.translations
        if not is_open:
            kept[key] = translation
    translation.function.inline = inline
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
    for extent in extents_in(translation.result):
        if extent in callee.body.results:
            frame.derive(ours[extent], extent)
    return rebuild(translation.result, (ours.get(v, v) for v in leaves(translation.result)))


def _bind(
    name: str,
    arguments: ast.arguments,
    args: Sequence[AnyValue],
    kwargs: Keywords,
    optional: Container[str],
) -> dict[str, Any]:
    """Each parameter's value, or None where it takes its default."""
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    names = [*positional, *(argument.arg for argument in arguments.kwonlyargs)]
    bound = dict(zip(positional, args, strict=False))
    others: dict[str, AnyValue] = {}
    for key, value in kwargs.items():
        is_named = key in names[len(arguments.posonlyargs) :]
        if key in bound if is_named else not arguments.kwarg:
            raise Refusal(f"{name}() got an unexpected or repeated argument {key!r}")
        (bound if is_named else others)[key] = value
    if missing := [key for key in names if key not in bound and key not in optional]:
        raise Refusal(f"{name}() lacks its argument {missing[0]!r}")
    ordered = {key: bound.get(key) for key in names}
    if arguments.vararg:
        ordered[arguments.vararg.arg] = as_tuple(*args[len(positional) :])
    elif len(args) > len(positional):
        raise Refusal(f"{name}() takes {len(positional)} argument(s), not {len(args)}")
    if arguments.kwarg:
        ordered[arguments.kwarg.arg] = Lookup(tuple(others), tuple(others.values()))
    return ordered


def translate(
    unit: Unit,
    function: python_types.FunctionType,
    params: Sequence[ir.Value],
    arguments: Keywords,
    *,
    is_kernel: bool = False,
    nested: Nested | None = None,
) -> Translation:
    callee, watched = _Callee(function, nested), unit.watched
    activation = Activation(callee, arguments, watched, unit.derivative_order)
    wanted = dict(unit.wanted_extents)
    unit.stack.append(activation)
    try:
        while True:
            frame = _frame_for(unit, callee, arguments)
            frame.arguments = {
                p.argument: p for p in params if isinstance(p, Parameter) and p.argument
            }
            activation.translation = Translation(
                ir.Function(frame.source.name, params, ir.Block()),
                None,
                function,
                frame.scope,
                frame.source,
                frame.notes,
                frame.local_names,
                nested.known if nested else None,
                bool(frame.numba),
                is_recursive=True,
            )
            try:
                result = activation.translate(frame, functools.partial(_body, frame, is_kernel))
                break
            except Unsettled as unsettled:
                if unsettled.activation is not activation:
                    raise
                unit.wanted_extents = dict(wanted)
                unit.watched = activation.watched
    finally:
        unit.stack.pop()
        unit.watched = watched
    if frame.postponed:
        raise frame.postponed[0]
    for read in frame.unbound_reads:
        problem = f"{read.id!r} is read before it is assigned"
        raise frame.error(read, problem, "give it a value first")
    (body,) = frame.builder.statements
    assert isinstance(body, ir.Block)
    if not unit.stack:
        list_memory.finish(body)
    return activation.translation._replace(
        function=ir.Function(frame.source.name, params, body),
        result=result and result.value,
        is_recursive=False,
    )


def _frame_for(unit: Unit, callee: _Callee, arguments: Keywords) -> Frame:
    frame = Frame(unit, source := callee.source(unit), callee.function)
    frame.local_names |= callee.nested.cells if callee.nested else set()
    if isinstance(source.definition, ast.AsyncFunctionDef):
        raise frame.error(source.definition, "a kernel cannot be async", "use a plain def")
    return frame


def _body(frame: Frame, is_kernel: bool, arguments: Keywords) -> Binding | None:
    source = frame.source
    with merging(frame) as returns:
        for name, value in arguments.items():
            if ambient.is_key(name):
                frame.ambient[name] = value
                continue
            value = axisless.as_parameter(frame, name, value)
            value = numba_rules.assigned(frame, name, value) if frame.numba else value
            frame.variables[name] = Binding(value, source.definition)
        Body(frame, returns, is_kernel=is_kernel).run(source.body)
        with frame.at(source.body[-1]):
            returns.leave(result=NONE)
    return returns.bindings.get(RESULT)
