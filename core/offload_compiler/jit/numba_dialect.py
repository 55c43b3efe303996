"""What a Numba function means beyond its source, and its statements rewritten to mean that.

h = h * 31 + x[0]          h = add(mul(h, 31), x[0])
"""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from offload.remembering import remember
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.numba_names import (
    Stencil,
    declared_types,
    is_overloaded,
    overloads_of,
    scalar_type,
)
from offload_compiler.frontend.operator_names import BINARY_NAMES, UNARY_NAMES
from offload_compiler.jit import numba_arithmetic as arithmetic
from offload_compiler.jit.syntax import (
    FUNCTIONS,
    PREFIX,
    clone,
    expression,
    find,
    literal,
    replaced,
    statements,
    with_children,
)

_OPERATORS = {
    kind: name + "_" * (name in ("and", "or"))
    for kind, name in (BINARY_NAMES | UNARY_NAMES).items()
    if kind is not ast.MatMult
}
_known_types: dict[Hashable, Any] = {}


class Dialect(NamedTuple):
    error_model: str
    is_parallel: bool = False
    """Without that, Numba's `prange` is a `range`."""
    declared: tuple[tuple[str, str], ...] = ()
    """The dtypes of some variables."""


def dialect_of(dispatcher: Any, inherited: Dialect | None = None) -> Dialect | None:
    """None in object mode, which has Python's meaning."""
    options = dispatcher.targetoptions
    if options.get("forceobj"):
        return None
    error_model = options.get("error_model", inherited.error_model if inherited else "python")
    declared = tuple((name, dtype.name) for name, dtype in declared_types(dispatcher).items())
    return Dialect(error_model, bool(options.get("parallel")), declared)


class Rewriter:
    """`tools` gains the names that the rewritten statements refer to."""

    def __init__(self, dialect: Dialect, resolve: Callable[[ast.AST], Any]) -> None:
        self._dialect, self._resolve = dialect, resolve
        self.tools: dict[str, Any] = {}

    def rewritten(self, definition: ast.FunctionDef) -> ast.FunctionDef:
        return replaced(definition, body=clone(definition.body, self._change))

    def _refer(self, tool: Any, at: Any) -> ast.expr:
        self.tools[name := f"{PREFIX}numba{len(self.tools)}"] = tool
        return expression(name, at)

    def _call(self, tool: Any, at: Any, *args: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(self._refer(tool, at), list(args), []), at)

    def _copy(self, node: Any) -> Any:
        return with_children(node, lambda child: clone(child, self._change))

    def _change(self, node: Any) -> Any:
        if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.pattern)) or literal(node) is not None:
            return node
        name = _OPERATORS.get(type(getattr(node, "op", None)))
        match node:
            case ast.BinOp() if name:
                copy, apply = self._copy(node), arithmetic.binary(name, self._dialect.error_model)
                return self._call(apply, node, copy.left, copy.right)
            case ast.UnaryOp() if name:
                return self._call(arithmetic.unary(name), node, self._copy(node).operand)
            case ast.AugAssign() if name:
                return self._update(self._copy(node), name)
            case ast.Assign():
                return self._assignment(self._copy(node))
            case ast.Call():
                return self._of_builtin(node)
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                if (callee := self._resolve(node)) is sys.modules["numba"].stencil:
                    return self._refer(_stencil, node)
                return self._refer(_ByNumba(callee), node) if _needs_numba(callee) else None
        return None

    def _update(self, node: Any, name: str) -> list[ast.stmt]:
        target, ahead = node.target, list[ast.stmt]()
        if not isinstance(target, ast.Name):
            ahead = statements(f"{PREFIX}updated = X", node, X=target.value)
            target = replaced(target, value=expression(f"{PREFIX}updated", node))
        if isinstance(target, ast.Subscript):
            key = expression("S[K]", node, S=self._refer(np.s_, node), K=target.slice)
            ahead += statements(f"{PREFIX}index = X", node, X=key)
            target = replaced(target, slice=expression(f"{PREFIX}index", node))
        apply = arithmetic.binary(name, self._dialect.error_model, in_place=True)
        value = self._call(apply, node, replaced(target, ctx=ast.Load()), node.value)
        return ahead + self._assignment(ast.copy_location(ast.Assign([target], value), node))

    def _assignment(self, node: ast.Assign) -> list[ast.stmt]:
        match node.targets:
            case [ast.Subscript(value=ast.Name() as holder)]:
                node.value = self._call(arithmetic.stored, node, node.value, holder)
        done: list[ast.stmt] = [node]
        names = {each.id for each in find(ast.Name, node.targets) if type(each.ctx) is ast.Store}
        for name, dtype in self._dialect.declared:
            if name in names:
                convert = self._refer(arithmetic.converted, node)
                done += statements(f"{name} = F({name}, {dtype!r})", node, F=convert)
        return done

    def _of_builtin(self, node: ast.Call) -> ast.expr:
        """On a device, a call is spelled `call(place, in_place, function, ...)`."""
        is_watched = getattr(node.func, "id", "") == f"{PREFIX}call"
        copy, first = self._copy(node), 3 * is_watched
        spelled = node.args[2] if is_watched else node.func
        callee = self._resolve(spelled)
        name = builtin_name(callee) or ""
        version: Callable[..., Any] | None = None
        if name.startswith("numpy.") or ast.unparse(spelled).rstrip("')").endswith(
            ("astype", "view")
        ):
            copy.args = [self._as_numpys(each) for each in copy.args]
            copy.keywords = [replaced(k, value=self._as_numpys(k.value)) for k in copy.keywords]
        kind = callee if name.startswith("numpy.") and isinstance(callee, type) else None
        if (kind := scalar_type(callee) or kind) and issubclass(kind, np.number | np.bool_):
            version = functools.partial(_cast, kind)
        elif name:
            version = arithmetic.version_of(callee, name)
        if version is None or (is_watched and name.startswith("numpy.") and not kind):
            return copy  # type: ignore[no-any-return]
        args = copy.args[first:]
        if is_watched:
            listed = ast.copy_location(ast.Tuple(args, ast.Load()), node)
            args = expression("f(*P.seen(X))", node, P=copy.args[0], X=listed).args  # type: ignore[attr-defined]
        return replaced(copy, func=self._refer(version, node), args=args)  # type: ignore[no-any-return]

    def _as_numpys(self, node: ast.expr) -> ast.expr:
        kind = scalar_type(self._resolve(node))
        return node if kind is None else self._refer(kind, node)


def _cast(kind: Any, value: Any = 0) -> Any:
    return arithmetic.converted(value, kind) if isinstance(value, int | np.integer) else kind(value)


def _stencil(function: Any = "constant", **options: Any) -> Any:
    make: Any = functools.partial(Stencil, **options)
    return make if isinstance(function, str) else make(function)


def _needs_numba(callee: Any) -> bool:
    """Whether Python cannot call it, or would not get the body that Numba's code gets."""
    if type(callee) is FunctionType:
        is_numbas = str(callee.__module__).startswith("numba.")
        return not (is_numbas or builtin_name(callee)) and is_overloaded(callee)
    return type(callee).__name__ == "_Intrinsic"


@functools.lru_cache(256)
def is_jitable_as_it_stands(function: FunctionType) -> bool:
    """Whether it is from `register_jitable`."""
    return bool(overloads_of(function)) and not is_overloaded(function)


class _ByNumba:
    def __init__(self, callee: Any) -> None:
        self._callee = callee

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _caller_of(self._callee, len(args), tuple(kwargs))(*args, *kwargs.values())


@functools.lru_cache(256)
def _caller_of(callee: Any, count: int, keywords: Sequence[str]) -> Any:
    names = [f"argument{number}" for number in range(count)]
    passed = [*names, *(f"{key}={key}" for key in keywords)]
    text = f"lambda {', '.join([*names, *keywords])}: callee({', '.join(passed)})"
    return sys.modules["numba"].njit(eval(text, {"callee": callee, "__name__": __name__}))


def has_signatures(dispatcher: Any) -> bool:
    return dispatcher is not None and not getattr(dispatcher, "_can_compile", True)


def is_typed_container(value: Any) -> bool:
    return str(type(value).__module__).startswith("numba.typed.")


def types_of(values: Sequence[Any]) -> tuple[Any, ...]:
    """Numba's. Its `typeof` takes many microseconds, so the usual answers are remembered."""
    return tuple(map(_type_of, values))


def _type_of(value: Any) -> Any:
    key: Any = type(value)
    if key is np.ndarray:
        key = value.dtype, value.ndim, value.flags.num
    elif not (key in (float, bool, complex) or (key is int and value.bit_length() < 64)):
        return sys.modules["numba"].typeof(value)
    if (found := _known_types.get(key)) is None:
        found = remember(_known_types, key, sys.modules["numba"].typeof(value))
    return found


def with_signatures(dispatcher: Any, program: Callable[..., Any]) -> Callable[..., Any]:
    """The program takes a place first. Numbers get the types of the signature that Numba picks."""
    parameters, context = inspect.signature(dispatcher.py_func), dispatcher.typingctx
    count = len(parameters.parameters)

    @functools.lru_cache(64)
    def pick(given: tuple[Any, ...]) -> Any:
        if (
            found := context.resolve_overload(None, dispatcher.nopython_signatures, given, {})
        ) is None:
            shown = ", ".join(map(str, given))
            raise TypeError(f"No matching definition for argument type(s) {shown}")
        return found

    def declared(place: Any, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != count:
            (bound := parameters.bind(*args, **kwargs)).apply_defaults()
            args = bound.args
        signature = pick(types_of(args))
        result = program(place, *map(as_declared, args, signature.args))
        return as_declared(result, signature.return_type)

    return declared


def as_declared(value: Any, declared: Any) -> Any:
    declared = getattr(declared, "type", declared)  # of an Optional
    if isinstance(value, tuple) and hasattr(declared, "types"):
        return tuple.__new__(type(value), map(as_declared, value, declared.types))
    kind = scalar_type(declared)
    return value if kind is None else arithmetic.converted(value, kind)
